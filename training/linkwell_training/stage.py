"""One stretch of gradient steps over one set of facts."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from linkwell_core.arrays import Ids
from linkwell_core.errors import ModelError
from linkwell_training.examples import Batch, Examples
from linkwell_training.losses import batch_loss
from linkwell_training.model import Model
from linkwell_training.optimiser import Optimiser
from linkwell_training.schedule import Schedule
from linkwell_training.settings import Settings

LossOf = Callable[[Batch], Tensor]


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

    @classmethod
    def starting_now(
        cls, model: Model, examples: Examples, settings: Settings, epochs: int, seconds: float
    ) -> Self:
        """A stage for `run`, which ends after `epochs` or `seconds`, whichever is first."""
        schedule = Schedule(epochs * examples.steps_per_epoch, 0.0, None)
        stage = cls(model, examples, settings, Position(schedule, settings.learning_rate))
        # Only now, since a process's first optimiser takes a second to build.
        schedule.start = time.monotonic()
        schedule.deadline = schedule.start + seconds
        return stage

    def run(self, loss_of: LossOf | None = None, on_step: Callable[[], None] | None = None) -> None:
        """Step to the end, without validation."""
        while not self.is_over(time.monotonic()):
            if not self.step(time.monotonic(), loss_of):
                raise ModelError(f"the loss was not finite in epoch {math.floor(self.epochs) + 1}")
            if on_step:
                on_step()

    def loss(self, batch: Batch) -> Tensor:
        batch = batch.to(self._device)
        return batch_loss(self.model, batch, self.examples.entity_count, self._settings)

    @property
    def epochs(self) -> float:
        return self.position.steps / self.examples.steps_per_epoch

    def is_over(self, now: float) -> bool:
        """Never before the first step, however short the time limit."""
        position = self.position
        return position.steps > 0 and position.schedule.progress(position.steps, now) >= 1

    def step(self, now: float, loss_of: LossOf | None = None) -> bool:
        """Take a step. Returns False, leaving the weights alone, if the loss is not finite."""
        position, seed = self.position, self._settings.seed
        epoch, at = divmod(position.steps, self.examples.steps_per_epoch)
        if at == 0 or not self._batches:
            self._batches = self.examples.epoch(np.random.default_rng([seed, epoch]))
        rng = np.random.default_rng([seed, epoch, at + 1])
        torch.manual_seed(int(rng.integers(2**32)))
        batch = self.examples.batch(self._batches[at], rng)
        self.model.train()
        self.optimiser.clear_gradients()
        loss = (loss_of or self.loss)(batch)
        if not math.isfinite(value := loss.item()):
            return False
        loss.backward()
        is_constant = self._settings.schedule == "constant"
        share = 1.0 if is_constant else position.schedule.rate(position.steps, now)
        self.optimiser.step(position.peak_rate * share)
        self.model.constrain()
        position.steps += 1
        position.loss_sum += value
        position.loss_count += 1
        return True

    def take_mean_loss(self) -> float:
        """The mean loss since the last call."""
        mean = self.position.loss_sum / max(1, self.position.loss_count)
        self.position.loss_sum, self.position.loss_count = 0.0, 0
        return mean
