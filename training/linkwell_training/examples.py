"""Training examples, and their batches."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from linkwell_core.arrays import Ids
from linkwell_core.graph import Graph
from linkwell_core.vocabulary import Vocabulary
from linkwell_training.settings import Settings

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

    def one_answer_each(self) -> Tensor:
        """An answer [B] of each query, at random."""
        counts = torch.bincount(self.rows)
        return self.answers[counts.cumsum(0) - 1 - torch.randint_like(counts, 2**31) % counts]


class Examples(ABC):
    """`visits` holds an example's position once for each time that an epoch takes it."""

    def __init__(self, facts: Ids, entity_count: int, visits: Ids, batch_size: int) -> None:
        self.entity_count = entity_count
        self._degrees = np.bincount(facts[:, [0, 2]].ravel(), minlength=entity_count)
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

    def answer_rates(self) -> Tensor:
        """The share [E] of examples that each entity answers, kept off 0 and 1."""
        return torch.from_numpy((self._degrees + 0.5) / (self._example_count + 1))

    def epoch(self, rng: np.random.Generator) -> list[Ids]:
        """The examples of each batch, as positions for `batch`."""
        return np.array_split(rng.permutation(self._visits), self.steps_per_epoch)

    def random_batch(self, rng: np.random.Generator) -> Batch:
        return self.batch(rng.choice(self._visits, self._batch_size), rng)

    @abstractmethod
    def batch(self, positions: Ids, rng: np.random.Generator) -> Batch: ...

    @abstractmethod
    def _teaching(self, facts: Ids) -> Ids:
        """The positions of the examples that teach `facts`."""


class Queries(Examples):
    """Every query that `facts` answer, in both directions, with all its answers."""

    def __init__(self, facts: Ids, vocabulary: Vocabulary, settings: Settings) -> None:
        self._graph = Graph(facts, len(vocabulary.relations))
        self._entities, self._relations, counts = self._graph.queries()
        # Of the held-out facts, a query with n answers gets about n times as many.
        importance = counts**settings.answer_weighting
        repeats = np.round(importance**_SHARE_BY_VISITS).astype(np.int64)
        visits = np.arange(len(counts)).repeat(repeats)
        weights = importance / repeats
        self._weights = (weights / weights[visits].mean()).astype(np.float32)
        self._answers_per_visit = settings.answers_per_visit
        super().__init__(facts, len(vocabulary.entities), visits, settings.batch_size)

    def batch(self, positions: Ids, rng: np.random.Generator) -> Batch:
        entities, relations = self._entities[positions], self._relations[positions]
        if limit := self._answers_per_visit:
            answers = self._graph.sampled_answers(entities, relations, limit, rng)
        else:
            answers = self._graph.answers(entities, relations)
        return Batch(
            *map(torch.from_numpy, (entities, relations, self._weights[positions], *answers))
        )

    def _teaching(self, facts: Ids) -> Ids:
        rows, _ = Graph(facts, self._graph.relation_count).answers(self._entities, self._relations)
        return np.unique(rows)
