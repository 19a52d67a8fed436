"""A model's best candidates for a batch of queries."""

from typing import NamedTuple

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask

NO_ENTITY = -1

Excluded = tuple[Ids, Ids]  # (row of a batch, entity that it may not be offered), sorted


class Shortlist(NamedTuple):
    """Candidates by falling score and then rising id, padded with NO_ENTITY at minus infinity."""

    entities: Ids  # [B]
    relations: Ids  # [B]
    excluded: Excluded
    vectors: Floats  # [B, D]
    ids: Ids  # [B, K]
    scores: Floats  # [B, K]


def best_of(scores: Floats, k: int) -> tuple[Ids, Floats]:
    """The ids and scores [B, k] of a shortlist, from `scores` [B, E] with exclusions at -inf."""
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


def rows_of(excluded: Excluded, chosen: Ids, size: int) -> Excluded:
    """The exclusions of the `chosen` rows of a batch, renumbered from 0."""
    if len(chosen) == size:
        return excluded
    positions = np.full(size, -1)
    positions[chosen] = np.arange(len(chosen))
    rows = positions[excluded[0]]
    return rows[rows >= 0], excluded[1][rows >= 0]


def is_excluded(ids: Ids, excluded: Excluded) -> Mask:
    """For each of `ids` [B, K]."""
    barred = np.append(excluded[0] << 32 | excluded[1], -2)
    keys = np.arange(len(ids))[:, None] << 32 | ids
    found: Mask = barred[barred[:-1].searchsorted(keys)] == keys
    return found
