"""Facts indexed by query.

A head query is a tail query on the reciprocal relation, whose id is the relation's plus R.
"""

from functools import cached_property

import numpy as np

from linkwell_core.arrays import Ids, Mask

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


def merged(*parts: tuple[Ids, Ids]) -> tuple[Ids, Ids]:
    """Sorted (row, entity) pairs, from several such lists."""
    keys = np.concatenate([rows << 32 | entities for rows, entities in parts])
    keys.sort(kind="stable")  # which only has to merge sorted runs
    return keys >> 32, keys & (2**32 - 1)


class Graph:
    """The answers that a set of facts gives to each (entity, relation), in both directions."""

    def __init__(self, facts: Ids, relation_count: int) -> None:
        self.relation_count = relation_count
        links = with_reciprocals(facts, relation_count)
        keys = self._key(links[:, 0], links[:, 1])
        order = np.lexsort((links[:, 2], keys))
        self._keys: Ids = keys[order]
        self._answers: Ids = links[order, 2]
        self._links_to_self: Mask = np.zeros(2 * relation_count, np.bool_)
        self._links_to_self[links[links[:, 0] == links[:, 2], 1]] = True

    def __len__(self) -> int:
        return len(self._keys) // 2

    def queries(self) -> tuple[Ids, Ids, Ids]:
        """Entities, relations and answer counts [Q] of the queries that have an answer."""
        keys, counts = np.unique(self._keys, return_counts=True)
        entities, relations = np.divmod(keys, 2 * self.relation_count)
        return entities, relations, counts

    def answers(self, entities: Ids, relations: Ids) -> tuple[Ids, Ids]:
        """Every answer to the queries [B], as (row in the batch, entity), sorted."""
        starts, counts = self._spans(entities, relations)
        rows, places = enumerate_runs(counts)
        return rows, self._answers[starts[rows] + places]

    def sampled_answers(
        self, entities: Ids, relations: Ids, limit: int, rng: np.random.Generator
    ) -> tuple[Ids, Ids]:
        """Like `answers`, with at most `limit` for each query; each is as likely as any other."""
        starts, counts = self._spans(entities, relations)
        kept = counts.clip(max=limit)
        rows, places = enumerate_runs(kept)
        spaced = places * counts[rows] // kept[rows] + rng.integers(counts.clip(1))[rows]
        return rows, self._answers[starts[rows] + spaced % counts[rows]]

    def contains(self, facts: Ids) -> Mask:
        """Whether each of `facts` [N, 3] is in the graph."""
        span = max(self._answers.max(initial=0), facts[:, 2].max(initial=0)) + 1
        wanted = self._key(facts[:, 0], facts[:, 1]) * span + facts[:, 2]
        return np.isin(wanted, self._keys * span + self._answers)

    def bars_own_entity(self, relations: Ids) -> Mask:
        """Whether a query's own entity is ineligible: its relation links nothing to itself."""
        return ~self._links_to_self[relations]

    def excluded(self, entities: Ids, relations: Ids) -> tuple[Ids, Ids]:
        """The candidates that cannot be new answers to the queries [B], sorted like `answers`."""
        return self.with_own_entities(self.answers(entities, relations), entities, relations)

    def with_own_entities(
        self, excluded: tuple[Ids, Ids], entities: Ids, relations: Ids
    ) -> tuple[Ids, Ids]:
        """Sorted (row, entity) pairs, with each query's own entity put in where it is barred."""
        barred = np.flatnonzero(self.bars_own_entity(relations))
        return merged(excluded, (barred, entities[barred]))

    def answer_counts(self, entities: Ids, relations: Ids) -> Ids:
        return self._spans(entities, relations)[1]

    def reciprocals(self, relations: Ids) -> Ids:
        return (relations + self.relation_count) % (2 * self.relation_count)

    def degrees(self, entity_count: int) -> Ids:
        return np.bincount(self._answers, minlength=entity_count)

    def relation_sizes(self) -> Ids:
        """The facts [2R] of each relation, and of each reciprocal."""
        size = 2 * self.relation_count
        return np.bincount(self._keys % size, minlength=size)

    def relations_between(self, head: int, tail: int) -> Ids:
        relations = np.arange(self.relation_count)
        starts, counts = self._spans(np.full(len(relations), head), relations)
        spans = (
            (at, self._answers[starts[at] : starts[at] + counts[at]])
            for at in np.flatnonzero(counts)
        )
        return np.array([at for at, answers in spans if tail in answers], np.int64)

    def seen_answers(self, relation: int) -> Ids:
        """The entities that answer any query of `relation`."""
        relations, answers = self._seen
        return answers[slice(*relations.searchsorted([relation, relation + 1]))]

    @cached_property
    def _seen(self) -> tuple[Ids, Ids]:
        entities, relations, _ = self.queries()
        order = (answered := self.reciprocals(relations)).argsort(kind="stable")
        return answered[order], entities[order]

    def categories(self) -> list[str]:
        """Each relation's category, from its mean number of heads per tail and tails per head."""
        _, relations, counts = self.queries()
        size = 2 * self.relation_count
        queries = np.bincount(relations, minlength=size).clip(1)
        many_tails, many_heads = np.split(
            np.bincount(relations, counts, size) / queries >= _MANY, 2
        )
        return [CATEGORIES[kind] for kind in many_tails + 2 * many_heads]

    def _spans(self, entities: Ids, relations: Ids) -> tuple[Ids, Ids]:
        """Where each query's answers start, and how many there are."""
        keys = self._key(entities, relations)
        starts = self._keys.searchsorted(keys, "left")
        return starts, self._keys.searchsorted(keys, "right") - starts

    def _key(self, entities: Ids, relations: Ids) -> Ids:
        return entities * (2 * self.relation_count) + relations
