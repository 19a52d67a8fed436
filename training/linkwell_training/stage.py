"""One stretch of gradient steps over one set of facts."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from linkwell_core.arrays import Ids
from linkwell_training.examples import Examples
from linkwell_training.losses import batch_loss
from linkwell_training.models import Model
from linkwell_training.optimiser import Optimiser
from linkwell_training.schedule import Schedule
from linkwell_training.settings import Settings


@dataclass
class Position:
    """Where a stage is. With the weights and the optimiser's state, this is all that resumes it."""

    schedule: Schedule
    peak_rate: float
    steps: int = 0
    loss_sum: float = 0.0  # since the last validation
    loss_count: int = 0


class Stage:
    """Batch order and dropout follow from the seed and the step, so no random state is saved."""

    def __init__(
        self, model: Model, examples: Examples, settings: Settings, position: Position
    ) -> None:
        self.model = model
        self.examples = examples
        self.position = position
        self.optimiser = Optimiser(model, settings)
        self._settings = settings
        self._device = next(model.parameters()).device
        self._batches: list[Ids] = []

    @property
    def epochs(self) -> float:
        return self.position.steps / self.examples.steps_per_epoch

    def is_over(self, now: float) -> bool:
        """Never before the first step, however short the time limit."""
        position = self.position
        return position.steps > 0 and position.schedule.progress(position.steps, now) >= 1

    def step(self, now: float) -> bool:
        """Take a step. Returns False, leaving the weights alone, if the loss is not finite."""
        position, seed = self.position, self._settings.seed
        epoch, at = divmod(position.steps, self.examples.steps_per_epoch)
        if at == 0 or not self._batches:
            self._batches = self.examples.epoch(np.random.default_rng([seed, epoch]))
        rng = np.random.default_rng([seed, epoch, at + 1])
        torch.manual_seed(int(rng.integers(2**32)))
        batch = self.examples.batch(self._batches[at], rng).to(self._device)
        self.model.train()
        self.model.zero_grad()
        loss = batch_loss(self.model, batch, self.examples.entity_count, self._settings)
        if not math.isfinite(value := loss.item()):
            return False
        loss.backward()
        self.optimiser.step(position.peak_rate * position.schedule.rate(position.steps, now))
        position.steps += 1
        position.loss_sum += value
        position.loss_count += 1
        return True

    def take_mean_loss(self) -> float:
        """The mean loss since the last call."""
        mean = self.position.loss_sum / max(1, self.position.loss_count)
        self.position.loss_sum, self.position.loss_count = 0.0, 0
        return mean
