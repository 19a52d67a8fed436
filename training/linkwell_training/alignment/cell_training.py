"""The cell's part in an alignment: searching for one, training it, and finishing on all seeds."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from linkwell_core.arrays import Ids
from linkwell_training.alignment.evidence import Vectors
from linkwell_training.alignment.graphs import NO_PAIRS, Sides
from linkwell_training.alignment.joint_cell import JointTask
from linkwell_training.fit.hardware import training_on
from linkwell_training.models.model import Model
from linkwell_training.runs.settings import Settings
from linkwell_training.search.cells import SEARCH_WIDTH, CellTrial, Draw, score_cell, search_cells

FINISHING_SHARE = 0.25
_FINISHING_RATE = 0.5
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
        deadline = time.monotonic() + seconds
        own = self.settings.interstellar
        narrow = replace(own, width=min(own.width, SEARCH_WIDTH))
        settings = replace(self.settings, interstellar=narrow)
        task = JointTask(self.sides, seeds, hidden, settings, self.device)
        rng = np.random.default_rng(settings.seed)
        each = max(_MIN_TRIAL_SECONDS, seconds / _SEARCH_TRIALS)
        with training_on(self.device, settings):
            trials = [score_cell(task, Draw(own.cell, None), each, rng, self.on_step)]
            trials += search_cells(task, strategy, each, deadline, rng, self.on_step)
        self.settings = self.settings.with_cell(max(trials, key=lambda t: t.hits_at_1).draw.cell)
        return trials

    def train(self, seeds: Ids, seconds: float) -> Vectors:
        cell = self.settings.interstellar.cell
        log.info("Training the cell %s.", cell)
        task = JointTask(self.sides, seeds, NO_PAIRS, self.settings, self.device)
        with training_on(self.device, self.settings):
            stage = task.stage(cell, self._epochs, seconds)
            stage.run(on_step=self.on_step)
        if stage.epochs < 1:
            log.warning("the time limit ended the cell's training in its first epoch")
        self._model = stage.model
        return task.vectors(stage.model)

    def finish(self, seeds: Ids, joined: Ids, seconds: float) -> Vectors:
        """Train on, now that the pairs `joined` are among the `seeds`."""
        assert self._model is not None
        rate = _FINISHING_RATE * self.settings.learning_rate
        settings = replace(self.settings, learning_rate=rate)
        task = JointTask(self.sides, seeds, NO_PAIRS, settings, self.device)
        epochs = max(1, round(FINISHING_SHARE * self._epochs))
        with training_on(self.device, settings):
            task.stage_after(self._model, joined, epochs, seconds).run(on_step=self.on_step)
        return task.vectors(self._model)

    @property
    def _epochs(self) -> int:
        return self.settings.epochs or 1
