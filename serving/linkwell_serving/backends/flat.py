"""FAISS's exact inner-product index, on either device."""

import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask, Pairs
from linkwell_core.errors import SetupError
from linkwell_core.ranking.scorer import best_rows
from linkwell_core.ranking.top_k import NO_ENTITY, best_of, is_excluded, rows_of
from linkwell_serving.backends.runtime import faiss, faiss_threads

_BLAS_FROM_QUERIES = 4
_MAX_PRODUCT_SCORES = 2**22
_GPU_SCRATCH_BYTES = 256 * 2**20

# FAISS's GPU resources belong to one thread. All indexes share both, so a reload takes no
# second scratch area, and builds, searches and frees never overlap.
_gpu_thread = ThreadPoolExecutor(1, "linkwell-gpu")
# Of indexes that are no longer used. A finaliser may run inside any lock, so it only adds to this.
_retired: list[list[Any]] = []


class FlatSearch:
    """Exclusions apply after the search, since FAISS on a GPU ignores an IDSelector."""

    def __init__(self, table: Floats, device: str, threads: int) -> None:
        self._table = table
        self._flat = GpuFlat(table) if device == "cuda" else CpuFlat(table, threads)

    def search(self, vectors: Floats, k: int, excluded: Pairs) -> tuple[Ids, Floats]:
        count, size = len(vectors), len(self._table)
        ids, scores = np.full((count, k), NO_ENTITY), np.full((count, k), -np.inf, np.float32)
        # One more than is needed shows whether a tie continues past the end.
        depths = np.minimum(k + np.bincount(excluded[0], minlength=count) + 1, size)
        needs_product = depths > self._flat.max_depth
        if len(rows := np.flatnonzero(~needs_product)):
            part = vectors[rows], k, rows_of(excluded, rows, count), int(depths[rows].max())
            ids[rows], scores[rows], needs_product[rows] = self._search_index(*part)
        rest, step = np.flatnonzero(needs_product), max(1, _MAX_PRODUCT_SCORES // size)
        for start in range(0, len(rest), step):
            rows = rest[start : start + step]
            products = vectors[rows] @ self._table.T  # [B, E]
            products[rows_of(excluded, rows, count)] = -np.inf
            found = best_of(products, k)[0]
            ids[rows], scores[rows] = best_rows(self._table, vectors[rows], found, k)
        return ids, scores

    def _search_index(
        self, vectors: Floats, k: int, excluded: Pairs, depth: int
    ) -> tuple[Ids, Floats, Mask]:
        """Also says for which rows FAISS cut through a tie that reaches the top k."""
        _, found = self._flat.search(vectors, depth)  # [B, depth]
        floors = best_rows(self._table, vectors, found[:, -1:], 1)[1][:, 0]
        found[is_excluded(found, excluded)] = NO_ENTITY
        ids, scores = best_rows(self._table, vectors, found, k)
        return ids, scores, (scores[:, -1] <= floors) & (depth < len(self._table))


class CpuFlat:
    """It searches the table where it lies, with no copy."""

    max_depth = 256  # past this, a plain product is faster

    def __init__(self, table: Floats, threads: int) -> None:
        self._table, self._threads = table, threads
        # By default FAISS scans the table once a query until a batch has hundreds.
        faiss().cvar.distance_compute_blas_threshold = _BLAS_FROM_QUERIES * table.shape[1]

    def search(self, vectors: Floats, depth: int) -> tuple[Floats, Ids]:
        with faiss_threads(self._threads):
            scores, ids = faiss().knn(vectors, self._table, depth, faiss().METRIC_INNER_PRODUCT)
        return scores, ids


class GpuFlat:
    max_depth = 2048  # FAISS refuses more

    def __init__(self, table: Floats) -> None:
        # Only the GPU's thread reaches into this list, so the index also ends there.
        self._held: list[Any] = []
        weakref.finalize(self, _retired.append, self._held)
        try:
            _on_gpu(_build, self._held, table)
        except RuntimeError as error:
            raise SetupError(f"FAISS cannot put the table on the GPU: {error}") from error

    def search(self, vectors: Floats, depth: int) -> tuple[Floats, Ids]:
        scores, ids = _on_gpu(lambda: self._held[0].search(vectors, depth))
        return scores, ids


def _on_gpu(work: Callable[..., Any], *arguments: Any) -> Any:
    def after_freeing() -> Any:
        while _retired:
            _retired.pop().clear()
        return work(*arguments)

    return _gpu_thread.submit(after_freeing).result()


def _build(held: list[Any], table: Floats) -> None:
    held.append(faiss().GpuIndexFlatIP(_gpu_resources(), table.shape[1]))
    held[0].add(table)


@cache
def _gpu_resources() -> Any:
    resources = faiss().StandardGpuResources()
    resources.setTempMemory(_GPU_SCRATCH_BYTES)
    return resources
