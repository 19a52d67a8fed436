"""The fast search on a CPU: an 8-bit product in ONNX Runtime rules rows out, and float32 orders
the rest.

Rounding to 8 bits moves a score by no more than a bound that is known for each row and query. Only
a row whose upper bound is below k other rows' lower bounds is ruled out, so the result is exact.

That bound is for rounding errors that all point the same way. They mostly cancel, so a tight scan
allows only a few times their usual sum, and scores far fewer rows. Export measures whether it may.
"""

import copy
import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from linkwell_core.arrays import Floats, Ids, Pairs, SmallIds, row_norms
from linkwell_core.bundle.onnx_graphs import batch, constant, model_class, node
from linkwell_core.errors import ModelError
from linkwell_core.graph.searching import at
from linkwell_core.ranking.scorer import best_rows
from linkwell_core.ranking.top_k import NO_ENTITY, NOTHING
from linkwell_core.system.compiling import compiled, inlined
from linkwell_serving.backends.runtime import Session

_CHUNK_ROWS = 2**14
_BATCH_SIZE = 64  # with a chunk, their products stay in the processor's cache
_WORK_PER_THREAD = 2**25  # multiplications; fewer would not pay for waking one
_SAMPLED_ROWS = 4096
_MAX_CODE, _ZERO = 127, 128  # a query's codes are unsigned
_ROUNDING = 1e-5  # of float32, relative to a row's length
_TIGHT_DEVIATIONS = 3
_GROUPS_PER_RESULT = 4
_GROUPS_AT_ONCE = 256  # a multiple of what the widest vector instructions take
_LOWEST = np.finfo(np.float32).min
_BLOCK = 32  # rows that are tested at once


def coded(weights: Floats) -> tuple[NDArray[np.int8], Floats]:
    """Codes [K, N] for ONNX Runtime's 8-bit product, and each column's scale [N].

    Without VNNI, x86 adds two neighbouring products in 16 bits. Inputs reach 255, so that sum would
    be clipped if two neighbouring codes added up to more than 128.
    """
    pairs = weights[: len(weights) - 1 : 2] + weights[1::2]
    largest = np.maximum(np.abs(pairs).max(axis=0, initial=0), np.abs(weights).max(axis=0))
    scales = largest.clip(1e-20) / _MAX_CODE
    return np.round(weights / scales).astype(np.int8), scales


class _Chunk(NamedTuple):
    start: int
    product: Session
    scales: Floats
    # A row's rounding error is at most its slack, and its length at most the slack over the ratio.
    slacks: Floats
    ratio: float

    @classmethod
    def of(cls, start: int, rows: Floats) -> "_Chunk":
        if not np.isfinite(lengths := row_norms(rows)).all():
            raise ModelError("the table holds a NaN or infinite value")
        codes, scales = coded(rows.T)
        errors = row_norms(rows - codes.T * scales[:, None]) + _ROUNDING * lengths
        ratio = float(np.median(errors / lengths))
        slacks = np.maximum(errors, ratio * (lengths + errors))
        return cls(
            start, Session(_product_with(codes), "cpu", 1, _BATCH_SIZE), scales, slacks, ratio
        )


class Scan:
    """A query's result does not depend on its batch, to the last bit."""

    def __init__(self, table: Floats, threads: int) -> None:
        # Centred columns of one spread lose least in 8 bits, and move no row past another.
        sample = table[:: max(1, len(table) // _SAMPLED_ROWS)].astype(np.float64)
        with np.errstate(all="ignore"):
            means, self._spreads = np.array([sample.mean(axis=0), sample.std(axis=0)], np.float32)
            self._spreads[self._spreads == 0] = 1
            self._chunks = [
                _Chunk.of(start, (table[start : start + _CHUNK_ROWS] - means) / self._spreads)
                for start in range(0, len(table), _CHUNK_ROWS)
            ]
        self._table, self._threads = table, threads
        self._executor = ThreadPoolExecutor(threads, "linkwell-scan")
        self._share_of_bound = 1.0

    def tightened(self) -> Self:
        tight = copy.copy(self)
        tight._share_of_bound = min(1.0, _TIGHT_DEVIATIONS / math.sqrt(self._table.shape[1]))
        return tight

    def search(self, vectors: Floats, k: int, excluded: Pairs) -> tuple[Ids, Floats]:
        count, (rows, barred) = len(vectors), excluded
        first_barred = rows.searchsorted(np.arange(count + 1))

        def search(start: int) -> tuple[Ids, Floats]:
            return self._search(
                vectors[start : start + _BATCH_SIZE], k, first_barred[start:], barred
            )

        if count <= _BATCH_SIZE:
            return search(0)
        is_shared = self._threads > 1 and count * self._table.size >= 2 * _WORK_PER_THREAD
        parts = (self._executor.map if is_shared else map)(search, range(0, count, _BATCH_SIZE))
        ids, scores = map(np.concatenate, zip(*parts, strict=True))
        return ids, scores

    def _search(
        self, vectors: Floats, k: int, first_barred: Ids, barred: Ids
    ) -> tuple[Ids, Floats]:
        count = len(vectors)
        codes, sizes = np.empty(vectors.shape, np.uint8), np.empty((count, 2), np.float32)
        _encode(vectors * self._spreads, codes, sizes)
        sizes *= self._share_of_bound
        groups = _GROUPS_PER_RESULT * min(k, len(self._table))
        groups += -groups % _GROUPS_AT_ONCE
        lowers, passed = np.full((count, groups), -np.inf, np.float32), []
        for start, product, scales, slacks, ratio in self._chunks:
            uppers = np.full(len(scales) + -len(scales) % _BLOCK, -np.inf, np.float32)
            found = np.empty((count, len(scales) + 1), np.int32)
            bounds = product(codes), scales, slacks, sizes, ratio
            most = _sift(*bounds, first_barred, barred, start, k, lowers, uppers, found)
            passed.append(found[:, :most])
        return best_rows(self._table, vectors, np.concatenate(passed, axis=1, dtype=np.int64), k)


def compile_scan() -> None:
    table = np.eye(2, dtype=np.float32)
    Scan(table, 1).search(table, 1, NOTHING)


def _product_with(codes: NDArray[np.int8]) -> bytes:
    graph = {
        "name": "scan",
        "node": [node("MatMulInteger", ["queries", "codes", "zero"], ["products"])],
        "input": [batch("queries", np.uint8, codes.shape[0])],
        "output": [batch("products", np.int32, codes.shape[1])],
        "initializer": [constant("codes", codes), constant("zero", np.array(_ZERO, np.uint8))],
    }
    model = model_class()(graph=graph, ir_version=10, opset_import=[{"version": 20}])
    return bytes(model.SerializeToString())


@compiled
def _encode(vectors: Floats, codes: Any, sizes: Floats) -> None:
    """Also writes each query's length and that of its rounding error, in units of one code."""
    for row in range(len(vectors)):
        largest, length, error = 1e-30, 0.0, 0.0
        for value in vectors[row]:
            largest = max(largest, abs(value))
        for column in range(vectors.shape[1]):
            value = vectors[row, column] * (_MAX_CODE / largest)
            code = np.floor(value + 0.5)
            codes[row, column] = code + _ZERO
            length, error = length + value * value, error + (value - code) * (value - code)
        sizes[row, 0], sizes[row, 1] = np.sqrt(length), np.sqrt(error)


@compiled
def _sift(
    products: SmallIds,
    scales: Floats,
    slacks: Floats,
    sizes: Floats,
    ratio: float,
    first_barred: Ids,
    barred: Ids,
    start: int,
    k: int,
    lowers: Floats,
    uppers: Floats,
    found: SmallIds,
) -> int:
    """Write the rows of a chunk that may be among each query's best, and give the most of any.

    `lowers` keeps the highest lower bound in each of some groups of rows, over all chunks so far.
    The kth highest of those is a floor that few rows pass.
    """
    size, groups, most = len(scales), lowers.shape[1], 0
    for query in range(len(products)):
        margin, own = np.float32(sizes[query, 0] + sizes[query, 1] / ratio), products[query]
        for row in range(size):
            uppers[row] = np.float32(own[row]) * scales[row] + margin * slacks[row]
        for entity in barred[first_barred[query] : first_barred[query + 1]]:
            if start <= entity < start + size:
                uppers[entity - start] = -np.inf
        for first in range(0, size, groups):
            part = slice(first, min(size, first + groups))
            _raise(lowers[query], uppers[part], slacks[part], margin + margin)
        count = _passing(uppers, _floor(lowers[query], k), start, found[query])
        for earlier in range(query if count > most else 0):
            _pad(found[earlier, most:count])
        most = max(most, count)
        _pad(found[query, count:most])
    return most


@inlined
def _raise(lowers: Floats, uppers: Floats, slacks: Floats, span: np.float32) -> None:
    for group in range(len(uppers)):
        lower = uppers[group] - span * slacks[group]
        lowers[group] = lower if lower > lowers[group] else lowers[group]


@inlined
def _floor(values: Floats, k: int) -> np.float32:
    """A finite value that `k` of `values` reach, and hardly more; or else the lowest float."""
    low, high = np.float32(np.inf), np.float32(-np.inf)
    for value in values:
        low = value if -np.inf < value < low else low
        high = value if value > high else high
    if _reaching(values, low) < k:
        return _LOWEST
    for _ in range(24):
        middle = np.float32(0.5) * (low + high)
        count = _reaching(values, middle)
        low, high = (middle, high) if count >= k else (low, middle)
        if count == k:
            break
    return low


@inlined
def _reaching(values: Floats, floor: np.float32) -> int:
    count = np.int32(0)
    for one in range(len(values)):
        count = np.int32(count + (values[one] >= floor))
    return count  # type: ignore[return-value]


@inlined
def _passing(uppers: Floats, floor: np.float32, start: int, found: SmallIds) -> int:
    count = 0
    for first in range(0, len(uppers), _BLOCK):
        passes = False
        for one in range(_BLOCK):
            passes |= at(uppers, first + one) >= floor
        for row in range(first, first + _BLOCK * passes):
            found[np.uint64(count)] = start + row
            count += at(uppers, row) >= floor
    return count


@inlined
def _pad(ids: SmallIds) -> None:
    for one in range(len(ids)):
        ids[one] = NO_ENTITY
