"""The exact search on a CPU: an 8-bit product that rules rows out, and float32 for the rest."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.errors import ModelError
from linkwell_core.native.library import CodeArrays, addresses, library
from linkwell_core.ranking.top_k import Excluded

_BLOCK = 64  # rows
_SAMPLED_ROWS = 4096
_WORK_PER_THREAD = 2**25  # products; less would not pay for waking one


class Scan:
    """A query's result does not depend on its batch, to the last bit."""

    def __init__(self, table: Floats, threads: int, register_bits: int) -> None:
        rows, width = table.shape
        sample = table[:: max(1, rows // _SAMPLED_ROWS)].astype(np.float64)
        with np.errstate(all="ignore"):
            means, spreads = np.array([sample.mean(axis=0), sample.std(axis=0)], np.float32)
        spreads[spreads == 0] = 1
        padded = rows + -rows % _BLOCK
        codes = np.zeros(padded * (width + width % 2), np.int8)
        self._arrays = table, spreads, codes, *np.zeros((2, padded), np.float32)
        self._codes = CodeArrays((rows, width, register_bits), addresses(*self._arrays))
        if not (np.isfinite(spreads).all() and library().encode_rows(self._codes, means)):
            raise ModelError("the table holds a NaN or infinite value")
        self._table, self._threads = table, threads
        self._executor = ThreadPoolExecutor(threads, "linkwell-scan")

    def search(self, vectors: Floats, k: int, excluded: Excluded) -> tuple[Ids, Floats]:
        count, (rows, barred) = len(vectors), excluded
        assert vectors.shape[1] == self._table.shape[1]
        ids, scores = np.empty((count, k), np.int64), np.empty((count, k), np.float32)
        firsts = rows.searchsorted(np.arange(count + 1))

        def scan(bounds: tuple[int, int]) -> None:
            start, end = bounds
            queries = end - start, vectors[start:], firsts[start:], barred
            library().scan(self._codes, *queries, k, ids[start:], scores[start:])

        parts = min(self._threads, count, count * self._table.size // _WORK_PER_THREAD)
        if parts > 1:
            list(self._executor.map(scan, pairwise(count * at // parts for at in range(parts + 1))))
        else:
            scan((0, count))
        return ids, scores


def rescored(table: Floats, vectors: Floats, candidates: Ids, k: int) -> tuple[Ids, Floats]:
    """The shortlist [B, k] among `candidates` [B, N], which may hold NO_ENTITY."""
    count, width = vectors.shape
    assert width == table.shape[1]
    ids, scores = np.empty((count, k), np.int64), np.empty((count, k), np.float32)
    library().rescore(table, width, count, vectors, candidates.shape[1], candidates, k, ids, scores)
    return ids, scores
