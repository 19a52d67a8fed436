"""The one path from names to answers, behind Python, the CLI and gRPC."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Unpack, cast

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.bundle.storage import ENCODER, FAST_ENCODER, read_bundle
from linkwell_core.errors import DamagedError, InputError, ModelError
from linkwell_core.graph.adjacency import Graph
from linkwell_core.graph.links import Links
from linkwell_core.native.library import library
from linkwell_core.ranking.ranker import Lookup, Ranker
from linkwell_core.ranking.rankings import Ranking, Rankings
from linkwell_core.reranking.pools import Judge
from linkwell_core.rules.evidence import Evidence, Explainer
from linkwell_core.system.devices import usable_cores
from linkwell_serving.backends.encoder import Encoder
from linkwell_serving.backends.inverted import InvertedFile
from linkwell_serving.backends.runtime import choose_device, spinning_threads
from linkwell_serving.backends.scorer import Index
from linkwell_serving.batches import as_queries, as_triples
from linkwell_serving.catalogue import Catalogue
from linkwell_serving.relations import RelationRanker
from linkwell_serving.types import (
    DEFAULT_K,
    DEFAULT_PATHS,
    Answer,
    Asking,
    Entity,
    EntityFacts,
    Explanation,
    ModelInfo,
    NameList,
    Options,
    Prediction,
    Query,
    RelationPrediction,
    TripleScore,
    answer_count,
    as_query,
    path_count,
)

# Probe scores may differ from PyTorch's by this share of the query's largest score (at least 1).
SCORE_TOLERANCE = 2e-4
INT8_TOLERANCE = 0.05
# A suggestion scans every name, so a batch of unknown names gets only so many.
_MAX_SUGGESTIONS = 10


class Wanted(NamedTuple):
    """Checked options: the end of a `Lookup`."""

    k: int
    include_known: bool
    explain: bool
    allowed: Ids | None
    seen: bool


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
        self.vocabulary = contents.vocabulary
        sizes = len(self.vocabulary.entities), len(self.vocabulary.relations)
        self.known = Graph(contents.known_facts, sizes[1])
        self._catalogue = Catalogue(contents, self.known)
        threads = threads or usable_cores()
        self.approximation = (
            self.bundle.approximation if self.device == "cpu" and not exact else None
        )
        is_coded = bool(self.approximation and self.approximation.int8_encoder)
        self._tolerance = INT8_TOLERANCE if is_coded else SCORE_TOLERANCE
        encoder = self.bundle.path / (FAST_ENCODER if is_coded else ENCODER)
        self.encoder = Encoder(encoder, self.device, threads)
        self.index = Index(contents.table, self.device, spinning_threads(threads))
        if self.approximation and self.bundle.lists:
            inverted = self.bundle.lists, self.approximation.probes, spinning_threads(threads)
            self.index.inverted = InvertedFile(contents.table, *inverted)
        self.replay_probes()

        self.judges: list[Judge] = []
        self._explainer: Explainer | None = None
        if contents.reranking:
            is_same = not len(contents.other_known_facts)
            learnt = self.known if is_same else Graph(contents.learnt_facts, sizes[1])
            links = Links(learnt, sizes[0])
            width = contents.embedding_width
            self.judges = contents.reranking.judges(links, contents.table, width, rerank)
            self._explainer = Explainer(links, contents.reranking.rules, self.vocabulary)
        judge = self.judges[-1] if self.judges else None
        self._retracted = Graph(contents.retracted_facts, sizes[1])
        self.ranker = Ranker(self.encoder, self.index, self.known, self._retracted, judge)
        self._relations = RelationRanker(self.known, sizes[0])
        if contents.reranking:  # whatever cannot run here must fail now, not at the first query
            library()
            self.ranker.rank([Lookup(contents.probes.entities[0], contents.probes.relations[0], 1)])

    def predict_tail(
        self, head: str, relation: str, k: int = DEFAULT_K, **asking: Unpack[Asking]
    ) -> list[Prediction]:
        """The `k` most likely tails of (head, relation, ?), best first."""
        lookup = self.resolve(Query(head, relation, None), self.checked(Options.of(k, **asking)))
        return self.named(*self.search([lookup]))

    def predict_head(
        self, tail: str, relation: str, k: int = DEFAULT_K, **asking: Unpack[Asking]
    ) -> list[Prediction]:
        """The `k` most likely heads of (?, relation, tail), best first."""
        lookup = self.resolve(Query(None, relation, tail), self.checked(Options.of(k, **asking)))
        return self.named(*self.search([lookup]))

    def predict_batch(
        self, queries: Iterable[Query], k: int = DEFAULT_K, **asking: Unpack[Asking]
    ) -> list[Answer]:
        """An answer for each query, in order. A bad query gets an error and fails alone."""
        return [
            Answer([], outcome) if isinstance(outcome, InputError) else Answer(self.named(outcome))
            for outcome in self.rank_batch(
                as_queries(queries), self.checked(Options.of(k, **asking))
            )
        ]

    def predict_relation(
        self, head: str, tail: str, k: int = DEFAULT_K, *, include_known: bool = False
    ) -> list[RelationPrediction]:
        """The `k` most likely relations of (head, ?, tail), best first."""
        entities, relations = self.vocabulary.entities, self.vocabulary.relations
        pair = entities.id(head), entities.id(tail)
        k, known = answer_count(k, len(relations)), self.known.relations_between(*pair)
        allowed = np.arange(len(relations))
        allowed = allowed[~self.known.bars_own_entity(allowed)] if pair[0] == pair[1] else allowed
        barred = np.append(
            self._retracted.relations_between(*pair), known[:0] if include_known else known
        )
        ids, scores = self._relations.rank(self.score_all, *pair, np.setdiff1d(allowed, barred))
        return [
            RelationPrediction(relations.names[at], score, at in known, relations.label(at))
            for at, score in zip(ids[:k].tolist(), scores[:k].tolist(), strict=True)
        ]

    def find_entities(
        self, text: str, k: int = DEFAULT_K, *, types: NameList = None
    ) -> list[Entity]:
        """The entities with `text` in a name or label, whatever its case and accents."""
        wanted = self.checked(Options.of(k, types=types))
        return self._catalogue.find(text, wanted.k, wanted.allowed)

    def similar_entities(
        self, entity: str, k: int = DEFAULT_K, *, types: NameList = None
    ) -> list[Entity]:
        """The entities whose vectors are nearest to this one's."""
        wanted = self.checked(Options.of(k, types=types))
        with self._intact():
            at = self.vocabulary.entities.id(entity)
            return self._catalogue.similar(at, wanted.k, wanted.allowed)

    def get_entity(self, entity: str) -> EntityFacts:
        """An entity's label and types, and some of its known facts in each relation."""
        return self._catalogue.facts_of(self.vocabulary.entities.id(entity))

    def score_triples(self, triples: Iterable[tuple[str, str, str]]) -> list[TripleScore]:
        """What `predict_tail`, with the known facts included, says of each triple's tail."""
        facts = [self._fact(*triple) for triple in as_triples(triples)]
        with self._intact():
            return self.ranker.score(np.array(facts, np.int64))

    def explain(
        self, head: str, relation: str, tail: str, max_paths: int = DEFAULT_PATHS
    ) -> Explanation:
        """A triple's score, and the strongest paths of other known facts that support it."""
        fact, limit = self._fact(head, relation, tail), path_count(max_paths)
        evidence = self._checked_explainer().explain(*fact, limit)
        return Explanation(self.score_triples([(head, relation, tail)])[0], evidence)

    def model_info(self) -> ModelInfo:
        contents, types = self.bundle.contents, self.vocabulary.types.names
        return ModelInfo(
            model_version=self.bundle.model_version,
            model=contents.model,
            device=self.device,
            entity_count=len(self.vocabulary.entities),
            known_fact_count=len(contents.learnt_facts) + len(contents.other_known_facts),
            relations=list(self.vocabulary.relations.names),
            metrics=dict(contents.metrics),
            reranks=self.ranker.reranks,
            rule_count=len(contents.reranking.rules) if contents.reranking else 0,
            relation_labels={
                name: own[0] for name, own in self.vocabulary.relations.labels.items()
            },
            types=list(types.names),
            type_labels={name: own[0] for name, own in types.labels.items()},
        )

    def checked(self, options: Options) -> Wanted:
        """`options` as ids and a real number of answers, if this bundle can meet them."""
        if options.explain:
            self._checked_explainer()
        entities, types = self.vocabulary.entities, self.vocabulary.types
        limits = []
        if options.types:
            if not types.members:
                raise InputError("this graph has no types; give some with --labels")
            kinds = set(map(types.names.id, options.types))
            limits.append(np.concatenate([types.members[kind] for kind in kinds]))
        if options.candidates:
            limits.append(np.array([*map(entities.id, options.candidates)]))
        allowed = reduce(np.intersect1d, limits) if limits else None
        k = answer_count(options.k, len(entities))
        return Wanted(k, options.include_known, options.explain, allowed, options.seen)

    def resolve(self, query: Query, wanted: Wanted, *, suggest: bool = True) -> Lookup:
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
            *wanted,
        )

    def search(self, lookups: Sequence[Lookup]) -> Rankings:
        """The best eligible entities for each lookup."""
        with self._intact():
            rankings = self.ranker.rank(lookups)
        if not any(lookup.explain for lookup in lookups):
            return rankings
        return Rankings.of(
            [
                one._replace(evidence=self._evidence(lookup, one)) if lookup.explain else one
                for lookup, one in zip(lookups, rankings, strict=True)
            ]
        )

    def resolve_all(
        self, queries: Iterable[Query], wanted: Wanted, errors: int = 0
    ) -> list[Lookup | InputError]:
        """`errors` counts those in earlier parts of the same batch."""
        outcomes: list[Lookup | InputError] = []
        for query in queries:
            try:
                outcomes.append(self.resolve(query, wanted, suggest=errors < _MAX_SUGGESTIONS))
            except InputError as error:
                outcomes.append(error.with_traceback(None))
                errors += 1
        return outcomes

    def rank_batch(
        self, queries: Iterable[Query], wanted: Wanted, errors: int = 0
    ) -> list[Ranking | InputError]:
        """`predict_batch`, with ids in place of names."""
        outcomes = self.resolve_all(queries, wanted, errors)
        rankings = iter(self.search([o for o in outcomes if isinstance(o, Lookup)]))
        return [next(rankings) if isinstance(o, Lookup) else o for o in outcomes]

    def named(self, ranking: Ranking) -> list[Prediction]:
        entities, ids = self.vocabulary.entities, ranking.ids
        names = (entities.names[at] for at in ids)
        return list(map(Prediction, names, *ranking[1:], map(entities.label, ids)))

    def score_all(self, entities: Ids, relations: Ids) -> Floats:
        """The model's scores [B, E] of every entity, for evaluation."""
        with self._intact():
            return self.encoder(entities, relations) @ self.bundle.contents.table.T

    @contextmanager
    def _intact(self) -> Iterator[None]:
        self.bundle.mapped.check()
        yield
        self.bundle.mapped.check()

    def _fact(self, head: str, relation: str, tail: str) -> tuple[int, int, int]:
        entities, relations = self.vocabulary.entities, self.vocabulary.relations
        return entities.id(head), relations.id(relation), entities.id(tail)

    def _checked_explainer(self) -> Explainer:
        if self._explainer is None:
            raise InputError("this bundle has no rules to explain with; export its run again")
        return self._explainer

    def _evidence(self, lookup: Lookup, ranking: Ranking) -> list[list[Evidence]]:
        explain, entity = self._checked_explainer().explain, lookup.entity
        wants_heads, relation = divmod(lookup.relation, len(self.vocabulary.relations))
        ends = ((answer, entity) if wants_heads else (entity, answer) for answer in ranking.ids)
        return [explain(head, relation, tail, DEFAULT_PATHS) for head, tail in ends]

    def replay_probes(self) -> None:
        """Refuse to serve unless the encoder and the index give what PyTorch gave."""
        self.replay_probes_with(self.encoder, self._tolerance)

    def replay_probes_with(self, encoder: Encoder, tolerance: float) -> None:
        probes, table = self.bundle.contents.probes, self.bundle.contents.table
        self.bundle.mapped.check()
        vectors = encoder(probes.entities, probes.relations)
        if vectors.shape[1:] != table.shape[1:] or vectors.dtype != table.dtype:
            raise DamagedError(f"the encoder of {self.bundle.path} does not fit its table")
        nothing = np.empty(0, np.int64)
        found, scores = self.index.exact.search(
            vectors, probes.answers.shape[1], (nothing, nothing)
        )
        # Scores are compared, not ids, because entities within rounding may swap places.
        attempts = [np.einsum("bd,bkd->bk", vectors, table[ids]) for ids in (probes.answers, found)]
        error = score_error(np.stack([*attempts, scores]), probes.scores)
        if not error <= tolerance:
            raise ModelError(
                f"{self.bundle.path} does not reproduce its trained model on {self.device}: "
                f"scores are off by {error:.2g}, and {tolerance:g} is allowed"
            )


def score_error(scores: Floats, expected: Floats) -> float:
    """The largest difference from `expected` [B, K], relative to the size of its row."""
    scale = np.abs(expected).max(axis=1, keepdims=True).clip(1)
    return float((np.abs(scores - expected) / scale).max())
