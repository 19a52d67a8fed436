"""Facts that say the same in both directions, such as `a parent b` and `b child a`."""

from typing import NamedTuple, Self

import numpy as np

from linkwell_core.arrays import Ids, Mask
from linkwell_core.graph.adjacency import Graph, enumerate_runs

# Two relations mirror each other when this share of one's facts have a reverse in the other.
_MIRRORED_FROM = 0.5


class Mirrors(NamedTuple):
    """The relations in which a fact usually has a reverse, sorted, and the relation of that."""

    relations: Ids
    reverses: Ids

    @classmethod
    def found_in(cls, facts: Ids) -> Self:
        own, other = _reverses(facts)
        kinds, counts = np.unique(facts[np.stack([own, other]), 1], axis=1, return_counts=True)
        return cls(*kinds[:, counts >= _MIRRORED_FROM * np.bincount(facts[:, 1])[kinds[0]]])

    def of(self, facts: Ids) -> tuple[Ids, Ids]:
        """Positions in `facts` [N, 3], and a mirror [M, 3] that each would usually have."""
        starts, ends = (self.relations.searchsorted(facts[:, 1], s) for s in ("left", "right"))
        owners, places = enumerate_runs(ends - starts)
        mirrors = facts[owners, ::-1]
        mirrors[:, 1] = self.reverses[starts[owners] + places]
        return owners, mirrors

    def known(self, facts: Ids, graph: Graph) -> Mask:
        """Whether `graph` has a mirror of each of `facts`."""
        owners, mirrors = self.of(facts)
        return np.isin(np.arange(len(facts)), owners[graph.contains(mirrors)])


def mirror_pairs(facts: Ids) -> tuple[Ids, Ids]:
    """Positions of distinct `facts` [N, 3], and of their mirrors. Each pair comes both ways.

    A reverse in the same relation is always a mirror.
    """
    (own, other), relations = _reverses(facts), facts[:, 1]
    sizes = np.bincount(relations)
    _, kinds, counts = np.unique(
        relations[own] * len(sizes) + relations[other], return_inverse=True, return_counts=True
    )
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


def _reverses(facts: Ids) -> tuple[Ids, Ids]:
    """Positions of facts, and of those that join the same entities the other way."""
    heads, _, tails = facts.T
    span = facts.max(initial=0) + 1
    keys, reverses = heads * span + tails, tails * span + heads
    order, asking = keys.argsort(), reverses.argsort()  # sorted searches stay in the cache
    keys, reverses = keys[order], reverses[asking]
    starts, ends = (keys.searchsorted(reverses, side) for side in ("left", "right"))
    runs, places = enumerate_runs((ends - starts) * (heads != tails)[asking])
    return asking[runs], order[starts[runs] + places]
