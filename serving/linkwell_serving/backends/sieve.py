"""An 8-bit product in ONNX Runtime, which rules most of a table's rows out of a query's best.

Rounding to 8 bits moves a score by no more than a bound that is known for each row and query. Only
a row whose upper bound is below k other rows' lower bounds is ruled out.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkwell_core.arrays import Floats, Ids, Mask, Pairs, SmallIds, read_only, row_norms
from linkwell_core.bundle.onnx_graphs import batch, constant, node, serialised
from linkwell_core.errors import ModelError
from linkwell_core.graph.searching import at, paired_with
from linkwell_core.ranking.table import Table
from linkwell_core.ranking.top_k import NO_ENTITY
from linkwell_core.system.compiling import compiled, inlined
from linkwell_serving.backends.runtime import Session

BATCH_SIZE = 64  # with a chunk, their products stay in the processor's cache
_CHUNK_ROWS = 2**14
_SAMPLED_ROWS = 4096
_MAX_CODE, _ZERO = 127, 128  # a query's codes are unsigned
_ROUNDING = 1e-5  # of float32, relative to a row's length
_GROUPS_PER_RESULT = 4
_GROUPS_AT_ONCE = 256  # a multiple of what the widest vector instructions take
_LOWEST = np.finfo(np.float32).min
_BLOCK = 32  # rows that are tested at once
_NO_WEIGHTS = np.empty(0, np.float32)
_ALL_PASS = np.empty((0, 0), np.bool_)


def coded(weights: Floats) -> tuple[NDArray[np.int8], Floats]:
    """Codes [K, N] for ONNX Runtime's 8-bit product, and each column's scale [N]."""
    zeros = np.zeros(len(weights), np.float32)
    return _coded_rows(weights.T, zeros, zeros + 1)[:2]


def _coded_rows(
    rows: Floats, means: Floats, spreads: Floats
) -> tuple[NDArray[np.int8], Floats, Floats, Floats]:
    """`coded` for standardised rows [N, K], with their lengths and those of their errors."""
    codes, sizes = np.empty(rows.shape, np.int8), np.empty((3, len(rows)), np.float32)
    rows = read_only(np.ascontiguousarray(rows, np.float32))
    _code(rows, means, np.reciprocal(spreads), np.empty_like(means), codes, sizes)
    return codes.T, sizes[0], sizes[1], sizes[2]


class _Chunk(NamedTuple):
    start: int
    product: Session
    scales: Floats
    # A row's rounding error is at most its slack, and its length at most the slack over the ratio.
    slacks: Floats
    ratio: float

    @classmethod
    def of(cls, start: int, rows: Floats, means: Floats, spreads: Floats) -> "_Chunk":
        codes, scales, lengths, errors = _coded_rows(rows, means, spreads)
        if not np.isfinite(lengths).all():
            raise ModelError("the table holds a NaN or infinite value")
        errors = errors + _ROUNDING * lengths
        ratio = float(np.median(errors / lengths))
        slacks = np.maximum(errors, ratio * (lengths + errors))
        return cls(start, _product_with(codes), scales, slacks, ratio)


class Sieve:
    """A query's result does not depend on its batch, to the last bit."""

    def __init__(self, table: Table) -> None:
        self._size = len(table.values)
        # Centred columns of one spread lose least in 8 bits, and move no row past another.
        sample = table.rows(slice(None, None, max(1, self._size // _SAMPLED_ROWS)))
        with np.errstate(all="ignore"):
            means, spreads = sample.mean(0, np.float64), sample.std(0, np.float64)
            self._means, self._spreads = np.array([means, spreads], np.float32)
            self._spreads[self._spreads == 0] = 1
            self._chunks = [
                _Chunk.of(*part, self._means, self._spreads) for part in table.parts(_CHUNK_ROWS)
            ]

    def sift(
        self,
        vectors: Floats,
        k: int,
        excluded: Pairs,
        passing: Mask | None,
        share_of_bound: float,
        weights: Floats = _NO_WEIGHTS,
    ) -> Ids:
        """The rows [B, N] that may be among the best `k`, padded with NO_ENTITY.

        With `weights` [E], each score counts as multiplied by its row's.
        """
        count, (codes, sizes) = len(vectors), _encoded(vectors, self._spreads)
        groups = _GROUPS_PER_RESULT * min(k, self._size)
        lowers = np.full((count, groups + -groups % _GROUPS_AT_ONCE), -np.inf, np.float32)
        left_out, passed = (*excluded, _ALL_PASS if passing is None else passing), []
        if len(weights):  # what centring took off every score now matters, in codes
            sizes[:, 2] = vectors @ self._means / sizes[:, 2]
        for start, product, scales, slacks, ratio in self._chunks:
            own = weights[start : start + len(scales)]
            uppers = np.empty(len(scales) + -len(scales) % _BLOCK, np.float32)
            found = np.empty((count, len(scales) + 1), np.int32)
            bounds = product(codes), scales, slacks, sizes, ratio, share_of_bound, own
            passed.append(found[:, : _sift(*bounds, *left_out, start, k, lowers, uppers, found)])
        return np.concatenate(passed, axis=1, dtype=np.int64)


class RoughMap:
    """Multiplies vectors [B, K] by a matrix [K, N] in 8 bits, whatever their batch."""

    def __init__(self, matrix: Floats) -> None:
        self._spreads = row_norms(matrix)
        codes, self._scales = coded(matrix / self._spreads[:, None])
        self._product = _product_with(codes)

    def __call__(self, vectors: Floats) -> Floats:
        """Each result is right but for a positive factor."""
        products = self._product(_encoded(vectors, self._spreads)[0])
        mapped: Floats = np.multiply(products, self._scales, dtype=np.float32)
        return mapped


def _product_with(codes: NDArray[np.int8]) -> Session:
    model = serialised(
        [node("MatMulInteger", ["queries", "codes", "zero"], ["products"])],
        inputs=[batch("queries", np.uint8, codes.shape[0])],
        output=batch("products", np.int32, codes.shape[1]),
        constants=[constant("codes", codes), constant("zero", np.array(_ZERO, np.uint8))],
    )
    return Session(model, "cpu", 1, BATCH_SIZE)


def _encoded(vectors: Floats, spreads: Floats) -> tuple[NDArray[np.uint8], Floats]:
    """Codes; and [B, 3], each query's length and its rounding error's in codes, and one code."""
    codes, sizes = np.empty(vectors.shape, np.uint8), np.empty((len(vectors), 3), np.float32)
    _encode(vectors * spreads, codes, sizes)
    return codes, sizes


@compiled
def _code(
    rows: Floats, means: Floats, gains: Floats, own: Floats, codes: Any, sizes: Floats
) -> None:
    """Without VNNI, x86 adds two neighbouring products in 16 bits. Inputs reach 255, so that sum
    would be clipped if two neighbouring codes added up to more than 128.
    """
    for row in range(len(rows)):
        largest = length = error = np.float32(0)
        for column in range(len(own)):
            own[column] = (rows[row, column] - means[column]) * gains[column]
        for pair in range(len(own) // 2):
            left, right = own[2 * pair], own[2 * pair + 1]
            most = max(abs(left), abs(right), abs(left + right))
            largest = most if most > largest else largest
        scale = np.float32(max(largest, abs(own[-1]), 1e-20) / _MAX_CODE)
        for column in range(len(own)):
            code = np.rint(own[column] / scale)
            codes[row, column], miss = np.int32(code), own[column] - code * scale
            length, error = length + own[column] * own[column], error + miss * miss
        sizes[0, row], sizes[1, row], sizes[2, row] = scale, np.sqrt(length) + 1e-9, np.sqrt(error)


@compiled
def _encode(vectors: Floats, codes: Any, sizes: Floats) -> None:
    for row in range(len(vectors)):
        own, largest, length, error = vectors[row], np.float32(1e-30), 0.0, 0.0
        for column in range(len(own)):
            largest = abs(own[column]) if abs(own[column]) > largest else largest
        for column in range(len(own)):
            value = own[column] * (_MAX_CODE / largest)
            code = np.floor(value + 0.5)
            codes[row, column] = np.int32(code) + _ZERO
            length, error = length + value * value, error + (value - code) * (value - code)
        sizes[row, 0], sizes[row, 1] = np.sqrt(length), np.sqrt(error)
        sizes[row, 2] = largest / _MAX_CODE


@compiled
def _sift(
    products: SmallIds,
    scales: Floats,
    slacks: Floats,
    sizes: Floats,
    ratio: float,
    share_of_bound: float,
    weights: Floats,
    barred_rows: Ids,
    barred: Ids,
    passing: Mask,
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
    uppers[size:] = -np.inf
    for query in range(len(products)):
        margin = np.float32(share_of_bound * (sizes[query, 0] + sizes[query, 1] / ratio))
        own = products[query]
        for row in range(size):
            uppers[row] = np.float32(own[row]) * scales[row] + margin * slacks[row]
        for row in range(len(weights)):
            uppers[row] = (uppers[row] + sizes[query, 2]) * weights[row]
        if len(passing):
            passes = passing[query, start : start + size]
            for row in range(size):
                uppers[row] = uppers[row] if passes[row] else np.float32(-np.inf)
        left_out = paired_with(barred_rows, barred, query)
        for entity in left_out[np.searchsorted(left_out, start) :]:
            if entity >= start + size:
                break
            uppers[entity - start] = -np.inf
        for first in range(0, size, groups):
            part = slice(first, min(size, first + groups))
            _raise(lowers[query], uppers[part], slacks[part], margin + margin, weights[part])
        count = _passing(uppers, _floor(lowers[query], k), start, found[query])
        for earlier in range(query if count > most else 0):
            _pad(found[earlier, most:count])
        most = max(most, count)
        _pad(found[query, count:most])
    return most


@inlined
def _raise(
    lowers: Floats, uppers: Floats, slacks: Floats, span: np.float32, weights: Floats
) -> None:
    for group in range(len(uppers)):
        lower = uppers[group] - span * (
            slacks[group] * weights[group] if len(weights) else slacks[group]
        )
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
