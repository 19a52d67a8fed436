"""Facts that say the same in both directions, such as `a parent b` and `b child a`."""

import numpy as np

from linkwell_core.arrays import Ids
from linkwell_core.graph.adjacency import enumerate_runs

# Two relations mirror each other when this share of one's facts have a reverse in the other.
_MIRRORED_FROM = 0.5


def mirror_pairs(facts: Ids) -> tuple[Ids, Ids]:
    """Positions of distinct `facts` [N, 3], and of their mirrors. Each pair comes both ways.

    A reverse in the same relation is always a mirror.
    """
    heads, relations, tails = facts.T
    span = facts.max(initial=0) + 1
    keys, reverses = heads * span + tails, tails * span + heads
    order, asking = keys.argsort(), reverses.argsort()  # sorted searches stay in the cache
    keys, reverses = keys[order], reverses[asking]
    starts, ends = (keys.searchsorted(reverses, side) for side in ("left", "right"))
    runs, places = enumerate_runs((ends - starts) * (heads != tails)[asking])
    own, other = asking[runs], order[starts[runs] + places]

    _, kinds, counts = np.unique(
        relations[own] * span + relations[other], return_inverse=True, return_counts=True
    )
    sizes = np.bincount(relations)
    smaller = np.minimum(sizes[relations[own]], sizes[relations[other]])
    is_mirror = (counts[kinds] >= _MIRRORED_FROM * smaller) | (relations[own] == relations[other])
    return own[is_mirror], other[is_mirror]


def mirror_groups(facts: Ids) -> Ids:
    """For each of `facts`, the first position among it, its mirrors, and theirs."""
    own, other = mirror_pairs(facts)
    groups = np.arange(len(facts))
    while (groups[other] < groups[own]).any():
        np.minimum.at(groups, own, groups[other])
    return groups
