"""Sorts rows of ids as single numbers, which is tens of times faster than sorting them as rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from linkwell_core.arrays import Ids, Mask, SmallIds

_LARGEST = 2**63 - 1
_ROWS_BEFORE_SIFTING = 2**20


def row_keys(rows: Ids | SmallIds) -> Ids:
    """A number [N] for each of `rows` [N, C], in their order. Ids start from -1."""
    keys = np.zeros(len(rows), np.int64)
    for column in rows.T:
        span = int(column.max(initial=0)) + 2
        if not _fits(keys, span):
            keys = np.unique_inverse(keys).inverse_indices
        keys *= span
        keys += column
        keys += 1
    return keys


def distinct_rows(rows: Ids) -> Ids:
    """Sorted."""
    keys = row_keys(rows)
    order = keys.argsort()
    distinct: Ids = rows[order[run_starts(keys[order])]]
    return distinct


def without_repeats(rows: Ids) -> Ids:
    """In the order given."""
    keys = row_keys(rows)
    if run_starts(np.sort(keys)).all():  # far quicker than finding which came first
        return rows
    order = keys.argsort()
    firsts = np.minimum.reduceat(order, np.flatnonzero(run_starts(keys[order])))
    first: Ids = rows[np.sort(firsts)]
    return first


def sifted(batches: Iterable[Ids]) -> tuple[Ids, int]:
    """The rows [N, 3] without repeats, which never pile up in memory, and how many those were."""
    held: list[Any] = [np.empty((0, 3), np.int32)]  # so that narrow codes stay narrow
    count, sift_at = 0, _ROWS_BEFORE_SIFTING
    for batch in batches:
        held.append(batch)
        count += len(batch)
        if count >= sift_at:
            held = [np.concatenate(held)]
            held = [without_repeats(held[0])]
            sift_at = count + max(_ROWS_BEFORE_SIFTING, 3 * len(held[0]))
    held = [np.concatenate(held)]
    rows = without_repeats(held[0])
    return rows, count - len(rows)


def rows_in(rows: Ids, others: Ids) -> Mask:
    """Whether each of `rows` is one of `others`."""
    keys, listed = np.split(row_keys(np.concatenate([rows, others])), [len(rows)])
    listed = np.append(np.sort(listed), -1)
    found: Mask = listed[listed[:-1].searchsorted(keys)] == keys
    return found


def sorted_pairs(keys: Ids, values: Ids) -> tuple[Ids, Ids]:
    """By key and then by value. Overwrites `keys`."""
    span, distinct = int(values.max(initial=0)) + 1, None
    if not _fits(keys, span):
        distinct, keys = np.unique_inverse(keys)
    keys *= span
    keys += values
    keys.sort()
    values = keys % span
    keys //= span
    return keys if distinct is None else distinct[keys], values


def run_starts(keys: Ids) -> Mask:
    """Where sorted `keys` have a new value."""
    starts = np.ones(len(keys), np.bool_)
    starts[1:] = keys[1:] != keys[:-1]
    return starts


def _fits(keys: Ids, span: int) -> bool:
    return (int(keys.max(initial=0)) + 1) * span <= _LARGEST
