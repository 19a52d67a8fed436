"""Training examples: a query with all its answers."""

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
    """Queries [B] and their answers [A]; `rows` [A] says whose each answer is."""

    entities: Tensor
    relations: Tensor
    weights: Tensor  # [B], with a mean of 1 over an epoch
    rows: Tensor
    answers: Tensor

    def to(self, device: torch.device) -> Self:
        return type(self)(**{name: tensor.to(device) for name, tensor in vars(self).items()})


class Examples:
    """Every query that `facts` answer, in both directions."""

    def __init__(self, facts: Ids, vocabulary: Vocabulary, settings: Settings) -> None:
        self.entity_count = len(vocabulary.entities)
        self._degrees = np.bincount(facts[:, [0, 2]].ravel(), minlength=self.entity_count)
        self._graph = Graph(facts, len(vocabulary.relations))
        self._entities, self._relations, counts = self._graph.queries()
        # Of the held-out facts, a query with n answers gets about n times as many.
        importance = counts**settings.answer_weighting
        visits = np.round(importance**_SHARE_BY_VISITS).astype(np.int64)
        self._visits = np.arange(len(counts)).repeat(visits)
        weights = importance / visits
        self._weights = (weights / weights[self._visits].mean()).astype(np.float32)
        self._settings = settings

    def __len__(self) -> int:
        return len(self._visits)

    @property
    def steps_per_epoch(self) -> int:
        """Batches are evenly sized, and never of one query, which batch norm cannot take."""
        return min(-(-len(self) // self._settings.batch_size), len(self) // 2)

    def narrow_to(self, facts: Ids, steps: int) -> None:
        """Shorten an epoch toward `steps`, keeping every query that `facts` answer."""
        size = steps * self._settings.batch_size
        if size >= len(self):
            return
        rows, _ = Graph(facts, self._graph.relation_count).answers(self._entities, self._relations)
        needed = np.unique(rows)
        others = np.random.default_rng(self._settings.seed).permutation(self._visits)
        self._visits = np.concatenate([needed, others[: max(0, size - len(needed))]])

    def answer_rates(self) -> Tensor:
        """The share [E] of queries that each entity answers, kept off 0 and 1."""
        return torch.from_numpy((self._degrees + 0.5) / (len(self._entities) + 1))

    def epoch(self, rng: np.random.Generator) -> list[Ids]:
        """The queries of each batch, as positions for `batch`."""
        return np.array_split(rng.permutation(self._visits), self.steps_per_epoch)

    def batch(self, positions: Ids, rng: np.random.Generator) -> Batch:
        entities, relations = self._entities[positions], self._relations[positions]
        if limit := self._settings.answers_per_visit:
            answers = self._graph.sampled_answers(entities, relations, limit, rng)
        else:
            answers = self._graph.answers(entities, relations)
        return Batch(
            *map(torch.from_numpy, (entities, relations, self._weights[positions], *answers))
        )
