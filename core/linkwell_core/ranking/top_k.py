"""A model's best entities for a batch of queries."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask, Pairs, Ranks
from linkwell_core.graph.searching import holds, paired_with
from linkwell_core.system.compiling import compiled, inlined

NO_ENTITY = -1
NOTHING: Pairs = np.empty(0, np.int64), np.empty(0, np.int64)


class TopK(NamedTuple):
    """Entities by falling score and then rising id, padded with NO_ENTITY at minus infinity."""

    entities: Ids  # [B]
    relations: Ids  # [B]
    excluded: Pairs
    vectors: Floats  # [B, D]: the queries, encoded
    ids: Ids  # [B, K]
    scores: Floats  # [B, K]


def in_order(ids: Ids, scores: Floats, k: int) -> tuple[Ids, Floats]:
    """The top [B, k] among `ids` [B, N], sorted as one number each, which is the fastest way."""
    keys = np.empty(ids.shape, np.int64)
    _pack(np.ascontiguousarray(ids), np.ascontiguousarray(scores), keys)
    keys.sort()
    best, highest = np.empty((len(ids), k), np.int64), np.empty((len(ids), k), np.float32)
    _unpack(keys, best, highest)
    return best, highest


@compiled
def _pack(ids: Ids, scores: Floats, keys: Ids) -> None:
    for row in range(len(ids)):
        for at in range(ids.shape[1]):
            bits = np.float32(0 - scores[row, at]).view(np.int32)
            keys[row, at] = _rising(bits) << 32 | ids[row, at] & 0xFFFFFFFF


@compiled
def _unpack(keys: Ids, ids: Ids, scores: Floats) -> None:
    for row in range(len(ids)):
        for at in range(min(keys.shape[1], ids.shape[1])):
            ids[row, at] = np.int32(keys[row, at])
            scores[row, at] = 0 - np.int32(_rising(keys[row, at] >> 32)).view(np.float32)
        for at in range(keys.shape[1], ids.shape[1]):
            ids[row, at], scores[row, at] = NO_ENTITY, -np.inf


@inlined
def _rising(bits: Any) -> Any:
    """The bits of a float as an integer that rises with it, and back again."""
    return bits ^ (bits >> 31 & 0x7FFFFFFF)


def best_of(scores: Floats, k: int) -> tuple[Ids, Floats]:
    """The top ids and scores [B, k], from `scores` [B, E] with exclusions at minus infinity."""
    count, size = scores.shape
    # The kth best of the maxima of some blocks is a floor that few scores pass, and finding it
    # takes a fraction of the time of a partition.
    blocks = min(size, 4 * k)
    floors = np.full(count, np.finfo(np.float32).min)
    if k <= blocks:
        maxima = scores[:, : size - size % blocks].reshape(count, -1, blocks).max(axis=1)
        floors = np.maximum(floors, np.partition(maxima, -k, axis=1)[:, -k])
    ids, best = np.full((count, k), NO_ENTITY), np.full((count, k), -np.inf, np.float32)
    for at, (row, floor) in enumerate(zip(scores, floors, strict=True)):
        passed = (row >= floor).nonzero()[0]
        passed = passed[(-row[passed]).argsort(kind="stable")[:k]]
        ids[at, : len(passed)], best[at, : len(passed)] = passed, row[passed]
    return ids, best


def rows_of(excluded: Pairs, chosen: Ids, size: int) -> Pairs:
    """The exclusions of the `chosen` rows of a batch, renumbered from 0."""
    if len(chosen) == size:
        return excluded
    positions = np.full(size, -1)
    positions[chosen] = np.arange(len(chosen))
    rows = positions[excluded[0]]
    return rows[rows >= 0], excluded[1][rows >= 0]


def in_parts(
    search: Callable[[slice, Pairs], tuple[Ids, Floats]], count: int, size: int, excluded: Pairs
) -> tuple[Ids, Floats]:
    """Runs a `search` on `size` of a batch's queries at a time, with their own exclusions."""
    if count <= size:
        return search(slice(None), excluded)
    (rows, barred), parts = excluded, []
    for start in range(0, count, size):
        own = slice(*rows.searchsorted([start, start + size]))
        parts.append(search(slice(start, start + size), (rows[own] - start, barred[own])))
    ids, scores = map(np.concatenate, zip(*parts, strict=True))
    return ids, scores


def listed(passing: Mask, excluded: Pairs, most: int) -> tuple[Ids, Mask]:
    """The entities [B, N] that pass and are not excluded, padded with NO_ENTITY; and whether a
    query has over `most` that pass, in which case it gets none.
    """
    counts = np.array([*map(np.count_nonzero, passing)])
    is_wide = counts > most
    ids = np.full((len(passing), counts[~is_wide].max(initial=0)), NO_ENTITY)
    for row in np.flatnonzero(~is_wide).tolist():
        ids[row, : counts[row]] = passing[row].nonzero()[0]
    ids[is_excluded(ids, excluded)] = NO_ENTITY
    return ids, is_wide


def is_excluded(ids: Ids, excluded: Pairs) -> Mask:
    """For each of `ids` [B, K]."""
    found = np.zeros(ids.shape, np.bool_)
    _mark(np.ascontiguousarray(ids), *excluded, found)
    return found


@compiled
def _mark(ids: Ids, rows: Ids, barred: Ids, found: Mask) -> None:
    for row in range(len(ids)):
        own = paired_with(rows, barred, row)
        for place in range(ids.shape[1]):
            found[row, place] = ids[row, place] != NO_ENTITY and holds(own, ids[row, place])


def count_rivals(scores: Floats, target: Floats) -> Ranks:
    """How many of `scores` [B, N] are above each row's `target` [B].

    Ties count half, or a constant scorer would earn a perfect MRR.
    """
    better = np.count_nonzero(scores > target[:, None], axis=1)
    rivals: Ranks = better + np.count_nonzero(scores == target[:, None], axis=1) / 2
    return rivals
