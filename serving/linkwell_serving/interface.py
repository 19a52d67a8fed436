"""What can be asked of a model, whether it is in this process or on a server."""

from collections.abc import Iterable
from typing import Any, Protocol

from msgspec.structs import replace

from linkwell_core.keywords import NameList, takes
from linkwell_core.ranking.options import DEFAULT_K, PredictOptions
from linkwell_core.ranking.rankings import TripleScore
from linkwell_core.rules.evidence import DEFAULT_PATHS
from linkwell_serving.batches import Given, as_queries, as_triples
from linkwell_serving.listings import Predictions
from linkwell_serving.types import (
    KNOWN_ANSWERS,
    Answer,
    Entity,
    EntityFacts,
    Explanation,
    ModelInfo,
    Prediction,
    Query,
    RelationPrediction,
)


class LinkPredictor(Protocol):
    """What `linkwell.load` and `linkwell.connect` return. Threads may share one."""

    @takes(PredictOptions)
    def predict_tail(
        self, head: str, relation: str, k: int = DEFAULT_K, **options: Any
    ) -> list[Prediction]:
        """The `k` most likely tails of (head, relation, ?), best first."""
        return Predictions(self._predict(Query(head, relation), _options(k, **options)))

    @takes(PredictOptions)
    def predict_head(
        self, tail: str, relation: str, k: int = DEFAULT_K, **options: Any
    ) -> list[Prediction]:
        """The `k` most likely heads of (?, relation, tail), best first."""
        return Predictions(self._predict(Query(None, relation, tail), _options(k, **options)))

    @takes(PredictOptions)
    def predict_batch(
        self, queries: Iterable[Query], k: int = DEFAULT_K, **options: Any
    ) -> list[Answer]:
        """An answer for each query, in order. A bad query gets an error and fails alone."""
        return self._predict_all(as_queries(queries), _options(k, **options))

    def predict_relation(
        self, head: str, tail: str, k: int = DEFAULT_K, *, include_known: bool = False
    ) -> list[RelationPrediction]:
        """The `k` most likely relations of (head, ?, tail), best first."""

    def score_triples(
        self, triples: Iterable[tuple[str, str, str]], *, given: Given = None
    ) -> list[TripleScore]:
        """Each triple's probability, and its tail's place in `predict_tail` with known facts."""

    def explain(
        self,
        head: str,
        relation: str,
        tail: str,
        max_paths: int = DEFAULT_PATHS,
        *,
        given: Given = None,
    ) -> Explanation:
        """A triple's score, and the best reasons for it among the other known facts."""

    def find_entities(
        self, text: str, k: int = DEFAULT_K, *, types: NameList = None
    ) -> list[Entity]:
        """The entities with `text` in a name or label, whatever its case and accents."""

    def similar_entities(
        self, entity: str, k: int = DEFAULT_K, *, types: NameList = None
    ) -> list[Entity]:
        """The entities whose vectors are nearest to this one's."""

    def get_entity(
        self,
        entity: str,
        k: int = KNOWN_ANSWERS,
        *,
        relation: str | None = None,
        types: NameList = None,
    ) -> EntityFacts:
        """An entity's label and types, and `k` of its known answers in each relation and side.

        With a `relation`, it has both sides of that one, even if they are empty.
        """

    def model_info(self) -> ModelInfo:
        """The model's version, family, device, counts, relations, types and metrics."""

    def _predict(self, query: Query, options: PredictOptions) -> list[Prediction]: ...

    def _predict_all(self, queries: Iterable[Query], options: PredictOptions) -> list[Answer]: ...


def _options(k: int, given: Given = None, **options: Any) -> PredictOptions:
    checked = PredictOptions.of(k=k, **options)
    return checked if given is None else replace(checked, given=(*as_triples(given),))
