"""FAISS's exact inner-product index, on either device."""

import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from linkwell_core.arrays import Floats, Ids
from linkwell_core.errors import SetupError
from linkwell_serving.backends.runtime import faiss, faiss_threads

_BLAS_FROM_QUERIES = 4
_GPU_SCRATCH_BYTES = 256 * 2**20

# FAISS's GPU resources belong to one thread. All indexes share both, so a reload takes no
# second scratch area, and builds, searches and frees never overlap.
_gpu_thread = ThreadPoolExecutor(1, "linkwell-gpu")
# Of indexes that are no longer used. A finaliser may run inside any lock, so it only adds to this.
_retired: list[list[Any]] = []


class CpuFlat:
    max_depth = 64  # past this, a plain product is faster

    def __init__(self, table: Floats, threads: int) -> None:
        self._threads = threads
        self._index = faiss().IndexFlatIP(table.shape[1])
        self._index.add(table)
        # By default FAISS scans the table once a query until a batch has hundreds.
        faiss().cvar.distance_compute_blas_threshold = _BLAS_FROM_QUERIES * table.shape[1]

    def search(self, vectors: Floats, depth: int) -> tuple[Floats, Ids]:
        with faiss_threads(self._threads):
            scores, ids = self._index.search(vectors, depth)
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
