"""FAISS's inverted file, which searches only the lists whose centroids score best."""

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask, Pairs
from linkwell_core.bundle.contents import Lists
from linkwell_core.ranking.scorer import best_rows
from linkwell_core.ranking.top_k import NO_ENTITY, NOTHING, is_excluded
from linkwell_serving.backends.runtime import faiss, faiss_threads
from linkwell_serving.backends.scan import Scan
from linkwell_serving.backends.shortlist import Shortlist, WholeSearch

_SPARE = 32  # rows that are rescored beyond those wanted, since the lists hold 8-bit codes
_MAX_EXCLUDED = 1024
_ROWS_AT_ONCE = 2**16


def quadratic_form(matrix: Floats, vectors: Floats) -> Floats:
    """In 64 bits, since the rounding of a product depends on its batch."""
    values: Floats = (vectors.astype(np.float64) @ matrix * vectors).sum(axis=1)
    return values


class InvertedFile(Shortlist):
    """It is built from the table at load: FAISS's own files are not safe to read from strangers."""

    def __init__(
        self, table: Floats, lists: Lists, probes: int, depth: int, whole: WholeSearch, threads: int
    ) -> None:
        super().__init__(depth, whole)
        self.probes, self._table, self._threads = probes, table, threads
        self._strays, self._centroids = lists.strays, Scan(lists.centroids)
        library, (count, width) = faiss(), lists.centroids.shape
        self._quantiser = library.IndexFlatIP(width)
        self._quantiser.add(lists.centroids)
        kind = library.ScalarQuantizer.QT_8bit, library.METRIC_INNER_PRODUCT
        self._index = library.IndexIVFScalarQuantizer(self._quantiser, width, count, *kind, False)
        self._index.train(np.stack([table.min(axis=0), table.max(axis=0)]))
        with faiss_threads(threads):
            for start in range(0, len(table), _ROWS_AT_ONCE):
                rows, members = (a[start : start + _ROWS_AT_ONCE] for a in (table, lists.members))
                pointers = library.swig_ptr(rows), None, library.swig_ptr(members)
                self._index.add_core(len(rows), *pointers)

    def is_stray(self, vectors: Floats) -> Mask:
        return quadratic_form(self._strays, vectors) > 0

    def _find(self, vectors: Floats, excluded: Pairs) -> tuple[Ids, Floats]:
        """A stray gets nothing, as does a hub. A query with small lists gets too few."""
        lists, nearness = self._centroids.search(vectors, self.probes, NOTHING)
        sizes = np.bincount(excluded[0], minlength=len(vectors))
        # Each query's depth is its own, so that its neighbours in a batch cannot change its result.
        depths = self.depth + _SPARE + sizes + -sizes % _SPARE
        depths[(sizes > _MAX_EXCLUDED) | self.is_stray(vectors)] = 0
        found = np.full((len(vectors), depths.max()), NO_ENTITY)
        self._index.nprobe = self.probes
        with faiss_threads(self._threads):
            for depth in np.unique(depths[depths > 0]).tolist():
                rows = np.flatnonzero(depths == depth)
                queries = vectors[rows], depth, lists[rows], nearness[rows]
                found[rows, :depth] = self._index.search_preassigned(*queries)[1]
        found[is_excluded(found, excluded)] = NO_ENTITY
        return best_rows(self._table, vectors, found, self.depth)
