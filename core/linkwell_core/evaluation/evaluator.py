"""Filtered evaluation of anything that scores queries, by side, relation and category."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, Ranks
from linkwell_core.evaluation.baseline import MostFrequent
from linkwell_core.evaluation.metrics import (
    Bin,
    Metrics,
    calibration_bins,
    calibration_error,
    filtered_rank,
)
from linkwell_core.graph.adjacency import CATEGORIES, Graph, merged, with_reciprocals
from linkwell_core.graph.sorting import run_starts
from linkwell_core.graph.vocabulary import UNKNOWN, Vocabulary, fully_known
from linkwell_core.ranking.top_k import Excluded, Shortlist
from linkwell_core.reranking.inputs import POOL_DEPTH
from linkwell_core.reranking.pools import Judge, count_rivals

# Entities [B] and relations [B] to a new array of scores [B, E].
Scorer = Callable[[Ids, Ids], Floats]

_SCORES_PER_EXCLUSION = 16  # by their memory
_UNKNOWN_RELATION = "(not in training)"
_DEGREES = {"none": 0, "1 or 2": 1, "3 to 9": 3, "10 to 29": 10, "30 to 99": 30, "100 or more": 100}


@dataclass(frozen=True)
class Comparison:
    served: Metrics
    baseline: Metrics


@dataclass(frozen=True)
class Details:
    """As served, beside giving each relation's most frequent answers."""

    baseline: Metrics
    by_relation: dict[str, Comparison]
    by_degree: dict[str, Comparison]  # the training facts of the entity that a query gives
    calibration: list[Bin]

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        by_relation, by_degree = (
            {
                key: Comparison(Metrics(**row["served"]), Metrics(**row["baseline"]))
                for key, row in stored[name].items()
            }
            for name in ("by_relation", "by_degree")
        )
        bins = [Bin(**values) for values in stored["calibration"]]
        return cls(Metrics(**stored["baseline"]), by_relation, by_degree, bins)


@dataclass(frozen=True)
class Evaluation:
    """Metrics over the head and tail queries of a split.

    `as_served` never offers an ineligible entity, and counts such an answer as a miss. `overall`
    and the tables are for the model alone, which ranks every entity, as papers do.
    """

    split: str
    facts: int
    facts_with_unknown_names: int
    overall: Metrics
    as_served: Metrics
    by_side: dict[str, Metrics]
    by_category: dict[str, Metrics]
    by_relation: dict[str, Metrics]
    # The rest are None on the facts that the re-ranker and the probabilities were fitted on.
    calibration_error: float | None = None  # of the top answer, as served
    # These two are set where `as_served` is re-ranked.
    without_reranking: Metrics | None = None
    calibration_error_without_reranking: float | None = None
    details: Details | None = None  # not in a run of format 1 or 2

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        values = dict(stored)
        for name in ("overall", "as_served", "without_reranking"):
            values[name] = Metrics(**stored[name]) if stored.get(name) else None
        for name in ("by_side", "by_category", "by_relation"):
            values[name] = {key: Metrics(**metrics) for key, metrics in stored[name].items()}
        values["details"] = stored.get("details") and Details.from_dict(stored["details"])
        return cls(**values)


@dataclass(frozen=True)
class Serving:
    """How queries are answered, beyond the model's scores."""

    known: Graph
    shortlist: Callable[[Ids, Ids, Excluded, int], Shortlist]  # to a depth
    judges: Sequence[Judge]  # the last serves by default
    # Turns the model's scores [B, E] into those of an approximate search, from its shortlist.
    demote: Callable[[Floats, Shortlist], None] | None = None


@dataclass(frozen=True)
class Evaluator:
    vocabulary: Vocabulary
    learnt: Graph  # gives relations their categories, and says who is eligible
    true: Graph  # every split: another true answer is no rival
    retracted: Graph | None = None  # never offered

    def ranks(self, score: Scorer, facts: Ids) -> tuple[Ranks, Ranks]:
        """Ranks [2N] of tails, then heads, of `facts` [N, 3]: of all entities, and of eligible."""
        alone, eligible, _ = self._ranks(score, facts, None)
        return alone, eligible

    def evaluate(
        self, score: Scorer, split: str, facts: Ids, serving: Serving | None = None
    ) -> Evaluation:
        reranks = bool(serving and any(judge.reranks for judge in serving.judges))
        alone, eligible, served = self._ranks(score, facts, serving)
        bins = self._calibrations(serving, fully_known(facts)) if serving and serving.judges else []
        errors, baseline = [*map(calibration_error, bins)], self._baseline_ranks(facts)
        degrees = np.append(self.learnt.degrees(len(self.vocabulary.entities)), 0)
        bands = np.digitize(degrees[facts[:, [0, 2]].T.ravel()], [*_DEGREES.values()]) - 1
        relations = np.tile(facts[:, 1], 2)
        # UNKNOWN is -1, so it picks the last label.
        names = [*self.vocabulary.relations.names, _UNKNOWN_RELATION]
        kinds = np.array([*map(CATEGORIES.index, self.learnt.categories()), UNKNOWN])
        return Evaluation(
            split=split,
            facts=len(facts),
            facts_with_unknown_names=int((facts == UNKNOWN).any(axis=1).sum()),
            overall=Metrics.of(alone),
            as_served=Metrics.of(served),
            by_side=_grouped(alone, np.arange(2).repeat(len(facts)), ("tail", "head")),
            by_category=_grouped(alone, kinds[relations], (*CATEGORIES, _UNKNOWN_RELATION)),
            by_relation=_grouped(alone, relations, names),
            calibration_error=errors[-1] if errors else None,
            without_reranking=Metrics.of(eligible) if reranks else None,
            calibration_error_without_reranking=errors[0] if len(errors) > 1 else None,
            details=Details(
                Metrics.of(baseline),
                _compared(served, baseline, relations, names),
                _compared(served, baseline, bands, [*_DEGREES]),
                bins[-1] if bins else [],
            ),
        )

    def chunks(self, queries: Ids) -> Iterator[slice]:
        """Batches of `queries` [N, 2 or 3] whose scores of every entity fit in memory."""
        depth = len(self.vocabulary.entities) // _SCORES_PER_EXCLUSION
        return self.true.batches(queries[:, 0], queries[:, 1], depth)

    def excluded(self, entities: Ids, relations: Ids, answers: Ids) -> Excluded:
        """What is no rival to `answers`: other true ones, and an ineligible own entity."""
        rows, others = self.true.answers(entities, relations)
        is_other = others != answers[rows]
        excluded = rows[is_other], others[is_other]
        excluded = self.learnt.with_own_entities(excluded, entities, relations)
        return self._with_retracted(excluded, entities, relations)

    def _with_retracted(self, excluded: Excluded, entities: Ids, relations: Ids) -> Excluded:
        if not self.retracted:
            return excluded
        rows, barred = merged(excluded, self.retracted.answers(entities, relations))
        is_first = run_starts(rows << 32 | barred)
        return rows[is_first], barred[is_first]

    def _ranks(self, score: Scorer, facts: Ids, serving: Serving | None) -> Ranks:
        """[3, 2N]: of all entities, of the eligible ones, and as `serving` orders those."""
        queries = with_reciprocals(facts, len(self.vocabulary.relations))
        ranks = np.full((3, len(queries)), np.inf)
        answerable = np.flatnonzero(np.tile((facts != UNKNOWN).all(axis=1), 2))
        for chunk in self.chunks(queries[answerable]):
            at = answerable[chunk]
            ranks[:, at] = self._rank_chunk(score, queries[at], serving)
        return ranks

    def _baseline_ranks(self, facts: Ids) -> Ranks:
        baseline = MostFrequent(self.learnt, len(self.vocabulary.entities))
        queries = with_reciprocals(facts, len(self.vocabulary.relations))
        is_offered = (facts[:, 0] != facts[:, 2]) | ~self.learnt.bars_own_entity(facts[:, 1])
        if self.retracted:
            is_offered &= ~self.retracted.contains(facts)
        answerable = np.flatnonzero(np.tile((facts != UNKNOWN).all(axis=1) & is_offered, 2))
        ranks = np.full(len(queries), np.inf)
        for at in (answerable[chunk] for chunk in self.chunks(queries[answerable])):
            entities, relations, answers = queries[at].T
            ranks[at] = baseline.ranks(
                relations, answers, self.excluded(entities, relations, answers)
            )
        return ranks

    def _rank_chunk(self, score: Scorer, queries: Ids, serving: Serving | None) -> Ranks:
        entities, relations, answers = np.ascontiguousarray(queries.T)
        scores = score(entities, relations)
        alone = filtered_rank(scores, answers, self.true.answers(entities, relations))
        rows, excluded = np.arange(len(queries)), self.excluded(entities, relations, answers)
        scores[excluded] = -np.inf
        judge = serving.judges[-1] if serving and serving.judges else None
        judge = judge if judge and judge.reranks else None
        if serving and (judge or serving.demote):
            shortlist = serving.shortlist(entities, relations, excluded, POOL_DEPTH)
            if serving.demote:
                serving.demote(scores, shortlist)
        target = scores[rows, answers]
        eligible = count_rivals(scores, target) + 0.5  # the answer tied with itself
        served = judge.pool(shortlist).ranks(answers, scores) if judge else eligible
        ranks = np.stack([alone, eligible, served])
        ranks[1:, target == -np.inf] = np.inf
        return ranks

    def _calibrations(self, serving: Serving, facts: Ids) -> list[list[Bin]]:
        """For each judge. The top answer is the one that a caller gets: other held-out facts are
        not filtered from it, since nobody who asks knows them.
        """
        if not len(facts):
            return []
        links = with_reciprocals(facts, len(self.vocabulary.relations))
        queries, asked = np.unique(links[:, :2], axis=0, return_inverse=True)
        shape = len(serving.judges), len(queries)
        tops, chances = np.empty(shape, np.int64), np.empty(shape)
        for chunk in self.chunks(queries):
            entities, relations = np.ascontiguousarray(queries[chunk].T)
            excluded = serving.known.excluded(entities, relations)
            excluded = self._with_retracted(excluded, entities, relations)
            shortlist = serving.shortlist(entities, relations, excluded, serving.judges[-1].depth)
            for at, judge in enumerate(serving.judges):
                ids, logs, _ = judge.pool(shortlist)
                tops[at, chunk], chances[at, chunk] = ids[:, 0], np.exp(logs[:, 0])
        return [
            calibration_bins(chance[asked], top[asked] == links[:, 2])
            for top, chance in zip(tops, chances, strict=True)
        ]


def _compared(
    served: Ranks, baseline: Ranks, groups: Ids, labels: Sequence[str]
) -> dict[str, Comparison]:
    ours, plain = (_grouped(ranks, groups, labels) for ranks in (served, baseline))
    return {label: Comparison(ours[label], plain[label]) for label in ours}


def _grouped(ranks: Ranks, groups: Ids, labels: Sequence[str]) -> dict[str, Metrics]:
    return {labels[group]: Metrics.of(ranks[groups == group]) for group in np.unique(groups)}
