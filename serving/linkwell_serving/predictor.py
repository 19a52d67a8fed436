"""The one path from names to answers, behind Python, the CLI and gRPC."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.bundle import ENCODER, read_bundle
from linkwell_core.errors import InputError, ModelError
from linkwell_core.graph import Graph
from linkwell_serving.answers import (
    DEFAULT_K,
    Answer,
    ModelInfo,
    Prediction,
    Query,
    answer_count,
    as_query,
)
from linkwell_serving.encoder import Encoder
from linkwell_serving.index import Index, Ranking
from linkwell_serving.runtime import choose_device, spinning_threads, usable_cores

# Larger batches are no faster per query, and take more memory.
BATCH_SIZE = 256
# Probe scores may differ from PyTorch's by this share of the query's largest score (at least 1).
SCORE_TOLERANCE = 2e-4
# A suggestion scans every name, so a batch of unknown names gets only so many.
_MAX_SUGGESTIONS = 10


class Lookup(NamedTuple):
    """A checked query, as ids. For a head query, `relation` is the reciprocal."""

    entity: int
    relation: int
    k: int
    include_known: bool


class Predictor:
    """A bundle, loaded and checked on its device. Safe to share between threads."""

    def __init__(
        self, bundle: str | PathLike[str], device: str = "auto", threads: int | None = None
    ) -> None:
        self.bundle = read_bundle(Path(bundle))
        self.device = choose_device(device)
        contents = self.bundle.contents
        self.vocabulary = contents.vocabulary
        self.known = Graph(contents.known_facts, len(self.vocabulary.relations))
        threads = threads or usable_cores()
        self._encoder = Encoder(self.bundle.path / ENCODER, self.device, threads)
        self._index = Index(contents.table, self.device, spinning_threads(threads))
        self._replay_probes()

    def predict_tail(
        self, head: str, relation: str, k: int = DEFAULT_K, *, include_known: bool = False
    ) -> list[Prediction]:
        """The `k` most likely tails of (head, relation, ?), best first."""
        lookup = self.resolve(Query(head, relation, None), k, include_known)
        return self._named(self.search([lookup])[0])

    def predict_head(
        self, tail: str, relation: str, k: int = DEFAULT_K, *, include_known: bool = False
    ) -> list[Prediction]:
        """The `k` most likely heads of (?, relation, tail), best first."""
        lookup = self.resolve(Query(None, relation, tail), k, include_known)
        return self._named(self.search([lookup])[0])

    def predict_batch(
        self, queries: Iterable[Query], k: int = DEFAULT_K, *, include_known: bool = False
    ) -> list[Answer]:
        """An answer for each query, in order. A bad query gets an error and fails alone."""
        return [
            Answer([], outcome) if isinstance(outcome, InputError) else Answer(self._named(outcome))
            for outcome in self.rank_batch(queries, k, include_known)
        ]

    def score_triples(self, triples: Iterable[tuple[str, str, str]]) -> list[float]:
        """The score that `predict_tail` gives each triple's tail."""
        entity, relation = self.vocabulary.entities.id, self.vocabulary.relations.id
        facts = np.array([(entity(h), relation(r), entity(t)) for h, r, t in triples], np.int64)
        scores = []
        for start in range(0, len(facts), BATCH_SIZE):
            heads, relations, tails = np.ascontiguousarray(facts[start : start + BATCH_SIZE].T)
            vectors = self._encoder(heads, relations)
            scores += (vectors * self.bundle.contents.table[tails]).sum(axis=1).tolist()
        return scores

    def model_info(self) -> ModelInfo:
        contents = self.bundle.contents
        return ModelInfo(
            model_version=self.bundle.model_version,
            model=contents.model,
            device=self.device,
            entity_count=len(self.vocabulary.entities),
            known_fact_count=len(contents.learnt_facts) + len(contents.other_known_facts),
            relations=list(self.vocabulary.relations.names),
            metrics=dict(contents.metrics),
        )

    def resolve(self, query: Query, k: int, include_known: bool, *, suggest: bool = True) -> Lookup:
        """Check a query and turn its names into ids."""
        head, relation, tail = query
        given = [name for name in (head, tail) if name is not None and name != ""]
        if len(given) != 1:
            raise InputError(
                "a query gives a head or a tail and leaves out the other; this one gives "
                + ("both" if given else "neither")
            )
        entities, relations = self.vocabulary.entities, self.vocabulary.relations
        return Lookup(
            entities.id(given[0], suggest=suggest),
            relations.id(relation, suggest=suggest) + (0 if head else len(relations)),
            answer_count(k, len(entities)),
            include_known,
        )

    def search(self, lookups: Sequence[Lookup]) -> list[Ranking]:
        """The best eligible entities for each lookup."""
        rankings = []
        for start in range(0, len(lookups), BATCH_SIZE):
            batch = np.array(lookups[start : start + BATCH_SIZE], np.int64)
            entities, relations, ks, include_known = np.ascontiguousarray(batch.T)
            excluded = self.known.excluded(entities, relations, include_known.astype(np.bool_))
            rankings += self._index.search(self._encoder(entities, relations), ks, excluded)
        return rankings

    def rank_batch(
        self, queries: Iterable[Query], k: int, include_known: bool
    ) -> list[Ranking | InputError]:
        """`predict_batch`, with ids in place of names."""
        k = answer_count(k, len(self.vocabulary.entities))
        outcomes: list[Lookup | InputError] = []
        errors = 0
        for query in queries:
            try:
                suggest = errors < _MAX_SUGGESTIONS
                outcomes.append(self.resolve(as_query(query), k, include_known, suggest=suggest))
            except InputError as error:
                outcomes.append(error.with_traceback(None))
                errors += 1
        rankings = iter(self.search([o for o in outcomes if isinstance(o, Lookup)]))
        return [next(rankings) if isinstance(o, Lookup) else o for o in outcomes]

    def score_all(self, entities: Ids, relations: Ids) -> Floats:
        """Scores [B, E] of every entity, for evaluation."""
        return self._encoder(entities, relations) @ self.bundle.contents.table.T

    def _named(self, ranking: Ranking) -> list[Prediction]:
        names = self.vocabulary.entities.names
        return [Prediction(names[at], score) for at, score in zip(*ranking, strict=True)]

    def _replay_probes(self) -> None:
        """Refuse to serve unless the encoder and the index give what PyTorch gave."""
        probes, table = self.bundle.contents.probes, self.bundle.contents.table
        vectors = self._encoder(probes.entities, probes.relations)
        count, k = probes.answers.shape
        nothing = np.empty(0, np.int64)
        rankings = self._index.search(vectors, np.full(count, k), (nothing, nothing))
        # Scores are compared, not ids, because entities within rounding may swap places.
        found = np.array([ranking.ids for ranking in rankings])
        attempts = [np.einsum("bd,bkd->bk", vectors, table[ids]) for ids in (probes.answers, found)]
        attempts.append(np.array([ranking.scores for ranking in rankings]))
        error = score_error(np.stack(attempts), probes.scores)
        if not error <= SCORE_TOLERANCE:
            raise ModelError(
                f"{self.bundle.path} does not reproduce its trained model on {self.device}: "
                f"scores are off by {error:.2g}, and {SCORE_TOLERANCE:g} is allowed"
            )


def score_error(scores: Floats, expected: Floats) -> float:
    """The largest difference from `expected` [B, K], relative to the size of its row."""
    scale = np.abs(expected).max(axis=1, keepdims=True).clip(1)
    return float((np.abs(scores - expected) / scale).max())
