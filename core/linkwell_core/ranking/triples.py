"""Rates whole facts. A fact answers two queries, and its one probability comes from both."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.ranking.network import LEAST_PROBABILITY
from linkwell_core.ranking.ordering import Ordering
from linkwell_core.ranking.ranker import Ranker
from linkwell_core.ranking.rankings import TripleScore
from linkwell_core.ranking.top_k import NO_ENTITY

_MAX_COUNTED = 100  # past this many ranks in one query, sorting is faster
# The re-ranker has not looked at an answer that was no candidate, so that query has less say.
_SAY_OF_A_GUESS = 0.25
# A new entity lacks far more facts than a learnt one's query allows for. Its own query knows that.
_SAY_OF_THE_OLD = 0.01


class Batch(NamedTuple):
    """Some distinct queries [B], and the answers [N] that are wanted of them."""

    entities: Ids
    relations: Ids
    places: Ids  # [N]: among all the links
    rows: Ids  # [N]: each answer's query
    answers: Ids


class Opinions(NamedTuple):
    """What one of their two queries says of some facts [N]."""

    probabilities: Floats
    says: Floats

    @classmethod
    def empty(cls, count: int) -> Self:
        return cls(*np.empty((2, count), np.float32))

    def fill(self, knowledge: Knowledge, ordering: Ordering, batch: Batch, scores: Floats) -> None:
        """From the `scores` [N, 1] that the `ordering` gives the batch's answers."""
        self.probabilities[batch.places] = ordering.probabilities(scores, batch.rows)[:, 0]
        self.says[batch.places] = says_of(knowledge, ordering, batch.rows, batch.answers)

    def joined(self, other: "Opinions") -> Floats:
        """The facts' probabilities: a mean of the log odds."""
        total = sum(own.says * logits_of(own.probabilities) for own in (self, other))
        return np.asarray(1 / (1 + np.exp(-total / (self.says + other.says))), np.float32)


def logits_of(probabilities: Floats) -> Floats:
    logits: Floats = np.log(probabilities) - np.log1p(-probabilities)
    return logits


def says_of(knowledge: Knowledge, ordering: Ordering, rows: Ids, answers: Ids) -> Floats:
    is_guess = ordering.is_reranked & (ordering.places_of(rows, answers[:, None])[:, 0] < 0)
    says = np.where(is_guess, np.float32(_SAY_OF_A_GUESS), np.float32(1))
    says[knowledge.is_new[answers] & ~knowledge.is_new[ordering.top.entities[rows]]] *= (
        _SAY_OF_THE_OLD
    )
    return says


def in_batches(ranker: Ranker, links: Ids, depth: int = 0) -> Iterator[tuple[Ranker, Batch]]:
    """`links` [N, 3] of (entity, relation, answer), each query once, with the ranker to ask."""
    for own, places in ranker.by_kind(links[:, 0]):
        for batch in _distinct(own.knowledge, links[places], max(depth, own.depth)):
            yield own, batch._replace(places=places[batch.places])


def _distinct(knowledge: Knowledge, links: Ids, depth: int) -> Iterator[Batch]:
    size = knowledge.entity_count
    keys, owners = np.unique_inverse(links[:, 1] * size + links[:, 0])
    (relations, entities), order = np.divmod(keys, size), owners.argsort(kind="stable")
    owners = owners[order]
    for batch in knowledge.batches(entities, relations, depth):
        start, end, _ = batch.indices(len(keys))
        own = slice(*owners.searchsorted([start, end]))
        places = order[own]
        yield Batch(
            entities[batch], relations[batch], places, owners[own] - start, links[places, 2]
        )


def answered(ranker: Ranker, links: Ids) -> Iterator[tuple[Batch, Ordering, Floats]]:
    """Each batch of `links`, with its order and its answers' scores [N, 1] there."""
    for own, batch in in_batches(ranker, links):
        ordering, ids = own.ask(batch.entities, batch.relations), batch.answers[:, None]
        plain = own.scorer.score(ordering.top.vectors[batch.rows], ids)
        yield batch, ordering, ordering.scores_of(batch.rows, ids, plain)


def opinions_of(ranker: Ranker, links: Ids) -> Opinions:
    opinions = Opinions.empty(len(links))
    for batch, ordering, scores in answered(ranker, links):
        opinions.fill(ranker.knowledge, ordering, batch, scores)
    return opinions


def fact_probabilities(ranker: Ranker, facts: Ids, of_tails: Opinions | None = None) -> Floats:
    """Of `facts` [N, 3]. NaN for a known one, and for all if there is no calibrator."""
    knowledge, probabilities = ranker.knowledge, np.full(len(facts), np.nan, np.float32)
    if ranker.calibrator is None:
        return probabilities
    is_barred = knowledge.bars(facts)
    is_open: Mask = ~(is_barred | knowledge.contains(facts))
    if of_tails is None:
        of_tails = opinions_of(ranker, facts[is_open])
    else:
        of_tails = Opinions(*(own[is_open] for own in of_tails))
    probabilities[is_open] = of_tails.joined(
        opinions_of(ranker, knowledge.reversed(facts[is_open]))
    )
    probabilities[is_barred] = LEAST_PROBABILITY
    return probabilities


def score_facts(ranker: Ranker, facts: Ids) -> list[TripleScore]:
    """Scores and ranks are those of each tail in a prediction that includes the known facts."""
    knowledge, of_tails = ranker.knowledge, Opinions.empty(len(facts))
    values, ranks = np.empty(len(facts), np.float32), np.empty(len(facts), np.int64)
    for own_ranker, batch in in_batches(ranker, facts, knowledge.entity_count):
        ordering = own_ranker.ask(batch.entities, batch.relations)
        values[batch.places], ranks[batch.places] = _standings(own_ranker, ordering, batch)
        of_tails.fill(knowledge, ordering, batch, values[batch.places, None])
    columns = values, fact_probabilities(ranker, facts, of_tails), ranks
    marks = knowledge.bars(facts), knowledge.contains(facts)
    return [
        TripleScore(score, None if np.isnan(chance) else chance, None if is_barred else rank, known)
        for score, chance, rank, is_barred, known in zip(
            *(column.tolist() for column in (*columns, *marks)), strict=True
        )
    ]


def _standings(ranker: Ranker, ordering: Ordering, batch: Batch) -> tuple[Floats, Ids]:
    """The scores and ranks of the batch's answers. Every entity is scored only if one of them is
    neither known nor among its query's best.
    """
    knowledge, top, count = ranker.knowledge, ordering.top, len(batch.answers)
    values, ranks = np.empty(count, np.float32), np.empty(count, np.int64)
    firsts, everyones = batch.rows.searchsorted(np.arange(len(top.ids) + 1)), None
    is_settled = ordering.is_settled(ordering.scores) & (ordering.ids != NO_ENTITY)
    for row, (start, end) in enumerate(pairwise(firsts)):
        query, tails = (top.entities[row, None], top.relations[row, None]), batch.answers[start:end]
        known, is_best = knowledge.answers(*query)[1], is_settled[row]
        best, scores = ordering.ids[row, is_best], ordering.scores[row, is_best]
        of_known = ordering.known_scores(
            ranker.scorer.score(top.vectors[row, None], known[None])[0]
        )
        floor = scores.min(initial=np.inf)
        ids, scores = np.append(known, best), np.append(of_known, scores)
        if np.isin(tails, ids[scores > floor]).all():
            order = ids.argsort()
            scores, tails = scores[order], ids[order].searchsorted(tails)
            values[start:end] = scores[tails]
        else:
            if everyones is None:
                plain = ranker.scorer.scan(top.vectors, ranker.depth, top.excluded)[2]
                everyones = ordering.all_scores(plain)
            scores = everyones[row]
            scores[known] = of_known
            values[start:end] = scores[tails]
            scores[knowledge.barred(*query)[1]] = -np.inf
        ranks[start:end] = _places(scores, tails) + 1
    return values, ranks


def _places(scores: Floats, ids: Ids) -> Ids:
    """How many entities come before each of `ids`, by falling score and then rising id."""
    if len(ids) > _MAX_COUNTED:
        return np.argsort(np.argsort(-scores, kind="stable"))[ids]
    ahead = (
        np.count_nonzero(scores > scores[at]) + (scores[:at] == scores[at]).sum() for at in ids
    )
    return np.fromiter(ahead, np.int64)
