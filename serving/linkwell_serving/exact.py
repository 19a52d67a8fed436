"""The exact search of a table: the compiled scan where it runs, and else FAISS's flat index."""

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask
from linkwell_core.native.library import library
from linkwell_core.ranking.top_k import NO_ENTITY, Excluded, best_of, is_excluded, rows_of
from linkwell_serving.backends.flat import CpuFlat, GpuFlat
from linkwell_serving.backends.scan import Scan

_MAX_PRODUCT_SCORES = 2**22


def exact_search(table: Floats, device: str, threads: int) -> "Scan | FlatSearch":
    if device == "cpu" and (bits := library().scan_bits()):
        return Scan(table, threads, bits)
    return FlatSearch(table, device, threads)


class FlatSearch:
    """Exclusions apply after the search, since FAISS on a GPU ignores an IDSelector."""

    def __init__(self, table: Floats, device: str, threads: int) -> None:
        self.table = table
        self._flat = GpuFlat(table) if device == "cuda" else CpuFlat(table, threads)

    def search(self, vectors: Floats, k: int, excluded: Excluded) -> tuple[Ids, Floats]:
        """The ids and scores [B, k] of a shortlist for `vectors` [B, D]."""
        count = len(vectors)
        ids, scores = np.full((count, k), NO_ENTITY), np.full((count, k), -np.inf, np.float32)
        # One more than is needed shows whether a tie continues past the end.
        depths = np.minimum(k + np.bincount(excluded[0], minlength=count) + 1, len(self.table))
        needs_scan = depths > self._flat.max_depth
        if len(rows := np.flatnonzero(~needs_scan)):
            part = vectors[rows], k, rows_of(excluded, rows, count), int(depths[rows].max())
            width = min(k, len(self.table))
            ids[rows, :width], scores[rows, :width], needs_scan[rows] = self._search_index(*part)
        rest = np.flatnonzero(needs_scan)
        step = max(1, _MAX_PRODUCT_SCORES // len(self.table))
        for start in range(0, len(rest), step):
            rows = rest[start : start + step]
            products = vectors[rows] @ self.table.T  # [B, E]
            products[rows_of(excluded, rows, count)] = -np.inf
            ids[rows], scores[rows] = best_of(products, k)
        return ids, scores

    def _search_index(
        self, vectors: Floats, k: int, excluded: Excluded, depth: int
    ) -> tuple[Ids, Floats, Mask]:
        """Also says for which rows FAISS cut through a tie that reaches the top k."""
        entity_count = len(self.table)
        scores, ids = self._flat.search(vectors, depth)  # [B, depth]
        floors = scores[:, -1].copy()
        rows = np.arange(len(vectors))[:, None]
        is_barred = is_excluded(ids, excluded)
        ids[is_barred], scores[is_barred] = NO_ENTITY, -np.inf
        order = np.lexsort((ids, -scores))[:, :k]
        ids, scores = ids[rows, order], scores[rows, order]
        return ids, scores, (scores[:, -1] <= floors) & (depth < entity_count)
