"""The one path from names to answers, behind Python, the CLI and gRPC."""

import copy
import dataclasses
from collections.abc import Iterable, Sequence
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Self, cast

import numpy as np
from msgspec.structs import replace

from linkwell_core.arrays import Ids
from linkwell_core.bundle.storage import NETWORKS, TableFile, read_bundle
from linkwell_core.errors import InputError, UnknownNameError
from linkwell_core.graph.facts import Fact
from linkwell_core.graph.growing import by_name, extended, ids_of
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_core.keywords import NameList
from linkwell_core.newcomers.placing import REFINED_FROM
from linkwell_core.ranking.network import CALIBRATOR, RERANKERS, Network
from linkwell_core.ranking.options import DEFAULT_K, LoadOptions, PredictOptions
from linkwell_core.ranking.ranker import Lookup, Ranker
from linkwell_core.ranking.rankings import Ranking, Rankings, TripleScore
from linkwell_core.ranking.table import Table
from linkwell_core.ranking.triples import score_facts
from linkwell_core.rules.evidence import DEFAULT_PATHS
from linkwell_core.system.devices import usable_cores
from linkwell_serving import types as records
from linkwell_serving.backends.runtime import Session, choose_device
from linkwell_serving.backends.scan import Scan
from linkwell_serving.backends.scorer import OnnxScorer
from linkwell_serving.batches import Given, as_query, as_triples
from linkwell_serving.catalogue import Catalogue
from linkwell_serving.interface import LinkPredictor
from linkwell_serving.listings import Entities, Relations
from linkwell_serving.relations import rank_relations
from linkwell_serving.types import Answer, Entity, Prediction, Query, RelationPrediction

# A suggestion scans every name, so a batch of unknown names gets only so many.
MAX_SUGGESTIONS = 10
# Past these, the hidden values leave the processor's cache.
_RERANKER_BATCH_SIZE, _CALIBRATOR_BATCH_SIZE = 16, 1024


class Checked(NamedTuple):
    """Options that this bundle can meet, with the entities that pass their filters by name."""

    options: PredictOptions
    allowed: Ids | None


class Predictor(LinkPredictor):
    """A bundle, loaded and checked on its device. Safe to share between threads."""

    def __init__(
        self, bundle: str | PathLike[str], options: LoadOptions, threads: int | None = None
    ) -> None:
        self.bundle = read_bundle(Path(bundle))
        knowledge, self.bundle = self.bundle.contents.knowledge(), self.bundle.without_facts()
        self.device = choose_device(options.device).device
        contents = self.bundle.contents
        self.scorer = OnnxScorer(self.bundle, self.device, threads or usable_cores(), options.exact)
        self.scorer.replay_probes()
        names = [name for name in contents.networks if options.rerank or name == CALIBRATOR]
        networks = {name: self._network(name) for name in names}
        side = contents.side
        if side.text:
            search = Scan(Table(side.text.table.base[:-1])).search
            side = dataclasses.replace(side, text=dataclasses.replace(side.text, search=search))
        self.ranker = Ranker(self.scorer, knowledge, contents.rules, networks, side)
        # Whatever cannot run here, or has yet to be compiled, must not wait for the first query.
        entity, relation = int(contents.probes.entities[0]), int(contents.probes.relations[0])
        first = PredictOptions(k=1, explain=contents.rules is not None)
        self.search([Lookup(entity, relation, first)])

    @property
    def knowledge(self) -> Knowledge:
        return self.ranker.knowledge

    @property
    def vocabulary(self) -> Vocabulary:
        return self.knowledge.vocabulary

    def given(self, facts: Given) -> Self:
        """A predictor for which these facts hold too."""
        if facts is None or not (listed := as_triples(facts)):
            return self
        other, waiting = self.changed(self.spelt_out(listed, may_be_new=True), [])
        return other.placed(waiting)

    def spelt_out(self, facts: Iterable[Fact], *, may_be_new: bool) -> list[Fact]:
        """Distinct, and with names in place of labels. An entity that is neither may be new."""
        if may_be_new and self.bundle.contents.placer is None:
            try:
                return by_name(self.vocabulary, facts, may_be_new=False)
            except UnknownNameError as error:
                raise UnknownNameError(
                    f"{error}; to take new entities, export its run again"
                ) from None
        named = by_name(self.vocabulary, facts, may_be_new=may_be_new)
        if attributes := self.ranker.side.attributes:
            for value in self._apart(named)[1]:
                attributes.check(value)
        return named

    def changed(
        self, added: Sequence[Fact], retracted: Sequence[Fact], named: Iterable[str] | None = None
    ) -> tuple[Self, Ids]:
        """Another predictor, after distinct facts that are `spelt_out`. This one stays as it is.

        New entities get their ids in the order in which they are `named`, or else added. Also gives
        those whose rows are now stale: refining takes long, so it waits until they are `placed`.
        """
        named = chain(*map(self.vocabulary.entities_in, added)) if named is None else named
        vocabulary, other = extended(self.vocabulary, named), copy.copy(self)
        links, (given, false) = zip(self._apart(added), self._apart(retracted), strict=True)
        facts, count = [ids_of(vocabulary, own) for own in links], len(self.vocabulary.entities)
        knowledge = self.knowledge.changed(vocabulary, *facts)
        new = np.arange(count, knowledge.entity_count)
        side, described = self.ranker.side.changed(vocabulary.entities, given, false, new)
        other.ranker = self.ranker.having(knowledge=knowledge, side=side)
        touched = np.union1d(np.concatenate(facts)[:, ::2], described)
        touched = touched[knowledge.is_new[touched]]
        can_wait = (touched < count) & (knowledge.degrees(touched) >= REFINED_FROM)
        return other.placed(touched[~can_wait]), touched[can_wait]

    def placed(self, entities: Ids) -> Self:
        """With rows for these sorted new entities, from their facts as they are."""
        if not (len(entities) and (placer := self.bundle.contents.placer)):
            return self
        with self.intact():
            rows, other = placer.rows(self.scorer, self.knowledge, entities), copy.copy(self)
        other.scorer = self.scorer.with_rows(entities, rows, self.ranker.is_there(entities))
        other.ranker = self.ranker.having(other.scorer)
        return other

    def tidied(self) -> Self:
        """The same answers, from a predictor that is quick to change again."""
        other = copy.copy(self)
        other.scorer = self.scorer.tidied()
        other.ranker = self.ranker.having(other.scorer, self.knowledge.tidied())
        return other

    def predict_relation(
        self, head: str, tail: str, k: int = DEFAULT_K, *, include_known: bool = False
    ) -> list[RelationPrediction]:
        entities, relations = self.vocabulary.entities, self.vocabulary.relations
        pair = entities.id(head), entities.id(tail)
        k = PredictOptions.of(k=k).k or DEFAULT_K
        with self.intact():
            ranked = rank_relations(self.scorer, self.knowledge, *pair, include_known)
        return Relations(
            RelationPrediction(relations.names[at], score, is_known, relations.label(at))
            for at, score, is_known in ranked[:k]
        )

    def find_entities(
        self, text: str, k: int = DEFAULT_K, *, types: NameList = None
    ) -> list[Entity]:
        options, allowed = self.checked(PredictOptions.of(k=k, types=types))
        return Entities(self._catalogue.find(text, options.k, allowed))

    def similar_entities(
        self, entity: str, k: int = DEFAULT_K, *, types: NameList = None
    ) -> list[Entity]:
        options, allowed = self.checked(PredictOptions.of(k=k, types=types))
        with self.intact():
            at = self.vocabulary.entities.id(entity)
            return Entities(self._catalogue.similar(at, options.k, allowed))

    def get_entity(
        self,
        entity: str,
        k: int = records.KNOWN_ANSWERS,
        *,
        relation: str | None = None,
        types: NameList = None,
    ) -> records.EntityFacts:
        options, allowed = self.checked(
            PredictOptions.of(k=k or records.KNOWN_ANSWERS, types=types)
        )
        at = self.vocabulary.entities.id(entity)
        only = None if relation is None else self.vocabulary.relations.id(relation)
        return self._catalogue.facts_of(at, options.k, only, allowed)

    def score_triples(
        self, triples: Iterable[tuple[str, str, str]], *, given: Given = None
    ) -> list[TripleScore]:
        model = self.given(given)
        facts = [model.vocabulary.fact(*triple) for triple in as_triples(triples)]
        with self.intact():
            return score_facts(model.ranker, np.array(facts, np.int64).reshape(-1, 3))

    def explain(
        self,
        head: str,
        relation: str,
        tail: str,
        max_paths: int = DEFAULT_PATHS,
        *,
        given: Given = None,
    ) -> records.Explanation:
        model = self.given(given)
        fact, limit = model.vocabulary.fact(head, relation, tail), records.path_count(max_paths)
        evidence = model.ranker.explainer.explain(*fact, limit)
        return records.Explanation(model.score_triples([(head, relation, tail)])[0], evidence)

    def model_info(self) -> records.ModelInfo:
        contents = self.bundle.contents
        relations, types = self.vocabulary.relations, self.vocabulary.types.names
        return records.ModelInfo(
            model_version=self.bundle.model_version,
            model=contents.model,
            device=self.device,
            entity_count=len(self.vocabulary.entities),
            known_fact_count=len(self.knowledge),
            relations=list(relations.names),
            metrics=dict(contents.metrics),
            reranks=self.ranker.reranks,
            rule_count=len(contents.rules or ()),
            relation_labels={name: own[0] for name, own in relations.labels.items()},
            types=list(types.names),
            type_labels={name: own[0] for name, own in types.labels.items()},
        )

    def checked(self, options: PredictOptions) -> Checked:
        if options.explain:
            _ = self.ranker.explainer  # which refuses a bundle without rules
        # 0 is what an unset gRPC field holds.
        if (k := min(options.k or DEFAULT_K, self.knowledge.entity_count)) != options.k:
            options = replace(options, k=k)
        return Checked(options, self.knowledge.matching(options.types, options.candidates))

    def require_probabilities(self) -> None:
        if self.ranker.calibrator is None:
            raise InputError(
                f"{self.bundle.path} gives no probabilities. If an older linkwell exported it, "
                "export its run again; otherwise the graph had too few validation facts to fit them"
            )

    def resolve(self, query: Query, checked: Checked, *, suggest: bool = True) -> Lookup:
        """Check a query and turn its names into ids."""
        head, relation, tail = query if type(query) is Query else as_query(query)
        has_head = head is not None and head != ""
        if has_head == (tail is not None and tail != ""):
            raise InputError(
                "a query gives a head or a tail and leaves out the other; this one gives "
                + ("both" if has_head else "neither")
            )
        entities, relations = self.vocabulary.entities, self.vocabulary.relations
        entity = entities.id(cast(str, head if has_head else tail), suggest=suggest)
        directed = relations.id(relation, suggest=suggest) + (0 if has_head else len(relations))
        return Lookup(entity, directed, checked.options, checked.allowed)

    def known_answer_count(self, query: Query) -> int:
        lookup = self.resolve(query, Checked(PredictOptions(), None))
        return self.knowledge.answer_count(lookup.entity, lookup.relation)

    def search(self, lookups: Sequence[Lookup]) -> Rankings:
        """The best eligible entities for each lookup."""
        with self.intact():
            return self.ranker.rank(lookups)

    def resolve_all(
        self, queries: Iterable[Query], checked: Checked, errors: int = 0
    ) -> list[Lookup | InputError]:
        """`errors` counts those in earlier parts of the same batch."""
        outcomes: list[Lookup | InputError] = []
        for query in queries:
            try:
                outcomes.append(self.resolve(query, checked, suggest=errors < MAX_SUGGESTIONS))
            except InputError as error:
                outcomes.append(error.with_traceback(None))
                errors += 1
        return outcomes

    def rank_batch(
        self, queries: Iterable[Query], checked: Checked, errors: int = 0
    ) -> list[Ranking | InputError]:
        """`predict_batch`, with ids in place of names."""
        outcomes = self.resolve_all(queries, checked, errors)
        rankings = iter(self.search([o for o in outcomes if isinstance(o, Lookup)]))
        return [next(rankings) if isinstance(o, Lookup) else o for o in outcomes]

    def named(self, ranking: Ranking) -> list[Prediction]:
        entities, ids = self.vocabulary.entities, ranking.ids
        names = (entities.names[at] for at in ids)
        return list(map(Prediction, names, *ranking[1:], map(entities.label, ids)))

    def _predict(self, query: Query, options: PredictOptions) -> list[Prediction]:
        model = self.given(options.given)
        [ranking] = model.search([model.resolve(query, model.checked(options))])
        return model.named(ranking)

    def _predict_all(self, queries: Iterable[Query], options: PredictOptions) -> list[Answer]:
        model = self.given(options.given)
        return [
            Answer([], outcome) if isinstance(outcome, InputError) else Answer(model.named(outcome))
            for outcome in model.rank_batch(queries, model.checked(options))
        ]

    @property
    def _catalogue(self) -> Catalogue:
        return Catalogue(self.ranker)

    def _apart(self, facts: Sequence[Fact]) -> tuple[Sequence[Fact], Sequence[Fact]]:
        """Links between entities, and values of attributes."""
        if not (attributes := set(self.vocabulary.attributes)):
            return facts, ()
        values = [fact for fact in facts if fact.relation in attributes]
        return [fact for fact in facts if fact.relation not in attributes], values

    def _network(self, name: str) -> Network:
        size = _RERANKER_BATCH_SIZE if name in RERANKERS else _CALIBRATOR_BATCH_SIZE
        session = Session(self.bundle.files[NETWORKS[name]](), self.device, 1, size)
        return Network(self.bundle.contents.networks[name], session)

    def intact(self) -> TableFile:
        """A context for any use of the table, whose file may be written over."""
        return self.bundle.table_file
