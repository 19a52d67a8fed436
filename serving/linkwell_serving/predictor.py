"""The one path from names to answers, behind Python, the CLI and gRPC."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Unpack, cast

import numpy as np
from msgspec.structs import replace

from linkwell_core.arrays import Ids
from linkwell_core.bundle.storage import NETWORKS, read_bundle
from linkwell_core.errors import InputError
from linkwell_core.ranking.network import RERANKER, Network
from linkwell_core.ranking.options import DEFAULT_K, PredictOptions
from linkwell_core.ranking.ranker import Lookup, Ranker
from linkwell_core.ranking.rankings import Ranking, Rankings, TripleScore
from linkwell_core.ranking.triples import score_facts
from linkwell_core.rules.evidence import DEFAULT_PATHS
from linkwell_core.system.devices import usable_cores
from linkwell_serving.backends.runtime import Session, choose_device
from linkwell_serving.backends.scorer import OnnxScorer
from linkwell_serving.batches import as_queries, as_triples
from linkwell_serving.catalogue import Catalogue
from linkwell_serving.relations import rank_relations
from linkwell_serving.types import (
    Answer,
    Asking,
    Entity,
    EntityFacts,
    Explanation,
    ModelInfo,
    NameList,
    Prediction,
    Query,
    RelationPrediction,
    answer_count,
    as_query,
    path_count,
    predict_options,
)

# A suggestion scans every name, so a batch of unknown names gets only so many.
_MAX_SUGGESTIONS = 10
_NETWORK_BATCH_SIZE = 16  # past this, the hidden values leave the processor's cache


class Checked(NamedTuple):
    """Options that this bundle can meet, with the entities that their names leave."""

    options: PredictOptions
    allowed: Ids | None


class Predictor:
    """A bundle, loaded and checked on its device. Safe to share between threads."""

    def __init__(
        self,
        bundle: str | PathLike[str],
        device: str = "auto",
        threads: int | None = None,
        rerank: bool = True,
        exact: bool = False,
    ) -> None:
        self.bundle = read_bundle(Path(bundle))
        self.device = choose_device(device).device
        contents = self.bundle.contents
        self.vocabulary, self.knowledge = contents.vocabulary, contents.knowledge()
        self.scorer = OnnxScorer(self.bundle, self.device, threads or usable_cores(), exact)
        self.scorer.replay_probes()
        names = [name for name in contents.networks if rerank or name != RERANKER]
        networks = {name: self._network(name) for name in names}
        self.ranker = Ranker(self.scorer, self.knowledge, contents.rules, networks)
        self._catalogue = Catalogue(self.scorer, self.knowledge)
        # Whatever cannot run here, or has yet to be compiled, must not wait for the first query.
        options = PredictOptions(k=1, explain=contents.rules is not None)
        self.search(
            [Lookup(int(contents.probes.entities[0]), int(contents.probes.relations[0]), options)]
        )

    def predict_tail(
        self, head: str, relation: str, k: int = DEFAULT_K, **asking: Unpack[Asking]
    ) -> list[Prediction]:
        """The `k` most likely tails of (head, relation, ?), best first."""
        lookup = self.resolve(
            Query(head, relation, None), self.checked(predict_options(k, **asking))
        )
        return self.named(*self.search([lookup]))

    def predict_head(
        self, tail: str, relation: str, k: int = DEFAULT_K, **asking: Unpack[Asking]
    ) -> list[Prediction]:
        """The `k` most likely heads of (?, relation, tail), best first."""
        lookup = self.resolve(
            Query(None, relation, tail), self.checked(predict_options(k, **asking))
        )
        return self.named(*self.search([lookup]))

    def predict_batch(
        self, queries: Iterable[Query], k: int = DEFAULT_K, **asking: Unpack[Asking]
    ) -> list[Answer]:
        """An answer for each query, in order. A bad query gets an error and fails alone."""
        return [
            Answer([], outcome) if isinstance(outcome, InputError) else Answer(self.named(outcome))
            for outcome in self.rank_batch(
                as_queries(queries), self.checked(predict_options(k, **asking))
            )
        ]

    def predict_relation(
        self, head: str, tail: str, k: int = DEFAULT_K, *, include_known: bool = False
    ) -> list[RelationPrediction]:
        """The `k` most likely relations of (head, ?, tail), best first."""
        entities, relations = self.vocabulary.entities, self.vocabulary.relations
        pair = entities.id(head), entities.id(tail)
        k = answer_count(k, len(relations))
        with self._intact():
            ranked = rank_relations(self.scorer, self.knowledge, *pair, include_known)
        return [
            RelationPrediction(relations.names[at], score, is_known, relations.label(at))
            for at, score, is_known in ranked[:k]
        ]

    def find_entities(
        self, text: str, k: int = DEFAULT_K, *, types: NameList = None
    ) -> list[Entity]:
        """The entities with `text` in a name or label, whatever its case and accents."""
        options, allowed = self.checked(predict_options(k, types=types))
        return self._catalogue.find(text, options.k, allowed)

    def similar_entities(
        self, entity: str, k: int = DEFAULT_K, *, types: NameList = None
    ) -> list[Entity]:
        """The entities whose vectors are nearest to this one's."""
        options, allowed = self.checked(predict_options(k, types=types))
        with self._intact():
            at = self.vocabulary.entities.id(entity)
            return self._catalogue.similar(at, options.k, allowed)

    def get_entity(self, entity: str) -> EntityFacts:
        """An entity's label and types, and some of its known facts in each relation."""
        return self._catalogue.facts_of(self.vocabulary.entities.id(entity))

    def score_triples(self, triples: Iterable[tuple[str, str, str]]) -> list[TripleScore]:
        """What `predict_tail`, with the known facts included, says of each triple's tail."""
        facts = [self._fact(*triple) for triple in as_triples(triples)]
        with self._intact():
            return score_facts(self.ranker, np.array(facts, np.int64).reshape(-1, 3))

    def explain(
        self, head: str, relation: str, tail: str, max_paths: int = DEFAULT_PATHS
    ) -> Explanation:
        """A triple's score, and the strongest paths of other known facts that support it."""
        fact, limit = self._fact(head, relation, tail), path_count(max_paths)
        evidence = self.ranker.explainer.explain(*fact, limit)
        return Explanation(self.score_triples([(head, relation, tail)])[0], evidence)

    def model_info(self) -> ModelInfo:
        contents, types = self.bundle.contents, self.vocabulary.types.names
        return ModelInfo(
            model_version=self.bundle.model_version,
            model=contents.model,
            device=self.device,
            entity_count=len(self.vocabulary.entities),
            known_fact_count=len(self.knowledge),
            relations=list(self.vocabulary.relations.names),
            metrics=dict(contents.metrics),
            reranks=self.ranker.reranks,
            rule_count=len(contents.rules or ()),
            relation_labels={
                name: own[0] for name, own in self.vocabulary.relations.labels.items()
            },
            types=list(types.names),
            type_labels={name: own[0] for name, own in types.labels.items()},
        )

    def checked(self, options: PredictOptions) -> Checked:
        if options.explain:
            _ = self.ranker.explainer  # which refuses a bundle without rules
        if (k := answer_count(options.k, self.knowledge.entity_count)) != options.k:
            options = replace(options, k=k)
        return Checked(options, self.knowledge.matching(options.types, options.candidates))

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
        return Lookup(
            entities.id(cast(str, head if has_head else tail), suggest=suggest),
            relations.id(relation, suggest=suggest) + (0 if has_head else len(relations)),
            *checked,
        )

    def search(self, lookups: Sequence[Lookup]) -> Rankings:
        """The best eligible entities for each lookup."""
        with self._intact():
            return self.ranker.rank(lookups)

    def resolve_all(
        self, queries: Iterable[Query], checked: Checked, errors: int = 0
    ) -> list[Lookup | InputError]:
        """`errors` counts those in earlier parts of the same batch."""
        outcomes: list[Lookup | InputError] = []
        for query in queries:
            try:
                outcomes.append(self.resolve(query, checked, suggest=errors < _MAX_SUGGESTIONS))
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

    def _network(self, name: str) -> Network:
        session = Session(self.bundle.files[NETWORKS[name]](), self.device, 1, _NETWORK_BATCH_SIZE)
        return Network(self.bundle.contents.networks[name], lambda inputs: session(*inputs))

    @contextmanager
    def _intact(self) -> Iterator[None]:
        self.bundle.table_file.check()
        yield
        self.bundle.table_file.check()

    def _fact(self, head: str, relation: str, tail: str) -> tuple[int, int, int]:
        entities, relations = self.vocabulary.entities, self.vocabulary.relations
        return entities.id(head), relations.id(relation), entities.id(tail)
