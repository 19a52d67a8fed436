"""One copy of the table on a GPU, which FAISS and ONNX Runtime both search."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask, Pairs
from linkwell_core.bundle.onnx_graphs import batch, constant, node, serialised, tensor
from linkwell_core.errors import ModelError
from linkwell_core.ranking.top_k import NO_ENTITY
from linkwell_serving.backends.runtime import Session, faiss, on_device

_SCRATCH_BYTES = 256 * 2**20

# FAISS's GPU resources belong to one thread. All tables share both, so a reload takes no second
# scratch area.
_faiss_thread = ThreadPoolExecutor(1, "linkwell-gpu")


class GpuFlat:
    max_depth = 2048  # FAISS refuses more
    max_scores = 2**24

    def __init__(self, table: Floats) -> None:
        self._table, (self._size, self._width) = on_device(table, "cuda"), table.shape
        self._masked = Session(_masked_top_k(*table.shape), "cuda", 1, 1)

    def search(self, vectors: Floats, depth: int) -> Ids:
        return _faiss_thread.submit(self._search, np.ascontiguousarray(vectors), depth).result()

    def search_masked(self, vectors: Floats, k: int, excluded: Pairs, passing: Mask | None) -> Ids:
        mask = np.ones((len(vectors), self._size), np.bool_) if passing is None else passing.copy()
        mask[excluded] = False
        ids = self._masked.run(vectors, self._table, mask, np.array([min(k, self._size)]))
        return np.where(np.take_along_axis(mask, ids, axis=1), ids, NO_ENTITY)

    def _search(self, vectors: Floats, depth: int) -> Ids:
        library, shape = faiss(), (len(vectors), depth)
        scores, ids, job = np.empty(shape, np.float32), np.empty(shape, np.int64), _job()
        job.vectors = library.cast_integer_to_float_ptr(self._table.data_ptr())
        job.numVectors, job.dims, job.k = self._size, self._width, depth
        job.queries, job.numQueries = library.swig_ptr(vectors), len(vectors)
        job.outDistances, job.outIndices = library.swig_ptr(scores), library.swig_ptr(ids)
        try:
            library.bfKnn(_resources(), job)
        except RuntimeError as error:
            raise ModelError(f"FAISS cannot search on the GPU: {error}") from error
        return ids


def _job() -> Any:
    library, job = faiss(), faiss().GpuDistanceParams()
    job.metric, job.outIndicesType = library.METRIC_INNER_PRODUCT, library.IndicesDataType_I64
    job.vectorType = job.queryType = library.DistanceDataType_F32
    job.vectorsRowMajor = job.queriesRowMajor = True
    job.device = 0
    return job


@cache
def _resources() -> Any:
    resources = faiss().StandardGpuResources()
    resources.setTempMemory(_SCRATCH_BYTES)
    return resources


def _masked_top_k(size: int, width: int) -> bytes:
    """The table is an input, so that the session holds no copy of it."""
    return serialised(
        [
            node("Gemm", ["queries", "table"], ["scores"], transB=1),
            node("Where", ["mask", "scores", "lowest"], ["masked"]),
            node("TopK", ["masked", "k"], ["best", "ids"]),
        ],
        inputs=[
            batch("queries", np.float32, width),
            tensor("table", np.float32, size, width),
            batch("mask", np.bool_, size),
            tensor("k", np.int64, 1),
        ],
        output=tensor("ids", np.int64, "batch", "depth"),
        constants=[constant("lowest", np.array(np.finfo(np.float32).min))],
    )
