"""One stretch of gradient steps over one set of facts."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from linkwell_core.arrays import Ids
from linkwell_core.errors import ModelError
from linkwell_core.system.clock import Clock
from linkwell_training.data.batches import Batch, Examples
from linkwell_training.fit.distributed import ProcessGroup
from linkwell_training.fit.losses import batch_loss
from linkwell_training.fit.optimiser import Optimiser
from linkwell_training.fit.schedule import Schedule
from linkwell_training.models.model import Model, Weights
from linkwell_training.runs.settings import Settings

LossOf = Callable[[Batch], Tensor]


@dataclass
class Position:
    """Where a loop is. With the weights and the optimiser's state, this is all that resumes it."""

    schedule: Schedule
    peak_rate: float
    steps: int = 0
    loss_sum: float = 0.0  # since the last validation
    loss_count: int = 0


class LoopState(NamedTuple):
    """What the other ranks need in order to take rank 0's steps."""

    model: Model
    examples: Examples
    settings: Settings
    position: Position
    optimiser: Weights


class TrainingLoop:
    """Batch order and dropout follow from the seed and the step, so no random state is saved."""

    def __init__(
        self,
        model: Model,
        examples: Examples,
        settings: Settings,
        position: Position,
        group: ProcessGroup | None = None,
        clock: Clock | None = None,
    ) -> None:
        self._group = group or ProcessGroup()
        self.model = model
        self.examples = examples
        self.position = position
        self.optimiser = Optimiser(model, settings)
        self._settings = settings
        self._device = next(model.parameters()).device
        self._batches: list[Ids] = []
        examples.move_to(self._device)
        self.clock = clock or Clock()  # only now, since a first optimiser takes a second to build

    @classmethod
    def lasting(
        cls, model: Model, examples: Examples, settings: Settings, epochs: int, seconds: float
    ) -> Self:
        """A loop that ends after `epochs` or `seconds`, whichever is first."""
        schedule = Schedule(epochs * examples.steps_per_epoch, 0.0, seconds)
        return cls(model, examples, settings, Position(schedule, settings.learning_rate))

    def broadcast_state(self) -> None:
        """Needed before the first step, and whenever the weights have been replaced."""
        if self._group.size > 1:
            self.optimiser.clear_gradients()
            examples, state = copy.copy(self.examples), self.optimiser.state()
            examples.move_to(torch.device("cpu"))
            model = copy.deepcopy(self.model).cpu()
            self._group.broadcast(LoopState(model, examples, self._settings, self.position, state))

    def run(self, loss_of: LossOf | None = None, on_step: Callable[[], None] | None = None) -> None:
        """Step to the end, without validation."""
        while not self.is_over:
            if not self.step(loss_of):
                raise ModelError(f"the loss was not finite in epoch {math.floor(self.epochs) + 1}")
            if on_step:
                on_step()

    def loss(self, batch: Batch) -> Tensor:
        batch = batch.to(self._device)
        part = self._group.rank, self._group.size
        return batch_loss(self.model, batch, self.examples.entity_count, self._settings, *part)

    @property
    def epochs(self) -> float:
        return self.position.steps / self.examples.steps_per_epoch

    @property
    def progress(self) -> float:
        return self.position.schedule.progress(self.position.steps, self.clock.used)

    @property
    def is_over(self) -> bool:
        """Never before the first step, however short the time limit."""
        return self.position.steps > 0 and self.progress >= 1

    def step(self, loss_of: LossOf | None = None) -> bool:
        """Take a step. Returns False, leaving the weights alone, if the loss is not finite."""
        position, rate = self.position, self.position.peak_rate
        if self._settings.schedule == "linear":
            rate *= position.schedule.rate(position.steps, self.clock.used)
        return self.step_at(self._group.broadcast(rate), loss_of)

    def step_at(self, rate: float, loss_of: LossOf | None = None) -> bool:
        self._group.is_in_step = True
        is_finite = self._step(rate, loss_of)
        self._group.is_in_step = False
        return is_finite

    def _step(self, rate: float, loss_of: LossOf | None) -> bool:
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
        if not math.isfinite(value := self._group.total(loss).item()):
            return False
        loss.backward()
        self._group.add_gradients(self.model.parameters())
        self.model.constrain(self.optimiser.step(rate))
        position.steps += 1
        position.loss_sum += value
        position.loss_count += 1
        return True

    def take_mean_loss(self) -> float:
        """The mean loss since the last call."""
        mean = self.position.loss_sum / max(1, self.position.loss_count)
        self.position.loss_sum, self.position.loss_count = 0.0, 0
        return mean
