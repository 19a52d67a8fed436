"""The one path from a query's ids to its answers. Serving, evaluation, fitting, the report and
export's gate all call it.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask, Pairs
from linkwell_core.errors import InputError
from linkwell_core.graph.knowledge import MAX_BATCH_SIZE, Kind, Knowledge
from linkwell_core.newcomers.frequency import FrequencyScorer
from linkwell_core.ranking.candidates import Candidates
from linkwell_core.ranking.features.reader import Reader
from linkwell_core.ranking.filters import are_allowed, masks_of
from linkwell_core.ranking.network import (
    CALIBRATOR,
    NEW_NETWORKS,
    RERANKED_CALIBRATOR,
    RERANKER,
    Inputs,
    Layout,
    Network,
    Summary,
)
from linkwell_core.ranking.options import PredictOptions
from linkwell_core.ranking.ordering import Ordering
from linkwell_core.ranking.rankings import Ranking, Rankings
from linkwell_core.ranking.scorer import Scorer
from linkwell_core.ranking.top_k import NO_ENTITY, TopK, in_order, rows_of
from linkwell_core.rules.evidence import Evidence
from linkwell_core.rules.explainer import Explainer
from linkwell_core.rules.paths import PathFinder
from linkwell_core.rules.rules import Rules
from linkwell_core.rules.support import QueryRules
from linkwell_core.side.information import NOTHING_BESIDE, SideInformation
from linkwell_core.system.compiling import compiled

_MAX_MASK_VALUES = 2**24


class Lookup(NamedTuple):
    """A checked query, as ids. For a head query, `relation` is the reciprocal."""

    entity: int
    relation: int
    options: PredictOptions
    allowed: Ids | None = None  # sorted: those that the options' types and candidates leave

    @property
    def is_filtered(self) -> bool:
        return self.allowed is not None or self.options.seen


class _Prepared:
    """Rules in the forms that walking takes. Any knowledge with the same relations can use them."""

    def __init__(self, rules: Rules | None, relation_count: int) -> None:
        self._rules, self._count = rules, relation_count

    @cached_property
    def for_queries(self) -> QueryRules:
        assert self._rules is not None
        return QueryRules.of(self._rules, self._count)

    @cached_property
    def for_evidence(self) -> PathFinder:
        if self._rules is None:
            raise InputError("this bundle has no rules to explain with; export its run again")
        return PathFinder(self._rules, self._count)


class Ranker:
    """Threads may share it."""

    def __init__(
        self,
        scorer: Scorer,
        knowledge: Knowledge,
        rules: Rules | None = None,
        networks: Mapping[str, Network] | None = None,
        side: SideInformation = NOTHING_BESIDE,
    ) -> None:
        """Of the `networks`, the re-ranker orders the answers if there is one."""
        self.scorer, self.knowledge, self.rules = scorer, knowledge, rules
        self.networks, self.side = dict(networks or {}), side
        self._prepared = _Prepared(rules, knowledge.relation_count)
        self._of_kind: dict[Kind, Ranker] = {}
        self._readers: dict[tuple[str, ...], Reader] = {}

    def without(self, *networks: str) -> Self:
        """Without the re-ranker, nothing is re-ranked."""
        networks += (*chain(*NEW_NETWORKS.values()),) * (RERANKER in networks)
        return self.having(
            networks={n: own for n, own in self.networks.items() if n not in networks}
        )

    def having(
        self,
        scorer: Scorer | None = None,
        knowledge: Knowledge | None = None,
        networks: Mapping[str, Network] | None = None,
        side: SideInformation | None = None,
    ) -> Self:
        """Another, with these in place of its own."""
        knowledge = self.knowledge if knowledge is None else knowledge
        networks = self.networks if networks is None else networks
        side = self.side if side is None else side
        other = type(self)(scorer or self.scorer, knowledge, self.rules, networks, side)
        other._prepared = self._prepared
        return other

    def by_kind(self, entities: Ids) -> Iterator[tuple["Ranker", Ids]]:
        """The ranker for each kind of entity that is asked about, and the places of those.

        `rank` does this by itself. Every other method answers as if its entities were of one kind.
        """
        if self.knowledge.has_new and (kinds := self.knowledge.kinds(entities)).any():
            for kind in Kind:
                if len(places := np.flatnonzero(kinds == kind)):
                    yield self.of_kind(kind), places
        elif len(entities):
            yield self, np.arange(len(entities))

    def of_kind(self, kind: Kind) -> "Ranker":
        if kind == Kind.LEARNT:
            return self
        if kind not in self._of_kind:
            roles = zip((RERANKER, RERANKED_CALIBRATOR), NEW_NETWORKS[kind], strict=True)
            networks = {role: self.networks[name] for role, name in roles if name in self.networks}
            scorer = FrequencyScorer(self.knowledge) if kind == Kind.STRANGER else self.scorer
            self._of_kind[kind] = self.having(scorer, networks=networks)
        return self._of_kind[kind]

    def is_there(self, entities: Ids) -> Mask:
        """A new entity is there only while it has a fact or a value."""
        is_there = ~self.knowledge.is_new[entities]
        new = entities[~is_there]
        is_there[~is_there] = (self.knowledge.degrees(new) > 0) | self.side.describes(new)
        return is_there

    @property
    def calibrator(self) -> Network | None:
        return self.networks.get(RERANKED_CALIBRATOR if self.reranks else CALIBRATOR)

    @property
    def reranks(self) -> bool:
        return RERANKER in self.networks

    @property
    def depth(self) -> int:
        """Of the top k that `order` needs."""
        network = self.networks.get(RERANKER) or self.calibrator
        return network.layout.from_model if network else 1

    def rank(self, lookups: Sequence[Lookup]) -> Rankings:
        """The best eligible entities for each lookup."""
        # A lookup with a large k must not deepen the search of all the others.
        groups: dict[tuple[Ranker, int], list[int]] = defaultdict(list)
        asked = np.array([own.entity for own in lookups], np.int64)
        for ranker, chosen in self.by_kind(asked):
            least = ranker.depth
            for at in chosen.tolist():
                depth = max(lookups[at].options.k, least)
                groups[ranker, (depth - 1).bit_length()].append(at)
        parts: list[tuple[list[int], Rankings]] = []
        for (ranker, bits), places in groups.items():
            if len(places) > MAX_BATCH_SIZE:  # a relation's rules and answers then stay in cache
                places.sort(key=lambda at: (lookups[at].relation, lookups[at].entity))
            own = [lookups[at] for at in places]
            entities, relations = np.array([*zip(*(one[:2] for one in own), strict=True)], np.int64)
            for batch in self.knowledge.batches(entities, relations, 2**bits):
                rankings = ranker._rank(own[batch], entities[batch], relations[batch])
                parts.append((places[batch], rankings))
        return parts[0][1] if len(parts) == 1 else Rankings.gathered(parts)

    def top_k(self, entities: Ids, relations: Ids, excluded: Pairs, k: int = 1) -> TopK:
        """The model's best: `k`, or as many more as `order` needs."""
        vectors = self.scorer.encode(entities, relations)
        found = self.scorer.top_k(vectors, max(k, self.depth), excluded)
        return TopK(entities, relations, excluded, vectors, *found)

    def scan(
        self, entities: Ids, relations: Ids, excluded: Pairs, k: int = 1
    ) -> tuple[TopK, Floats]:
        """`top_k`, and the model's scores [B, E] of every entity."""
        vectors = self.scorer.encode(entities, relations)
        ids, best, scores = self.scorer.scan(vectors, max(k, self.depth), excluded)
        return TopK(entities, relations, excluded, vectors, ids, best), scores

    def ask(self, entities: Ids, relations: Ids, k: int = 1) -> Ordering:
        """The order of the new answers to these queries. The model's own is known down to `k`."""
        excluded = self.knowledge.excluded(entities, relations)
        return self.order(self.top_k(entities, relations, excluded, 1 if self.reranks else k))

    def order(self, top: TopK) -> Ordering:
        ordering, features = self.reorder(top)
        if not (network := self.calibrator):
            return ordering
        summary = self.summarise(ordering, features, network.layout)
        return ordering.calibrated(network, summary)

    def reorder(self, top: TopK) -> tuple[Ordering, Floats]:
        """Without probabilities. Also what the re-ranker read of each query's best: [B, F]."""
        if not (network := self.networks.get(RERANKER)):
            return Ordering.of_model(top), top.scores[:, :0]
        candidates, inputs = self.describe(top, network.layout)
        logits = network.run(*inputs)
        ordering = Ordering.of_logits(top, candidates.ids, logits, candidates.from_model)
        of_best = np.empty((len(logits), inputs.features.shape[2]), np.float32)
        _take_best(inputs.features, candidates.ids, ordering.ids, of_best)
        return ordering, of_best

    def describe(self, top: TopK, layout: Layout) -> tuple[Candidates, Inputs]:
        """The candidates of a re-ranker with this `layout`, and what it reads of them."""
        candidates = Candidates.of_model(top, layout.from_model)
        if layout.from_rules:
            walked = self.knowledge.links, self._prepared.for_queries
            candidates = candidates.with_others(top, layout, self.scorer, *walked, self.side)
        is_present = np.empty((len(candidates.ids), layout.candidates + 1), np.bool_)
        np.not_equal(candidates.ids, NO_ENTITY, out=is_present[:, :-1])
        # Where the model ran out of candidates, there are no other entities.
        is_present[:, -1] = is_present[:, layout.from_model - 1]
        return candidates, Inputs(
            top.relations,
            self._reader(layout.query_features).of_queries(candidates),
            self._reader(layout.features).of_candidates(candidates),
            is_present,
        )

    def summarise(self, ordering: Ordering, features: Floats, layout: Layout) -> Summary:
        """What a calibrator with this `layout` reads, given what `reorder` found."""
        top = TopK(*ordering.top[:4], ordering.ids, ordering.scores)
        best = Candidates.of_model(top, layout.from_model)
        own = self._reader(layout.query_features).of_queries(best)
        best_scores = np.where(best.ids[:, :1] == NO_ENTITY, 0, best.scores[:, :1])
        return Summary(top.relations, np.concatenate([own, features], axis=1), best_scores)

    def best(
        self, ordering: Ordering, k: int, allowed: Sequence[Ids | None] = ()
    ) -> tuple[Ids, Floats]:
        """The first ids and scores [B, k] of an order, among any that each query has `allowed`."""
        ids, scores = ordering.ids, ordering.scores
        if allowed:
            is_kept = are_allowed(ids, allowed)
            ids, scores = np.where(is_kept, ids, NO_ENTITY), np.where(is_kept, scores, -np.inf)
        if allowed or k > ids.shape[1]:
            ids, scores = in_order(ids, scores, k)
        ids, scores = ids[:, :k].copy(), scores[:, :k].copy()
        if (is_settled := ordering.is_settled(scores[:, -1:])[:, 0]).all():
            return ids, scores
        unsettled = np.flatnonzero(~is_settled & (ordering.top.ids[:, -1] != NO_ENTITY))
        step = max(1, _MAX_MASK_VALUES // self.knowledge.entity_count) if allowed else len(ids)
        for rows in (unsettled[at : at + step] for at in range(0, len(unsettled), step)):
            own = [allowed[row] for row in rows] if allowed else []
            others, later = self._best_others(ordering, rows, k, own)
            ids[rows], scores[rows] = in_order(
                np.hstack([ids[rows], others]), np.hstack([scores[rows], later]), k
            )
        return ids, scores

    def _best_others(
        self, ordering: Ordering, rows: Ids, k: int, allowed: Sequence[Ids | None]
    ) -> tuple[Ids, Floats]:
        """For the queries in `rows`, at least the best `k` that are no candidates."""
        top, depth = ordering.top, k + ordering.ids.shape[1]
        excluded = rows_of(top.excluded, rows, len(top.ids))
        passing = masks_of(allowed, self.knowledge.entity_count) if allowed else None
        found, plain = self.scorer.top_k(top.vectors[rows], depth, excluded, passing)
        is_listed = ordering.places_of(rows, found) >= 0
        scores = np.where(is_listed, -np.inf, ordering.scores_of(rows, found, plain))
        return np.where(is_listed, NO_ENTITY, found), scores

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.knowledge, self._prepared.for_evidence, self.side.attributes)

    def _reader(self, names: tuple[str, ...]) -> Reader:
        if (reader := self._readers.get(names)) is None:
            reader = self._readers[names] = Reader(names, self.scorer, self.knowledge, self.side)
        return reader

    def _rank(self, lookups: list[Lookup], entities: Ids, relations: Ids) -> Rankings:
        ks = [lookup.options.k for lookup in lookups]
        most, is_filtered = max(ks), any(lookup.is_filtered for lookup in lookups)
        ordering = self.ask(entities, relations, most)
        allowed = [*map(self._allowed, lookups)] if is_filtered else []
        ids, scores = self.best(ordering, most, allowed)
        rankings = Rankings.of_new(ks, ids, scores, ordering.probabilities(scores))
        if not any(lookup.options.include_known or lookup.options.explain for lookup in lookups):
            return rankings
        completed = []
        for row, (lookup, ranking) in enumerate(zip(lookups, rankings, strict=True)):
            if lookup.options.include_known:
                ranking = self._with_known(ranking, ordering, row, lookup)
            if lookup.options.explain:
                ranking = ranking._replace(
                    evidence=[self._evidence(lookup, at) for at in ranking.ids]
                )
            completed.append(ranking)
        return Rankings.of(completed)

    def _allowed(self, lookup: Lookup) -> Ids | None:
        """The entities that pass the lookup's filters, sorted. None if it has no filter."""
        if not lookup.options.seen:
            return lookup.allowed
        seen = self.knowledge.seen_answers(lookup.relation)
        return (
            seen if lookup.allowed is None else seen[are_allowed(seen[None], [lookup.allowed])[0]]
        )

    def _with_known(self, new: Ranking, ordering: Ordering, row: int, lookup: Lookup) -> Ranking:
        top, k = ordering.top, lookup.options.k
        known = self.knowledge.answers(top.entities[row, None], top.relations[row, None])[1]
        known = known[are_allowed(known[None], [self._allowed(lookup)])[0]]
        if not len(known):
            return new
        scores = ordering.known_scores(self.scorer.score(top.vectors[row, None], known[None]))
        best = (column[0].tolist() for column in in_order(known[None], scores, min(k, len(known))))
        marked = ((*pair, None, True, None) for pair in zip(*best, strict=True))
        answers: list[Any] = [*zip(*new, strict=True), *marked]
        answers.sort(key=lambda answer: (-answer[1], 0 if ordering.is_reranked else answer[0]))
        return Ranking(*map(list, zip(*answers[:k], strict=True)))

    def _evidence(self, lookup: Lookup, answer: int) -> list[Evidence]:
        wants_head, relation = divmod(lookup.relation, self.knowledge.relation_count)
        head, tail = (answer, lookup.entity) if wants_head else (lookup.entity, answer)
        return self.explainer.explain(head, relation, tail)


@compiled
def _take_best(features: Floats, ids: Ids, ordered: Ids, of_best: Floats) -> None:
    for row in range(len(ids)):
        place = 0
        while ids[row, place] != ordered[row, 0]:
            place += 1
        for one in range(features.shape[2]):
            of_best[row, one] = features[row, place, one]
