"""Finds a query's best in a narrower table, and scores those in the whole one.

Joined models say much the same, so a few directions hold nearly all that their scores differ by.
"""

from linkwell_core.arrays import Floats, Ids, Pairs
from linkwell_core.bundle.contents import Narrowing
from linkwell_core.ranking.table import Table
from linkwell_core.ranking.top_k import in_parts
from linkwell_serving.backends.shortlist import Shortlist, WholeSearch
from linkwell_serving.backends.sieve import BATCH_SIZE, RoughMap, Sieve

_SPARE = 40  # rows that are scored beyond those wanted


class NarrowScan(Shortlist):
    def __init__(self, table: Table, narrowing: Narrowing, depth: int, whole: WholeSearch) -> None:
        super().__init__(depth, whole)
        self._table, self._narrowed = table, RoughMap(narrowing.of_queries)
        self._sieve = Sieve(Table(table.rows(slice(None)) @ narrowing.of_rows))

    def _find(self, vectors: Floats, excluded: Pairs) -> tuple[Ids, Floats]:
        def find(part: slice, own: Pairs) -> tuple[Ids, Floats]:
            narrow = self._narrowed(vectors[part])
            found = self._sieve.sift(narrow, self.depth + _SPARE, own, None, 0.0)
            return self._table.best(vectors[part], found, self.depth)

        return in_parts(find, len(vectors), BATCH_SIZE, excluded)
