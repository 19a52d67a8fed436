"""Finds the table rows with the highest inner product, leaving out excluded ones."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.errors import SetupError
from linkwell_serving.runtime import faiss

# The index returns k rows plus the excluded ones. Past this depth a plain product is faster
# (CPU), or FAISS refuses (GPU).
_MAX_DEPTH = {"cpu": 64, "cuda": 2048}
_MAX_PRODUCT_SCORES = 2**22
_BLAS_FROM_QUERIES = 4
_GPU_SCRATCH_BYTES = 256 * 2**20


class Ranking(NamedTuple):
    """Entity ids and scores, by falling score and then rising id."""

    ids: list[int]
    scores: list[float]


class _CpuFlat:
    def __init__(self, table: Floats, threads: int) -> None:
        self._threads = threads
        self._index = faiss().IndexFlatIP(table.shape[1])
        self._index.add(table)
        # By default FAISS scans the table once a query until a batch has hundreds.
        faiss().cvar.distance_compute_blas_threshold = _BLAS_FROM_QUERIES * table.shape[1]

    def search(self, vectors: Floats, depth: int) -> tuple[Floats, Ids]:
        # The setting belongs to the calling thread, where PyTorch may share it.
        previous = faiss().omp_get_max_threads()
        faiss().omp_set_num_threads(self._threads)
        try:
            scores, ids = self._index.search(vectors, depth)
        finally:
            faiss().omp_set_num_threads(previous)
        return scores, ids


class _GpuFlat:
    """FAISS's GPU resources must stay on one thread, for building as for searching."""

    def __init__(self, table: Floats) -> None:
        self._thread = ThreadPoolExecutor(1, "linkwell-gpu")
        try:
            self._thread.submit(self._build, table).result()
        except RuntimeError as error:
            raise SetupError(f"cannot use --device cuda: FAISS failed: {error}") from error

    def _build(self, table: Floats) -> None:
        self._resources = faiss().StandardGpuResources()
        self._resources.setTempMemory(_GPU_SCRATCH_BYTES)
        self._index = faiss().GpuIndexFlatIP(self._resources, table.shape[1])
        self._index.add(table)

    def search(self, vectors: Floats, depth: int) -> tuple[Floats, Ids]:
        scores, ids = self._thread.submit(self._index.search, vectors, depth).result()
        return scores, ids


class Index:
    """Exact search. Exclusions apply after it, since FAISS on a GPU ignores an IDSelector."""

    def __init__(self, table: Floats, device: str, threads: int) -> None:
        self._table = table
        self._max_depth = _MAX_DEPTH[device]
        self._flat = _GpuFlat(table) if device == "cuda" else _CpuFlat(table, threads)

    def search(self, vectors: Floats, ks: Ids, excluded: tuple[Ids, Ids]) -> list[Ranking]:
        """The best `ks` [B] entities for `vectors` [B, D], without `excluded` (rows, entities)."""
        counts = np.bincount(excluded[0], minlength=len(ks))
        # One more than is needed shows whether a tie continues past the end.
        depths = np.minimum(ks + counts + 1, len(self._table))
        found: dict[int, Ranking] = {}
        shallow = np.flatnonzero(depths <= self._max_depth)
        if len(shallow):
            part = vectors[shallow], ks[shallow], _select(excluded, shallow, len(ks))
            rankings = self._search_index(*part, depth=int(depths[shallow].max()))
            found = {row: r for row, r in zip(shallow.tolist(), rankings, strict=True) if r}
        rest = np.array([row for row in range(len(ks)) if row not in found], np.int64)
        step = max(1, _MAX_PRODUCT_SCORES // len(self._table))
        for start in range(0, len(rest), step):
            rows = rest[start : start + step]
            scanned = self._scan(vectors[rows], ks[rows], _select(excluded, rows, len(ks)))
            found.update(zip(rows.tolist(), scanned, strict=True))
        return [found[row] for row in range(len(ks))]

    def _search_index(
        self, vectors: Floats, ks: Ids, excluded: tuple[Ids, Ids], depth: int
    ) -> Iterator[Ranking | None]:
        """A ranking for each row, or None where FAISS cut through a tie that reaches the top k."""
        entity_count = len(self._table)
        scores, ids = self._flat.search(vectors, depth)  # [B, depth]
        floors = scores[:, -1].tolist() if depth < entity_count else [-np.inf] * len(ks)
        rows = np.arange(len(ks))[:, None]
        barred = np.append(np.sort(excluded[0] * entity_count + excluded[1]), -1)
        keys = rows * entity_count + ids
        scores[barred[barred[:-1].searchsorted(keys)] == keys] = -np.inf
        order = np.lexsort((ids, -scores))[:, : ks.max()]  # [B, K]
        ids, scores = ids[rows, order], scores[rows, order]
        sizes = np.minimum(ks, (scores > -np.inf).sum(axis=1)).tolist()
        for row_ids, row_scores, size, floor in zip(
            ids.tolist(), scores.tolist(), sizes, floors, strict=True
        ):
            is_cut = size > 0 and row_scores[size - 1] <= floor
            yield None if is_cut else Ranking(row_ids[:size], row_scores[:size])

    def _scan(self, vectors: Floats, ks: Ids, excluded: tuple[Ids, Ids]) -> Iterator[Ranking]:
        scores = vectors @ self._table.T  # [B, E]
        scores[excluded] = -np.inf
        for row, k in zip(scores, ks.tolist(), strict=True):
            kth_best = np.partition(row, -k)[-k]
            ids = np.flatnonzero(row >= max(kth_best, np.finfo(np.float32).min))
            ids = ids[np.argsort(-row[ids], kind="stable")[:k]]
            yield Ranking(ids.tolist(), row[ids].tolist())


def _select(excluded: tuple[Ids, Ids], chosen: Ids, size: int) -> tuple[Ids, Ids]:
    """The exclusions of the `chosen` rows of a batch, renumbered from 0."""
    if len(chosen) == size:
        return excluded
    positions = np.full(size, -1)
    positions[chosen] = np.arange(len(chosen))
    rows = positions[excluded[0]]
    return rows[rows >= 0], excluded[1][rows >= 0]
