"""The fast search on a CPU: an 8-bit sieve rules rows out, and float32 orders the rest.

The result is exact. But the sieve's bound is for rounding errors that all point the same way. They
mostly cancel, so a tight scan allows only a few times their usual sum, and scores far fewer rows.
Export measures whether it may.
"""

import copy
import math
from functools import cached_property
from typing import Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask, Pairs
from linkwell_core.ranking.table import Table
from linkwell_core.ranking.top_k import NOTHING, in_parts
from linkwell_serving.backends.sieve import BATCH_SIZE, Sieve

_TIGHT_DEVIATIONS = 3


class Scan:
    def __init__(self, table: Table) -> None:
        self._table, self._share_of_bound = table, 1.0

    @cached_property
    def sieve(self) -> Sieve:
        """Made when it is first needed, since a shortlist may answer a whole job without it."""
        return Sieve(self._table)

    def tightened(self) -> Self:
        tight = copy.copy(self)
        tight._share_of_bound = min(1.0, _TIGHT_DEVIATIONS / math.sqrt(self._table.values.shape[1]))
        return tight

    def search(
        self, vectors: Floats, k: int, excluded: Pairs, passing: Mask | None = None
    ) -> tuple[Ids, Floats]:
        def search(part: slice, own: Pairs) -> tuple[Ids, Floats]:
            passes = None if passing is None else passing[part]
            found = self.sieve.sift(vectors[part], k, own, passes, self._share_of_bound)
            return self._table.best(vectors[part], found, k)

        return in_parts(search, len(vectors), BATCH_SIZE, excluded)

    def near(self, vector: Floats, k: int, passing: Mask, norms: Floats) -> Ids:
        """The rows that may be among the best `k`, once each score is divided by its row's norm."""
        found: Ids = self.sieve.sift(
            vector[None], k, NOTHING, passing[None], 1.0, np.reciprocal(norms)
        )[0]
        return found


def compile_scan() -> None:
    table = np.eye(2, dtype=np.float32)
    Scan(Table(table)).search(table, 1, NOTHING)
