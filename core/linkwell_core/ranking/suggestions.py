"""The likeliest missing facts of a whole graph.

One side of each relation is asked about, for every entity that may lack an answer. The best that
come back are then put to their other query, which gives each fact its one probability.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask
from linkwell_core.graph.adjacency import enumerate_runs
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.graph.mirrors import Mirrors
from linkwell_core.graph.sorting import row_keys
from linkwell_core.graph.vocabulary import UNKNOWN
from linkwell_core.ranking.ranker import Ranker
from linkwell_core.ranking.top_k import NO_ENTITY
from linkwell_core.ranking.triples import Opinions, opinions_of, says_of

LEVELS = (0.9, 0.7, 0.5, 0.3, 0.1)  # of probability, by which suggestions are counted
# An entity is asked for a relation that this share of those with one of its traits have.
USUAL_SHARE = 0.2
_LEAST_GROWTH = 0.01  # below it, a query has all the answers that such queries ever have
# A fact may get this many times the probability that its first query gave, from its second.
_SECOND_OPINION = 3
# A query's list grows for as long as it is full of likely answers.
_FIRST_DEPTH, _DEEPER, _MAX_DEPTH = 32, 4, 2**13


class Proposals(NamedTuple):
    links: Ids  # [N, 3] of (entity, relation, answer), as they were asked for
    probabilities: Floats  # by that query alone, until they are `confirmed`
    says: Floats

    @classmethod
    def joined(cls, parts: Iterable["Proposals"]) -> Self:
        none = np.empty((0, 3), np.int64), *np.empty((2, 0), np.float32)
        return cls(*map(np.concatenate, zip(none, *parts, strict=True)))

    def select(self, chosen: Ids | Mask | slice) -> Self:
        return type(self)(self.links[chosen], self.probabilities[chosen], self.says[chosen])

    def best(self, count: int) -> Self:
        """The `count` likeliest, and any others that may come to the lowest of the LEVELS."""
        floor = np.float32(LEVELS[-1] / _SECOND_OPINION)
        least = np.sort(self.probabilities)[-count:][:1].min(initial=floor)
        return self.select(self.probabilities >= least)

    def best_first(self) -> Self:
        return self.select(np.lexsort((row_keys(self.links), -self.probabilities)))


def open_queries(knowledge: Knowledge, relations: Sequence[int] | None = None) -> Ids:
    """[Q, 2], by entity. Each relation is asked from the side where it has more entities, since
    their lists are the shorter.
    """
    habits, count = knowledge.base.habits, knowledge.relation_count
    holders, keys = knowledge.base.holders, []
    for relation in range(count) if relations is None else relations:
        side = relation if holders[relation] >= holders[relation + count] else relation + count
        entities = knowledge.usual_holders(side, USUAL_SHARE)
        sides = np.full(len(entities), side)
        counts = knowledge.answer_counts(entities, sides)
        is_open = (counts == 0) | (habits.growth(sides, counts) >= _LEAST_GROWTH)
        keys.append(entities[is_open] * 2 * count + side)
    return np.column_stack(np.divmod(np.sort(np.concatenate(keys)), 2 * count))


def propose(ranker: Ranker, queries: Ids, least: float) -> Proposals:
    """The answers to `queries` [Q, 2] that may come to a probability of `least`."""
    kinds = ranker.by_kind(queries[:, 0])
    return Proposals.joined(_propose(own, queries[places], least) for own, places in kinds)


def _propose(ranker: Ranker, queries: Ids, least: float) -> Proposals:
    parts, floor = [], least / _SECOND_OPINION
    for batch in ranker.knowledge.batches(queries[:, 0], queries[:, 1], ranker.depth):
        own, depth = queries[batch], _FIRST_DEPTH
        while len(own):
            ordering = ranker.ask(own[:, 0].copy(), own[:, 1].copy(), depth)
            ids, scores = ranker.best(ordering, depth)
            probabilities = ordering.probabilities(scores)
            is_kept = (probabilities >= floor) & (ids != NO_ENTITY)
            goes_on = is_kept[:, -1] & (probabilities[:, -1] >= LEVELS[-1]) & (depth < _MAX_DEPTH)
            is_kept[goes_on] = False
            rows, answers = is_kept.nonzero()[0], ids[is_kept]
            links = np.column_stack([own[rows], answers])
            says = says_of(ranker.knowledge, ordering, rows, answers)
            parts.append(Proposals(links, probabilities[is_kept], says))
            own, depth = own[goes_on], depth * _DEEPER
    return Proposals.joined(parts)


def confirmed(ranker: Ranker, proposals: Proposals) -> Proposals:
    others = opinions_of(ranker, ranker.knowledge.reversed(proposals.links))
    return proposals._replace(probabilities=Opinions(*proposals[1:]).joined(others))


def once_each(facts: Ids, mirrors: Mirrors) -> Mask:
    """False for each of `facts` [N, 3] whose mirror comes before it."""
    owners, reverses = mirrors.of(facts)
    keys, wanted = np.split(row_keys(np.concatenate([facts, reverses])), [len(facts)])
    order = keys.argsort()
    starts, ends = (keys[order].searchsorted(wanted, side) for side in ("left", "right"))
    runs, _ = enumerate_runs(ends - starts)
    is_first = np.ones(len(facts), np.bool_)
    is_first[owners[runs][order[starts[runs]] < owners[runs]]] = False
    return is_first


def missing_mirrors(facts: Ids, mirrors: Mirrors, knowledge: Knowledge) -> Ids:
    """For each of `facts`, the relation of a usual reverse that is not known; or else UNKNOWN."""
    (owners, reverses), relations = mirrors.of(facts), np.full(len(facts), UNKNOWN)
    is_missing = ~knowledge.contains(reverses)
    relations[owners[is_missing]] = reverses[is_missing, 1]
    return relations
