"""FAISS's inverted file, which searches only the lists whose centroids score best."""

from collections.abc import Callable

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask, Pairs
from linkwell_core.bundle.contents import Lists
from linkwell_core.graph.adjacency import merged
from linkwell_core.ranking.network import RERANKED_DEPTH as DEPTH
from linkwell_core.ranking.scorer import best_rows
from linkwell_core.ranking.top_k import NO_ENTITY, NOTHING, is_excluded, rows_of
from linkwell_serving.backends.runtime import faiss, faiss_threads
from linkwell_serving.backends.scan import Scan

_SPARE = 32  # rows that are rescored beyond those wanted, since the lists hold 8-bit codes
_MAX_EXCLUDED = 1024
_ROWS_AT_ONCE = 2**16


def quadratic_form(matrix: Floats, vectors: Floats) -> Floats:
    """In 64 bits, since the rounding of a product depends on its batch."""
    values: Floats = (vectors.astype(np.float64) @ matrix * vectors).sum(axis=1)
    return values


class InvertedFile:
    """It always finds the same number of a query's best, so that no answer depends on k. The other
    entities follow by a search of the `whole` table, and any that it missed score just below
    its last.

    It is built from the table at load: FAISS's own files are not safe to read from strangers.
    """

    def __init__(
        self,
        table: Floats,
        lists: Lists,
        probes: int,
        whole: Callable[[Floats, int, Pairs], tuple[Ids, Floats]],
        threads: int,
    ) -> None:
        self.probes, self._table, self._whole, self._threads = probes, table, whole, threads
        self._strays = lists.strays
        self._centroids = Scan(lists.centroids, 1)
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

    def search(self, vectors: Floats, k: int, excluded: Pairs) -> tuple[Ids, Floats]:
        ids, scores = self._search_lists(vectors, excluded)
        if len(short := np.flatnonzero(ids[:, -1] == NO_ENTITY)):
            own = rows_of(excluded, short, len(ids))
            ids[short], scores[short] = self._whole(vectors[short], DEPTH, own)
        if k <= DEPTH:
            return ids[:, :k], scores[:, :k]
        rows, places = np.nonzero(ids != NO_ENTITY)
        later, lower = self._whole(vectors, k - DEPTH, merged(excluded, (rows, ids[rows, places])))
        lower = _below(lower, scores[:, -1:], np.arange(k - DEPTH))
        return np.hstack([ids, later]), np.hstack([scores, lower])

    def search_among(
        self, scores: Floats, vectors: Floats, k: int, excluded: Pairs
    ) -> tuple[Ids, Floats]:
        """`search`, which also lowers the `scores` [B, E] of the entities that it missed."""
        ids, best = self.search(vectors, max(k, DEPTH), excluded)
        for row, (own, floor) in enumerate(zip(scores, best[:, DEPTH - 1], strict=True)):
            listed = np.append(ids[row, :DEPTH], excluded[1][excluded[0] == row])
            missed = np.setdiff1d(np.flatnonzero(own >= floor), listed)
            missed = missed[np.argsort(-own[missed], kind="stable")]
            own[missed] = _below(own[missed], floor, np.arange(len(missed)))
        return ids[:, :k], best[:, :k]

    def _search_lists(self, vectors: Floats, excluded: Pairs) -> tuple[Ids, Floats]:
        """A stray gets nothing, as does a hub. A query with small lists gets too few."""
        lists, nearness = self._centroids.search(vectors, self.probes, NOTHING)
        sizes = np.bincount(excluded[0], minlength=len(vectors))
        # Each query's depth is its own, so that its neighbours in a batch cannot change its result.
        depths = DEPTH + _SPARE + sizes + -sizes % _SPARE
        depths[(sizes > _MAX_EXCLUDED) | self.is_stray(vectors)] = 0
        found = np.full((len(vectors), depths.max()), NO_ENTITY)
        self._index.nprobe = self.probes
        with faiss_threads(self._threads):
            for depth in np.unique(depths[depths > 0]).tolist():
                rows = np.flatnonzero(depths == depth)
                queries = vectors[rows], depth, lists[rows], nearness[rows]
                found[rows, :depth] = self._index.search_preassigned(*queries)[1]
        found[is_excluded(found, excluded)] = NO_ENTITY
        return best_rows(self._table, vectors, found, DEPTH)


def _below(scores: Floats, floor: Floats, places: Ids) -> Floats:
    """Falling `scores`, with those that reach `floor` put the least steps below it, in order."""
    steps = np.spacing(2 * np.abs(np.nan_to_num(floor, neginf=0)).clip(1e-6))
    lowered: Floats = np.minimum(scores, floor - steps * (1 + places.astype(np.float32)))
    return lowered
