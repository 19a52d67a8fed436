"""Facts indexed by query.

A head query is a tail query on the reciprocal relation, whose id is the relation's plus R.
"""

from functools import cached_property

import numpy as np

from linkwell_core.arrays import Ids, Mask, Pairs, SmallIds
from linkwell_core.graph.links import Links
from linkwell_core.graph.sorting import run_starts, sorted_pairs

CATEGORIES = ("1-1", "1-n", "n-1", "m-n")
# Bordes et al. (2013): a side is "many" from 1.5 entities per query on average.
_MANY = 1.5


def with_reciprocals(facts: Ids, relation_count: int) -> Ids:
    """`facts` [N, 3] followed by their reverses: [2N, 3] of (entity, relation, answer)."""
    return np.concatenate([facts, facts[:, ::-1] + np.array([0, relation_count, 0])])


def enumerate_runs(counts: Ids) -> tuple[Ids, Ids]:
    """For runs of these lengths laid end to end, each item's run and its place in it."""
    runs = np.arange(len(counts)).repeat(counts)
    return runs, np.arange(len(runs)) - (counts.cumsum() - counts)[runs]


def merged(*parts: Pairs) -> Pairs:
    """The distinct pairs of all the `parts`."""
    if len(parts) == 1:
        return parts[0]
    keys = np.concatenate([rows << 32 | entities for rows, entities in parts])
    keys.sort(kind="stable")  # which only has to merge sorted runs
    keys = keys[run_starts(keys)]
    return keys >> 32, keys & (2**32 - 1)


class Graph:
    """The answers that a set of facts gives to each (entity, relation), in both directions.

    A query with answers is a group. `keys` [Q] names the groups, in rising order, and `firsts`
    [Q + 1] says where each one's part of `all_answers` begins.
    """

    def __init__(self, facts: Ids, relation_count: int) -> None:
        self.relation_count = relation_count
        heads, relations, tails = facts.T
        keys, answers = sorted_pairs(
            np.append(self._key(heads, relations), self._key(tails, relations + relation_count)),
            np.concatenate([tails, heads], dtype=np.int32),
        )
        self.all_answers = answers.astype(np.int32)
        del answers
        self.firsts: Ids = np.flatnonzero(np.append(run_starts(keys), True))
        self.keys = keys[self.firsts[:-1]]
        links_to_self = np.zeros(relation_count, np.bool_)
        links_to_self[relations[heads == tails]] = True
        self.links_to_self: Mask = np.tile(links_to_self, 2)  # for each relation and reciprocal

    def __len__(self) -> int:
        return len(self.all_answers) // 2

    def facts(self) -> Ids:
        """Sorted."""
        entities, relations, counts = self.queries()
        is_forward = relations < self.relation_count
        queries = (
            column[is_forward].repeat(counts[is_forward]) for column in (entities, relations)
        )
        return np.column_stack([*queries, self.all_answers[is_forward.repeat(counts)]])

    def queries(self) -> tuple[Ids, Ids, Ids]:
        """Entities, relations and answer counts [Q] of the queries that have an answer."""
        entities, relations = np.divmod(self.keys, 2 * self.relation_count)
        return entities, relations, np.diff(self.firsts)

    @cached_property
    def links(self) -> Links:
        """To look answers up in. It shares the largest arrays, and says all that `keys` do."""
        return Links.of_groups(
            vars(self).pop("keys"), self.firsts, self.all_answers, self.relation_count
        )

    @cached_property
    def keys(self) -> Ids:
        """Made again if they are wanted beside the `links`, which a server seldom does."""
        return self._key(self.links.base.owners(), self.links.base.group_relations)

    def contains(self, facts: Ids) -> Mask:
        return self.links.contains(facts)

    def reciprocals(self, relations: Ids) -> Ids:
        return (relations + self.relation_count) % (2 * self.relation_count)

    def degrees(self, entity_count: int) -> Ids:
        return np.bincount(self.all_answers, minlength=entity_count)

    def relation_sizes(self) -> Ids:
        """The facts [2R] of each relation, and of each reciprocal."""
        relations, size = self.links.base.group_relations, 2 * self.relation_count
        return np.bincount(relations, np.diff(self.firsts), size).astype(np.int64)

    def categories(self) -> list[str]:
        """Each relation's category, from its mean number of heads per tail and tails per head."""
        _, relations, counts = self.queries()
        size = 2 * self.relation_count
        queries = np.bincount(relations, minlength=size).clip(1)
        many_tails, many_heads = np.split(
            np.bincount(relations, counts, size) / queries >= _MANY, 2
        )
        return [CATEGORIES[kind] for kind in many_tails + 2 * many_heads]

    def _key(self, entities: Ids, relations: Ids | SmallIds) -> Ids:
        return entities * (2 * self.relation_count) + relations
