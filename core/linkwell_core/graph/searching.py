"""Reads and searches sorted arrays, for compiled code."""

from typing import Any

import numpy as np

from linkwell_core.system.compiling import inlined, viewing


@inlined
def at(array: Any, place: Any) -> Any:
    """`array[place]`, without the test for a negative place, which a hot loop cannot afford."""
    return array[np.uint64(place)]


@inlined
def last_up_to(rising: Any, start: int, size: int, value: int) -> int:
    """The place of the last of `size` values that is at most `value`, or else `start`."""
    # Most of a walk's time is spent here, and this search has no branch to mispredict.
    while size > 1:
        half = size >> 1
        start += half * (at(rising, start + half) <= value)
        size -= half
    return start


@inlined
def holds(rising: Any, value: int) -> bool:
    return len(rising) > 0 and at(rising, last_up_to(rising, 0, len(rising), value)) == value


@viewing
def paired_with(rows: Any, entities: Any, row: int) -> Any:
    """The entities of one row, among sorted pairs."""
    return entities[np.searchsorted(rows, row) : np.searchsorted(rows, row + 1)]
