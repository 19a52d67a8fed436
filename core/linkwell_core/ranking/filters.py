"""Each query's filter is the sorted entities that it allows, or None if it allows all."""

from collections.abc import Sequence

import numpy as np

from linkwell_core.arrays import Ids, Mask
from linkwell_core.graph.searching import holds
from linkwell_core.system.compiling import compiled


def are_allowed(ids: Ids, filters: Sequence[Ids | None]) -> Mask:
    """For each of `ids` [B, K]."""
    found, ids = np.ones(ids.shape, np.bool_), np.ascontiguousarray(ids)
    for row, allowed in enumerate(filters):
        if allowed is not None:
            _look_up(allowed, ids[row], found[row])
    return found


def masks_of(filters: Sequence[Ids | None], entity_count: int) -> Mask:
    """[B, E]."""
    masks = np.zeros((len(filters), entity_count), np.bool_)
    for mask, allowed in zip(masks, filters, strict=True):
        mask[slice(None) if allowed is None else allowed] = True
    return masks


@compiled
def _look_up(allowed: Ids, ids: Ids, found: Mask) -> None:
    for place in range(len(ids)):
        found[place] = holds(allowed, ids[place])
