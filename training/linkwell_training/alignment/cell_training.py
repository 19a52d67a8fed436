"""The cell's part in an alignment: searching for one, training it, and training it on all seeds."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from linkwell_core.arrays import Ids
from linkwell_core.system.clock import Clock
from linkwell_training.alignment.evidence import Vectors
from linkwell_training.alignment.graphs import NO_PAIRS, Sides
from linkwell_training.alignment.joint_cell import JointTask
from linkwell_training.fit.hardware import training_on
from linkwell_training.models.model import Model
from linkwell_training.runs.settings import Settings
from linkwell_training.search.cells import SEARCH_WIDTH, CellTrial, Draw, score_cell, search_cells

FINAL_SHARE = 0.25
_FINAL_RATE = 0.5
_SEARCH_TRIALS = 12
_MIN_TRIAL_SECONDS = 0.5

log = logging.getLogger(__name__)


@dataclass
class CellTraining:
    sides: Sides
    settings: Settings
    device: torch.device
    on_step: Callable[[], None]
    _model: Model | None = None

    def search(self, strategy: str, seeds: Ids, hidden: Ids, seconds: float) -> list[CellTrial]:
        """Try the cell of the settings and then others, and keep the best by Hits@1."""
        clock, own = Clock(seconds), self.settings.interstellar
        settings = self.settings.updated({"interstellar.width": min(own.width, SEARCH_WIDTH)})
        task = JointTask(self.sides, seeds, hidden, settings, self.device)
        rng = np.random.default_rng(settings.seed)
        each = max(_MIN_TRIAL_SECONDS, seconds / _SEARCH_TRIALS)
        with training_on(self.device, settings):
            trials = [score_cell(task, Draw(own.cell, None), each, rng, self.on_step)]
            trials += search_cells(task, strategy, each, clock, rng, self.on_step)
        best = max(trials, key=lambda trial: trial.hits_at_1)
        self.settings = self.settings.updated(best.draw.cell.as_settings())
        return trials

    def train(self, seeds: Ids, seconds: float) -> Vectors:
        cell = self.settings.interstellar.cell
        log.info("Training the cell %s.", cell)
        task = JointTask(self.sides, seeds, NO_PAIRS, self.settings, self.device)
        with training_on(self.device, self.settings):
            loop = task.loop(cell, self.settings.epochs or 1, seconds)
            loop.run(on_step=self.on_step)
        if loop.epochs < 1:
            log.warning("the time limit ended the cell's training in its first epoch")
        self._model = loop.model
        return task.vectors(loop.model)

    def train_on_all(self, seeds: Ids, joined: Ids, seconds: float) -> Vectors:
        """Train on, now that the pairs `joined` are among the `seeds`."""
        assert self._model is not None
        rate = _FINAL_RATE * self.settings.learning_rate
        settings = self.settings.updated({"learning_rate": rate})
        task = JointTask(self.sides, seeds, NO_PAIRS, settings, self.device)
        epochs = max(1, round(FINAL_SHARE * (self.settings.epochs or 1)))
        with training_on(self.device, settings):
            task.loop_after(self._model, joined, epochs, seconds).run(on_step=self.on_step)
        return task.vectors(self._model)
