"""Training examples, and their batches."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from torch import Tensor

from linkwell_core.arrays import Ids
from linkwell_core.graph.adjacency import Graph

if TYPE_CHECKING:  # the settings import the models, which import this file
    from linkwell_training.runs.settings import Settings

# One visit to a query teaches all its answers, so its importance is met partly by visiting it
# more often, and partly by weighting its loss.
_SHARE_BY_VISITS = 2 / 3


@dataclass(frozen=True)
class Batch:
    """Queries [B] and their answers [A]; `rows` [A], in order, says whose each answer is.

    For walks, entities and relations are [B / L, L]: each of the L steps is a query.
    """

    entities: Tensor
    relations: Tensor
    weights: Tensor  # [B], with a mean of 1 over an epoch
    rows: Tensor
    answers: Tensor

    def to(self, device: torch.device) -> Self:
        return type(self)(**{name: tensor.to(device) for name, tensor in vars(self).items()})

    def part(self, at: int, count: int) -> tuple[Self, Tensor]:
        """One of `count` even parts, and which of the answers [A] are in it."""
        size = len(self.entities)
        start, end = size * at // count, size * (at + 1) // count
        first, last = (place * len(self.weights) // size for place in (start, end))
        is_own = (self.rows >= first) & (self.rows < last)
        queries = self.entities[start:end], self.relations[start:end], self.weights[first:last]
        return type(self)(*queries, self.rows[is_own] - first, self.answers[is_own]), is_own

    def one_answer_each(self) -> Tensor:
        """An answer [B] of each query, at random."""
        counts = torch.bincount(self.rows)
        return self.answers[counts.cumsum(0) - 1 - torch.randint_like(counts, 2**31) % counts]


class Examples(ABC):
    """`visits` holds an example's position once for each time that an epoch takes it."""

    def __init__(self, degrees: Ids, visits: Ids, batch_size: int) -> None:
        self.entity_count, self._degrees = len(degrees), degrees
        self._example_count = int(visits.max()) + 1
        self._visits, self._batch_size = visits, batch_size

    def __len__(self) -> int:
        return len(self._visits)

    @property
    def steps_per_epoch(self) -> int:
        """Batches are evenly sized, and never of one query, which batch norm cannot take."""
        return min(-(-len(self) // self._batch_size), len(self) // 2)

    def narrow_to(self, facts: Ids, steps: int, rng: np.random.Generator) -> None:
        """Shorten an epoch toward `steps`, keeping every example that teaches one of `facts`."""
        size = steps * self._batch_size
        if size < len(self):
            needed, others = self._teaching(facts), rng.permutation(self._visits)
            self._visits = np.concatenate([needed, others[: max(0, size - len(needed))]])

    def favour(self, facts: Ids, times: int) -> None:
        """Visit what teaches `facts` up to `times` more often, but for half of an epoch at most."""
        if len(needed := self._teaching(facts)):
            extra = np.tile(needed, min(times, len(self) // len(needed)))
            self._visits = np.concatenate([self._visits, extra])

    def answer_rates(self) -> Tensor:
        """The share [E] of examples that each entity answers, kept off 0 and 1."""
        return torch.from_numpy((self._degrees + 0.5) / (self._example_count + 1))

    def epoch(self, rng: np.random.Generator) -> list[Ids]:
        """The examples of each batch, as positions for `batch`."""
        return np.array_split(rng.permutation(self._visits), self.steps_per_epoch)

    def random_batch(self, rng: np.random.Generator) -> Batch:
        return self.batch(rng.choice(self._visits, self._batch_size), rng)

    def move_to(self, device: torch.device) -> None:  # noqa: B027
        """Make batches on `device` from now on, if this kind can."""

    @abstractmethod
    def batch(self, positions: Ids, rng: np.random.Generator) -> Batch: ...

    @abstractmethod
    def _teaching(self, facts: Ids) -> Ids:
        """The positions of the examples that teach `facts`."""


class Queries(Examples):
    """Every query that a graph answers, in both directions, with all its answers."""

    def __init__(self, graph: Graph, entity_count: int, settings: "Settings") -> None:
        self._graph, self._answers_per_visit = graph, settings.answers_per_visit
        # Of the held-out facts, a query with n answers gets about n times as many.
        importance = np.diff(graph.firsts) ** settings.answer_weighting
        repeats = np.round(importance**_SHARE_BY_VISITS).astype(np.int64)
        weights = importance / repeats * (repeats.sum() / importance.sum())
        self._weights = weights.astype(np.float32)
        self.move_to(torch.device("cpu"))
        visits = np.arange(len(repeats)).repeat(repeats)
        super().__init__(graph.degrees(entity_count), visits, settings.batch_size)

    def move_to(self, device: torch.device) -> None:
        arrays = self._graph.keys, self._graph.firsts, self._graph.all_answers, self._weights
        self._tensors = [torch.from_numpy(array).to(device) for array in arrays]

    def batch(self, positions: Ids, rng: np.random.Generator) -> Batch:
        """Past the limit, a query's answers are evenly spaced from a random one."""
        keys, firsts, answers, weights = self._tensors
        drawn = torch.from_numpy(np.stack([positions, rng.integers(2**62, size=len(positions))]))
        groups, turns = drawn.to(keys.device)
        starts = firsts[groups]
        counts = firsts[groups + 1] - starts
        kept = counts.clamp(max=self._answers_per_visit) if self._answers_per_visit else counts
        rows = torch.repeat_interleave(kept)
        places = torch.arange(len(rows), device=keys.device) - (kept.cumsum(0) - kept)[rows]
        if self._answers_per_visit:
            places = (places * counts[rows] // kept[rows] + turns[rows]) % counts[rows]
        size, chosen = 2 * self._graph.relation_count, answers[starts[rows] + places].long()
        return Batch(keys[groups] // size, keys[groups] % size, weights[groups], rows, chosen)

    def _teaching(self, facts: Ids) -> Ids:
        return self._graph.keys.searchsorted(Graph(facts, self._graph.relation_count).keys)
