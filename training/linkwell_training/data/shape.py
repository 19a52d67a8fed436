"""A graph's size and density, from which the default settings follow."""

import math
from dataclasses import dataclass
from typing import Self

from linkwell_training.data.dataset import MAX_VALIDATION_FACTS, Dataset

_MIN_STEPS_PER_EPOCH = 8
_MIN_BATCH_SIZE = 32


@dataclass(frozen=True)
class Shape:
    entities: int
    facts: int
    queries: int  # that have an answer, in both directions
    validation_facts: int

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        queries = len(dataset.graph("train").keys)
        validation = min(len(dataset.measured("valid")), MAX_VALIDATION_FACTS)
        return cls(len(dataset.vocabulary.entities), len(dataset.train), queries, validation)

    @property
    def is_dense(self) -> bool:
        """By the share of the entities that answer a query, on average."""
        return 2 * self.facts / self.queries / self.entities >= 0.02

    @property
    def is_large(self) -> bool:
        return self.entities >= 5000

    @property
    def is_huge(self) -> bool:
        """Then nothing that a step does may touch every entity."""
        return self.entities >= 80_000

    @property
    def is_thin(self) -> bool:
        return self.is_large and self.facts < 6 * self.entities

    def fitted_batch_size(self, usual: int) -> int:
        """Smaller on a small graph, so that an epoch still has several steps."""
        return min(usual, max(_MIN_BATCH_SIZE, math.ceil(self.queries / _MIN_STEPS_PER_EPOCH)))
