"""FAISS's inverted file, which searches only the lists whose centroids score best."""

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask, Pairs
from linkwell_core.bundle.contents import Lists
from linkwell_core.graph.links import firsts
from linkwell_core.graph.sorting import sorted_pairs
from linkwell_core.ranking.table import Table
from linkwell_core.ranking.top_k import NO_ENTITY, NOTHING, is_excluded
from linkwell_serving.backends.runtime import faiss, faiss_threads
from linkwell_serving.backends.scan import Scan
from linkwell_serving.backends.shortlist import Shortlist, WholeSearch

_SPARE = 32  # rows that are rescored beyond those wanted, since the lists hold 8-bit codes
_MAX_EXCLUDED = 1024


def quadratic_form(matrix: Floats, vectors: Floats) -> Floats:
    """In 64 bits, since the rounding of a product depends on its batch."""
    values: Floats = (vectors.astype(np.float64) @ matrix * vectors).sum(axis=1)
    return values


class InvertedFile(Shortlist):
    """It is built from the table at load: FAISS's own files are not safe to read from strangers."""

    def __init__(
        self, table: Table, lists: Lists, probes: int, depth: int, whole: WholeSearch, threads: int
    ) -> None:
        super().__init__(depth, whole)
        self.probes, self._table, self._threads = probes, table, threads
        self._strays, self._centroids = lists.strays, Scan(Table(lists.centroids))
        library, (count, width) = faiss(), lists.centroids.shape
        self._quantiser = library.IndexFlatIP(width)
        self._quantiser.add(lists.centroids)
        kind = library.ScalarQuantizer.QT_8bit, library.METRIC_INNER_PRODUCT
        self._index = library.IndexIVFScalarQuantizer(self._quantiser, width, count, *kind, False)
        ranges = np.array([(rows.min(axis=0), rows.max(axis=0)) for _, rows in table.parts()])
        self._index.train(ranges.reshape(-1, width))
        members = sorted_pairs(lists.members.copy(), np.arange(len(lists.members)))[1]
        with faiss_threads(1):
            # A whole list at a time, or each would keep room to grow by as much again.
            for at, ids in enumerate(np.split(members, firsts(lists.members, count)[1:-1])):
                codes = self._index.sq.compute_codes(table.rows(ids))
                self._index.invlists.add_entries(at, len(ids), *map(library.swig_ptr, (ids, codes)))
        self._index.ntotal = len(members)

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
        return self._table.best(vectors, found, self.depth)
