"""Filtered evaluation of a ranker on held-out facts, by side, relation and category."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from linkwell_core.arrays import Ids, Pairs, Ranks
from linkwell_core.evaluation.baseline import MostFrequent
from linkwell_core.evaluation.metrics import (
    Bin,
    Metrics,
    calibration_bins,
    calibration_error,
    check_finite,
    filtered_rank,
)
from linkwell_core.evaluation.neighbours import neighbour_ranks
from linkwell_core.evaluation.results import Comparison, Details, Evaluation
from linkwell_core.graph.adjacency import CATEGORIES, Graph, merged, with_reciprocals
from linkwell_core.graph.uniting import united
from linkwell_core.graph.vocabulary import UNKNOWN
from linkwell_core.ranking.network import RERANKER
from linkwell_core.ranking.ranker import Ranker
from linkwell_core.ranking.suggestions import LEVELS, confirmed, open_queries, propose

_SCORES_PER_VALUE = 16  # a batch may hold this many plain scores for each value of its room
# The suggestions that are measured come from a sample of this many queries.
_QUERIES_PER_FACT, _MIN_QUERIES = 1, 4000
_UNKNOWN_RELATION = "(not in training)"
DEGREES = {"none": 0, "1 or 2": 1, "3 to 9": 3, "10 to 29": 10, "30 to 99": 30, "100 or more": 100}


class Questions(NamedTuple):
    """A batch of queries, each with the one answer that it is asked for."""

    places: Ids  # [B]: among all the queries
    entities: Ids
    relations: Ids
    answers: Ids
    other_answers: Pairs  # which are true as well, and so no rivals
    excluded: Pairs  # those, and what is barred


class Evaluator:
    def __init__(self, ranker: Ranker, held_out: Ids, target: int | None = None) -> None:
        """`held_out` [N, 3] are distinct true facts, which the ranker need not know.

        Suggestions are measured for the `target` relation, or else for all.
        """
        self.ranker, self._knowledge = ranker, ranker.knowledge
        self._relations = None if target is None else [target]
        self._held_out = Graph(held_out, self._knowledge.relation_count).links

    def questions(self, queries: Ids) -> Iterator[Questions]:
        """Those of `queries` [N, 3] that have no unknown name, in batches that can be scanned."""
        places = np.flatnonzero((queries != UNKNOWN).all(axis=1))
        for batch in self._batches(queries[places]):
            entities, relations, answers = queries[places[batch]].T.copy()
            held_out = united([self._held_out], entities, relations)
            rows, true = merged(self._knowledge.answers(entities, relations), held_out)
            is_other = true != answers[rows]
            others = rows[is_other], true[is_other]
            excluded = merged(others, self._knowledge.barred(entities, relations))
            yield Questions(places[batch], entities, relations, answers, others, excluded)

    def queries_of(self, facts: Ids) -> Ids:
        """[2N, 3]: a tail query for each of `facts`, and then a head query."""
        queries = with_reciprocals(facts, self._knowledge.relation_count)
        queries[np.tile(facts[:, 1] == UNKNOWN, 2), 1] = UNKNOWN
        return queries

    def model_ranks(self, facts: Ids) -> Ranks:
        """[2N], in the model's own order of what may be offered. This is the quick one."""
        scorer, ranks = self.ranker.scorer, np.full(2 * len(facts), np.inf)
        for asked in self.questions(self.queries_of(facts)):
            scores = check_finite(scorer.score_all(scorer.encode(asked.entities, asked.relations)))
            ranks[asked.places] = filtered_rank(scores, asked.answers, asked.excluded)
        return ranks

    def evaluate(
        self, split: str, facts: Ids, on_progress: Callable[[float], None] = lambda _: None
    ) -> Evaluation:
        ranker, learnt = self.ranker, self._knowledge.graph
        queries, ranks = self.queries_of(facts), np.empty((5, 2 * len(facts)))
        for own, places in ranker.by_kind(queries[:, 0].clip(0)):
            ranks[:, places] = self.ranks_by(own, queries[places], learnt, on_progress)
        embeddings_only, plain, served, baseline, neighbours = ranks
        bins = self._calibrations(_QUERIES_PER_FACT * len(facts))
        errors = [*map(calibration_error, bins)]
        bands = degree_bands(learnt.links.degrees(facts[:, [0, 2]].T.ravel()))
        relations, sides = np.tile(facts[:, 1], 2), np.arange(2).repeat(len(facts))
        # UNKNOWN is -1, so it picks the last label.
        names = [*self._knowledge.vocabulary.relations.names, _UNKNOWN_RELATION]
        kinds = np.array([*map(CATEGORIES.index, learnt.categories()), UNKNOWN])[relations]
        return Evaluation(
            split=split,
            facts=len(facts),
            facts_with_unknown_names=int((facts == UNKNOWN).any(axis=1).sum()),
            overall=Metrics.of(embeddings_only),
            as_served=Metrics.of(served),
            by_side=_grouped(embeddings_only, sides, ("tail", "head")),
            by_category=_grouped(embeddings_only, kinds, (*CATEGORIES, _UNKNOWN_RELATION)),
            by_relation=_grouped(embeddings_only, relations, names),
            calibration_error=errors[-1] if errors else None,
            without_reranking=Metrics.of(plain) if ranker.reranks else None,
            calibration_error_without_reranking=errors[0] if len(errors) > 1 else None,
            details=Details(
                Metrics.of(baseline),
                compared(ranks[2:], relations, names),
                compared(ranks[2:], bands, [*DEGREES]),
                bins[-1] if bins else [],
                Metrics.of(neighbours),
                {
                    side: compared(ranks[2:, sides == at], relations[sides == at], names)
                    for at, side in enumerate(("tail", "head"))
                },
            ),
        )

    def _batches(self, queries: Ids) -> Iterator[slice]:
        depth = self._knowledge.entity_count // _SCORES_PER_VALUE
        return self._knowledge.batches(queries[:, 0], queries[:, 1], depth)

    def ranks_by(
        self, ranker: Ranker, queries: Ids, learnt: Graph, on_progress: Callable[[float], None]
    ) -> Ranks:
        """[5, N]: among all entities, among the eligible, re-ranked, and by the two baselines."""
        frequent = MostFrequent(learnt, self._knowledge.entity_count)
        ranks = np.full((5, len(queries)), np.inf)
        for places, entities, relations, answers, others, excluded in self.questions(queries):
            on_progress(places[0] / len(queries))
            top, scores = ranker.scan(entities, relations, excluded)
            ranks[0, places] = filtered_rank(check_finite(scores), answers, others)
            ranks[1:3, places] = filtered_rank(scores, answers, excluded)
            if ranker.reranks:
                served = ranker.reorder(top)[0].all_scores(scores)
                ranks[2, places] = filtered_rank(served, answers, excluded)
            ranks[3, places] = usual = frequent.ranks(relations, answers, excluded)
            asked = entities, relations, answers
            ranks[4, places] = neighbour_ranks(ranker.knowledge.links, asked, excluded, usual)
        ranks[2:, np.isinf(ranks[1])] = np.inf  # an answer that is never offered
        return ranks

    def _calibrations(self, count: int) -> list[list[Bin]]:
        """Of suggestions without re-ranking, and then with it, against all the held-out facts.

        The queries are those that `suggest` asks, whether or not they have a held-out answer.
        """
        ranker, least, found = self.ranker, LEVELS[-1], list[list[Bin]]()
        if not ranker.calibrator:
            return found
        queries = open_queries(self._knowledge, self._relations)
        if (is_new := self._knowledge.is_new).any():  # then those are what is being measured
            queries = queries[is_new[queries[:, 0]]]
        chosen = np.random.default_rng(0).permutation(len(queries))[: max(count, _MIN_QUERIES)]
        for own in [ranker.without(RERANKER), ranker] if ranker.reranks else [ranker]:
            suggested = confirmed(own, propose(own, queries[np.sort(chosen)], least))
            links, probabilities, _ = suggested.select(suggested.probabilities >= least)
            found.append(calibration_bins(probabilities, self._held_out.contains(links)))
        return found


def degree_bands(degrees: Ids) -> Ids:
    return np.digitize(degrees, [*DEGREES.values()]) - 1


def compared(ranks: Ranks, groups: Ids, labels: Sequence[str]) -> dict[str, Comparison]:
    """From the `ranks` [3, N] of linkwell's answers and of the two baselines."""
    columns = [_grouped(own, groups, labels) for own in ranks]
    return {label: Comparison(*(own[label] for own in columns)) for label in columns[0]}


def _grouped(ranks: Ranks, groups: Ids, labels: Sequence[str]) -> dict[str, Metrics]:
    return {labels[group]: Metrics.of(ranks[groups == group]) for group in np.unique(groups)}
