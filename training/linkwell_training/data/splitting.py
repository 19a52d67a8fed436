"""The automatic split of one file of facts."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from linkwell_core.arrays import Ids
from linkwell_core.graph.mirrors import mirror_groups
from linkwell_core.graph.sorting import distinct_rows

_HELD_OUT_SHARE = 0.05
_TARGET_SHARE = 0.1  # of the one relation that alone is validated and measured
_MAX_HELD_OUT = 10_000
_LONE_SHARE = 0.25  # for each validation fact that went with its mirror, this many go without


def wanted_size(fact_count: int, share: float = _HELD_OUT_SHARE) -> int:
    """How many facts each held-out split gets, if the graph can spare them."""
    return min(_MAX_HELD_OUT, max(1, round(fact_count * share)))


def target_surplus(fact_count: int) -> float:
    """How many times more of a target relation's facts are held out than would be of another."""
    return wanted_size(fact_count, _TARGET_SHARE) / wanted_size(fact_count)


def hold_out(
    facts: Ids, seed: int, parts: int, target: int | None = None, lone: bool = True
) -> list[Ids]:
    """Split distinct `facts` [N, 3] into training facts and `parts` held-out sets.

    A fact is held out with its mirrors, and only while all their names stay in training, so a
    sparse graph gets smaller sets, or empty ones. The result depends on the facts and the seed,
    not on the facts' order.

    The first set also gets some `lone` facts, whose mirror stays in training. Users ask about those
    too, so the re-ranker and the probabilities must have met them.

    With a `target` relation, every set has more of that. Only the first has other facts too,
    for the re-ranker and the probabilities, which serve every relation.
    """
    facts = distinct_rows(facts)
    spare = _Spare(facts)
    order = np.random.default_rng(seed).permutation(len(facts))
    order = order[spare.groups[order] == order]
    held: list[list[int]] = [[] for _ in range(parts)]
    if target is None:
        spare.deal(order, held, wanted_size(len(facts)))
    else:
        is_target = facts[:, 1] == target
        has_target = np.isin(order, spare.groups[is_target])
        group_facts = np.isin(spare.groups, order[has_target]).sum()
        spare.deal(order[has_target], held, wanted_size(group_facts, _TARGET_SHARE))
        spare.deal(order[~has_target], held[:1], wanted_size(len(facts) - group_facts))
    if lone:
        spare.deal_lone(order, held)
    taken = [at for part in held for at in part]
    return [np.delete(facts, taken, axis=0), *(facts[part] for part in held)]


class _Spare:
    def __init__(self, facts: Ids) -> None:
        self.groups = mirror_groups(facts)
        self._facts = facts
        self._members = self.groups.argsort(kind="stable")
        self._firsts = np.concatenate([[0], np.bincount(self.groups).cumsum()])
        self._uses = np.bincount(facts[:, [0, 2]].ravel()), np.bincount(facts[:, 1])

    def deal(self, groups: Ids, parts: Sequence[list[int]], size: int) -> None:
        """Add about `size` facts to each of `parts`, from the first of `groups` that can go."""
        sizes = [0] * len(parts)
        for group in groups:
            members = self._members_of(group)
            if self._take(self._facts[members].tolist()):
                smallest = sizes.index(min(sizes))
                parts[smallest].extend(members)
                sizes[smallest] += len(members)
                if min(sizes) >= size:
                    return

    def deal_lone(self, groups: Ids, parts: Sequence[list[int]]) -> None:
        """Add one fact each of some mirrored `groups` to the first of `parts`."""
        is_mirrored = np.diff(self._firsts)[self.groups] > 1
        wanted = len(parts[0]) + round(_LONE_SHARE * is_mirrored[parts[0]].sum())
        is_free = is_mirrored[groups] & ~np.isin(groups, np.concatenate(parts))
        for turn, group in enumerate(groups[is_free]):
            if len(parts[0]) == wanted:
                return
            member = self._members_of(group).take(turn, mode="wrap")
            if self._take([self._facts[member].tolist()]):
                parts[0].append(int(member))

    def _members_of(self, group: int) -> Ids:
        return self._members[self._firsts[group] : self._firsts[group + 1]]

    def _take(self, facts: list[list[int]]) -> bool:
        own = Counter(use for h, r, t in facts for use in ((0, h), (0, t), (1, r)))
        if any(self._uses[kind][name] <= count for (kind, name), count in own.items()):
            return False
        for (kind, name), count in own.items():
            self._uses[kind][name] -= count
        return True
