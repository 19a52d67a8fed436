"""The two-level search for a cell (Li and Wu, 2023), for any task that trains one.

A round is two trials. Each draws a macro architecture, finds its micro architecture in a
weight-sharing supernet, and trains the cell from scratch. The macro distribution then moves
toward the cell with the better Hits@1.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor

from linkwell_core.errors import ModelError
from linkwell_core.evaluation.metrics import Metrics
from linkwell_core.system.clock import Clock
from linkwell_training.data.batches import Batch
from linkwell_training.fit.loop import TrainingLoop
from linkwell_training.models.cell import MACRO_SIZES, MATRICES, MICRO_SIZES, Cell
from linkwell_training.models.interstellar import Recurrence
from linkwell_training.models.model import Model
from linkwell_training.search.natural_gradient import Choices, Distribution, Probabilities, uniform

Strategy = Literal["warm", "cold", "random"]
SEARCH_WIDTH = 64
SEARCH_SETTINGS = {"interstellar": {"width": SEARCH_WIDTH, "walk_length": 3}}  # for link prediction
# A time limit shortens both trainings alike.
_SUPERNET_EPOCHS = 6
_SUPERNET_SHARE = 0.4
_WARM_UP = 0.5
_STAND_ALONE_EPOCHS = 20


class CellTask(Protocol):
    def loop(self, cell: Cell, epochs: int, seconds: float) -> TrainingLoop:
        """The training of a new model with this cell, whose `recurrence` is a Recurrence."""

    def validation_batch(self, rng: np.random.Generator) -> Batch: ...

    def metrics(self, model: Model) -> Metrics: ...


@dataclass(frozen=True)
class Draw:
    """A cell, and a distribution over its micro level; without one, the cell is taken as it is."""

    cell: Cell
    micro: Probabilities | None


@dataclass(frozen=True)
class CellTrial:
    draw: Draw  # as it ended
    hits_at_1: float


def draw_cell(strategy: str, earlier: Sequence[CellTrial], rng: np.random.Generator) -> Draw:
    """The next cell to try, given the `earlier` trials in order."""
    macro, micro = Distribution(uniform(MACRO_SIZES)), uniform(MICRO_SIZES)
    if strategy == "random":
        cell = Cell.from_macro(macro.sample(rng))
        return Draw(cell.with_micro(Distribution(micro).sample(rng)), None)
    for pair in zip(earlier[::2], earlier[1::2], strict=False):
        macro.update([t.draw.cell.macro() for t in pair], [t.hits_at_1 for t in pair])
        if strategy == "warm":
            micro = max(pair, key=lambda trial: trial.hits_at_1).draw.micro or micro
    return Draw(Cell.from_macro(macro.sample(rng)), micro)


def try_cell(
    task: CellTask,
    draw: Draw,
    seconds: float,
    rng: np.random.Generator,
    on_step: Callable[[], None] | None = None,
) -> tuple[Draw, TrainingLoop]:
    """Settle the micro level and train the cell, within `seconds`."""
    if draw.micro is not None:
        every_matrix = replace(draw.cell, matrices=MATRICES)
        loop = task.loop(every_matrix, _SUPERNET_EPOCHS, _SUPERNET_SHARE * seconds)
        micro = Distribution(draw.micro)
        loop.run(_Supernet(loop, micro, task, rng).loss, on_step)
        draw = Draw(draw.cell.with_micro(micro.most_likely(rng)), micro.probabilities)
    loop = task.loop(draw.cell, _STAND_ALONE_EPOCHS, (1 - _SUPERNET_SHARE) * seconds)
    loop.run(on_step=on_step)
    return draw, loop


def score_cell(
    task: CellTask,
    draw: Draw,
    seconds: float,
    rng: np.random.Generator,
    on_step: Callable[[], None] | None = None,
) -> CellTrial:
    """A cell that diverges scores 0."""
    try:
        draw, loop = try_cell(task, draw, seconds, rng, on_step)
        return CellTrial(draw, task.metrics(loop.model).hits_at_1)
    except ModelError:
        return CellTrial(draw, 0.0)


def search_cells(
    task: CellTask,
    strategy: str,
    trial_seconds: float,
    clock: Clock,
    rng: np.random.Generator,
    on_step: Callable[[], None] | None = None,
) -> Iterator[CellTrial]:
    """Trials one after another in this process, while another should end in time."""
    trials: list[CellTrial] = []
    last = trial_seconds
    while last < clock.left:
        trial_clock = Clock()
        draw = draw_cell(strategy, trials, rng)
        trials.append(score_cell(task, draw, trial_seconds, rng, on_step))
        last = trial_clock.used
        yield trials[-1]


class _Supernet:
    """Each step trains two micro architectures; once warm, it also learns which is the better."""

    def __init__(
        self, loop: TrainingLoop, micro: Distribution, task: CellTask, rng: np.random.Generator
    ) -> None:
        recurrence = loop.model.recurrence
        assert isinstance(recurrence, Recurrence)
        self._loop, self._recurrence = loop, recurrence
        self._micro, self._task, self._rng = micro, task, rng

    def loss(self, batch: Batch) -> Tensor:
        samples = [self._micro.sample(self._rng) for _ in range(2)]
        if self._loop.progress >= _WARM_UP:
            with torch.no_grad():
                losses = self._losses(samples, self._task.validation_batch(self._rng))
            self._micro.update(samples, (-losses).tolist())
        return self._losses(samples, batch).mean()

    def _losses(self, samples: Sequence[Choices], batch: Batch) -> Tensor:
        seed, losses = int(self._rng.integers(2**32)), []
        for sample in samples:
            torch.manual_seed(seed)  # the same negatives and dropout, for a fair comparison
            self._recurrence.cell = self._recurrence.cell.with_micro(sample)
            losses.append(self._loop.loss(batch))
        return torch.stack(losses)
