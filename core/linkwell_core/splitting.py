"""The automatic split of one file of facts."""

import numpy as np

from linkwell_core.arrays import Ids

_HELD_OUT_SHARE = 0.05
_MAX_HELD_OUT = 10_000


def wanted_size(fact_count: int) -> int:
    """How many facts each held-out split gets, if the graph can spare them."""
    return min(_MAX_HELD_OUT, max(1, round(fact_count * _HELD_OUT_SHARE)))


def hold_out(facts: Ids, seed: int, parts: int) -> list[Ids]:
    """Split distinct `facts` [N, 3] into training facts and `parts` held-out sets.

    A fact is held out only while all its names stay in training, so a sparse graph gets smaller
    sets, or empty ones. The result depends on the facts and the seed, not on the facts' order.
    """
    facts = np.unique(facts, axis=0)
    entity_uses = np.bincount(facts[:, [0, 2]].ravel())
    relation_uses = np.bincount(facts[:, 1])
    wanted = parts * wanted_size(len(facts))
    held: list[int] = []
    for at in np.random.default_rng(seed).permutation(len(facts)):
        head, relation, tail = facts[at]
        own_uses = 2 if head == tail else 1
        if min(entity_uses[head], entity_uses[tail]) > own_uses and relation_uses[relation] > 1:
            entity_uses[head] -= 1
            entity_uses[tail] -= 1
            relation_uses[relation] -= 1
            held.append(at)
            if len(held) == wanted:
                break
    return [np.delete(facts, held, axis=0), *(facts[held[part::parts]] for part in range(parts))]
