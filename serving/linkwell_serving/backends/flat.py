"""The exact search in float32, on either device: FAISS's flat search, or else a masked product."""

from typing import Protocol

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask, Pairs
from linkwell_core.ranking.scorer import best_but
from linkwell_core.ranking.table import Table
from linkwell_core.ranking.top_k import NO_ENTITY, in_parts, is_excluded, rows_of
from linkwell_serving.backends.runtime import faiss, faiss_threads

_BLAS_FROM_QUERIES = 4


class Flat(Protocol):
    """A table, where it is searched."""

    max_depth: int
    max_scores: int  # of one masked product

    def search(self, vectors: Floats, depth: int) -> Ids:
        """The best [B, depth], of all the rows."""

    def search_masked(self, vectors: Floats, k: int, excluded: Pairs, passing: Mask | None) -> Ids:
        """The best [B, up to k] of those that are left, padded with NO_ENTITY."""


class FlatSearch:
    """FAISS on a GPU ignores an IDSelector. So a few exclusions apply after its search, and a query
    with many, or with a filter, takes the masked product.
    """

    def __init__(self, table: Floats, flat: Flat) -> None:
        self._table, self._flat = Table(table), flat

    def search(
        self, vectors: Floats, k: int, excluded: Pairs, passing: Mask | None = None
    ) -> tuple[Ids, Floats]:
        count, size = len(vectors), len(self._table.values)
        ids, scores = np.full((count, k), NO_ENTITY), np.full((count, k), -np.inf, np.float32)
        # One more than is needed shows whether a tie continues past the end.
        depths = np.minimum(k + np.bincount(excluded[0], minlength=count) + 1, size)
        needs_mask = (depths > self._flat.max_depth) | (passing is not None)
        if len(rows := np.flatnonzero(~needs_mask)):
            asked = vectors[rows], k, rows_of(excluded, rows, count), int(depths[rows].max())
            ids[rows], scores[rows], needs_mask[rows] = self._search_plainly(*asked)

        def search_masked(part: slice, own: Pairs) -> tuple[Ids, Floats]:
            passes = None if passing is None else passing[rest[part]]
            found = self._flat.search_masked(vectors[rest[part]], k, own, passes)
            return self._table.best(vectors[rest[part]], found, k)

        if len(rest := np.flatnonzero(needs_mask)):
            step, left_out = max(1, self._flat.max_scores // size), rows_of(excluded, rest, count)
            ids[rest], scores[rest] = in_parts(search_masked, len(rest), step, left_out)
        return ids, scores

    def _search_plainly(
        self, vectors: Floats, k: int, excluded: Pairs, depth: int
    ) -> tuple[Ids, Floats, Mask]:
        """Also says for which rows FAISS cut through a tie that reaches the top k."""
        found = self._flat.search(vectors, depth)
        floors = self._table.best(vectors, found[:, -1:], 1)[1][:, 0]
        found[is_excluded(found, excluded)] = NO_ENTITY
        ids, scores = self._table.best(vectors, found, k)
        return ids, scores, (scores[:, -1] <= floors) & (depth < len(self._table.values))


class CpuFlat:
    """It searches the table where it lies, with no copy."""

    max_depth = 256  # past this, a plain product is faster
    max_scores = 2**22

    def __init__(self, table: Floats, threads: int) -> None:
        self._table, self._threads = table, threads
        # By default FAISS scans the table once a query until a batch has hundreds.
        faiss().cvar.distance_compute_blas_threshold = _BLAS_FROM_QUERIES * table.shape[1]

    def search(self, vectors: Floats, depth: int) -> Ids:
        with faiss_threads(self._threads):
            ids: Ids = faiss().knn(vectors, self._table, depth, faiss().METRIC_INNER_PRODUCT)[1]
        return ids

    def search_masked(self, vectors: Floats, k: int, excluded: Pairs, passing: Mask | None) -> Ids:
        return best_but(vectors @ self._table.T, k, excluded, passing)[0]
