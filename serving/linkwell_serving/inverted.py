"""FAISS's inverted file, which searches only the lists whose centroids score best."""

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.bundle import Lists
from linkwell_core.shortlist import NO_ENTITY, Excluded, is_excluded
from linkwell_serving.exact import exact_search
from linkwell_serving.runtime import faiss, faiss_threads
from linkwell_serving.scan import rescored

_SPARE = 32  # rows that are rescored beyond those wanted, since the lists hold 8-bit codes
_MAX_EXCLUDED = 1024
_ROWS_AT_ONCE = 2**16


class InvertedFile:
    """It is built from the table at load: FAISS's own files are not safe to read from strangers."""

    def __init__(self, table: Floats, lists: Lists, probes: int, threads: int) -> None:
        self.probes, self._table, self._threads = probes, table, threads
        self._centroids = exact_search(lists.centroids, "cpu", 1)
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

    def search(self, vectors: Floats, k: int, excluded: Excluded) -> tuple[Ids, Floats]:
        """A query with very many exclusions gets nothing, and one with small lists under `k`."""
        count, nothing = len(vectors), np.empty(0, np.int64)
        lists, nearness = self._centroids.search(vectors, self.probes, (nothing, nothing))
        sizes = np.bincount(excluded[0], minlength=count)
        # Each query's depth is its own, so that its neighbours in a batch cannot change its result.
        depths = np.where(sizes <= _MAX_EXCLUDED, k + _SPARE + sizes + -sizes % _SPARE, 0)
        found = np.full((count, depths.max()), NO_ENTITY)
        self._index.nprobe = self.probes
        with faiss_threads(self._threads):
            for depth in np.unique(depths[depths > 0]).tolist():
                rows = np.flatnonzero(depths == depth)
                queries = vectors[rows], depth, lists[rows], nearness[rows]
                found[rows, :depth] = self._index.search_preassigned(*queries)[1]
        found[is_excluded(found, excluded)] = NO_ENTITY
        return rescored(self._table, vectors, found, k)
