"""A gRPC client with the predictor's methods and errors."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, Self, TypeVar, Unpack

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from msgspec.structs import asdict

from linkwell_core.errors import InputError, error_for_status
from linkwell_core.graph.facts import Fact
from linkwell_core.ranking.options import DEFAULT_K
from linkwell_core.ranking.rankings import TripleScore
from linkwell_core.rules.evidence import DEFAULT_PATHS, Evidence
from linkwell_serving.batches import as_queries, as_triples
from linkwell_serving.generated import link_prediction_pb2 as pb
from linkwell_serving.generated.link_prediction_pb2_grpc import LinkPredictionServiceStub
from linkwell_serving.types import (
    Answer,
    Asking,
    Entity,
    EntityFacts,
    Explanation,
    KnownAnswers,
    ModelInfo,
    NameList,
    Prediction,
    Query,
    RelationPrediction,
    answer_count,
    as_query,
    name_list,
    path_count,
    predict_options,
)

_MAX_UINT32 = 2**32 - 1
# Half of the 4 MiB that a gRPC server accepts.
_MAX_REQUEST_BYTES = 2 * 2**20
_SURROGATE = re.compile("[\ud800-\udfff]")

Item = TypeVar("Item", pb.Query, pb.Triple)


class Client:
    """A connection to `linkwell serve`. Each call may take `timeout` seconds."""

    def __init__(
        self, address: str, channel: grpc.Channel, timeout: float | None, token: str | None
    ) -> None:
        if token is not None and not re.fullmatch("[!-~]+", token := token.strip()):
            raise InputError("a token is one word of ASCII characters")
        self._address, self._channel, self._timeout = address, channel, timeout
        self._metadata = [("authorization", f"Bearer {token}")] if token else None
        self._stub = LinkPredictionServiceStub(channel)

    def predict_tail(
        self,
        head: str,
        relation: str,
        k: int = DEFAULT_K,
        **asking: Unpack[Asking],
    ) -> list[Prediction]:
        """The `k` most likely tails of (head, relation, ?), best first."""
        fields = _texts(head=head, relation=relation) | _options(k, asking)
        return _predictions(self._call(self._stub.PredictTail, pb.PredictTailRequest(**fields)))

    def predict_head(
        self,
        tail: str,
        relation: str,
        k: int = DEFAULT_K,
        **asking: Unpack[Asking],
    ) -> list[Prediction]:
        """The `k` most likely heads of (?, relation, tail), best first."""
        fields = _texts(tail=tail, relation=relation) | _options(k, asking)
        return _predictions(self._call(self._stub.PredictHead, pb.PredictHeadRequest(**fields)))

    def predict_batch(
        self,
        queries: Iterable[Query],
        k: int = DEFAULT_K,
        **asking: Unpack[Asking],
    ) -> list[Answer]:
        """An answer for each query, in order, in as many calls as the server's limits need."""
        # Not capped by the number of entities, which a reload may change.
        limits, per_query = self._limits, answer_count(k, _MAX_UINT32)
        most = limits.max_explained_predictions if asking.get("explain") else limits.max_predictions
        size = min(limits.max_batch_size, max(1, most // per_query))
        checked = [_query_message(query) for query in as_queries(queries)]
        answers: list[Answer] = []
        for part in _parts((query for query in checked if isinstance(query, pb.Query)), size):
            request = pb.PredictBatchRequest(queries=part, **_options(k, asking))
            answers += map(_answer, self._call(self._stub.PredictBatch, request).results)
        remote = iter(answers)
        return [next(remote) if isinstance(q, pb.Query) else Answer([], q) for q in checked]

    def score_triples(self, triples: Iterable[tuple[str, str, str]]) -> list[TripleScore]:
        """What `predict_tail`, with the known facts included, says of each triple's tail."""
        messages = (pb.Triple(**_texts(**fact._asdict())) for fact in as_triples(triples))
        scores: list[TripleScore] = []
        for part in _parts(messages, self._limits.max_batch_size):
            response = self._call(self._stub.ScoreTriples, pb.ScoreTriplesRequest(triples=part))
            scores += map(_triple_score, response.scores)
        return scores

    def explain(
        self, head: str, relation: str, tail: str, max_paths: int = DEFAULT_PATHS
    ) -> Explanation:
        """A triple's score, and the strongest paths of other known facts that support it."""
        names = _texts(head=head, relation=relation, tail=tail)
        request = pb.ExplainRequest(**names, max_paths=path_count(max_paths))
        response = self._call(self._stub.Explain, request)
        return Explanation(_triple_score(response.triple), _evidence(response.evidence))

    def predict_relation(
        self, head: str, tail: str, k: int = DEFAULT_K, *, include_known: bool = False
    ) -> list[RelationPrediction]:
        """The `k` most likely relations of (head, ?, tail), best first."""
        names, k = _texts(head=head, tail=tail), answer_count(k, _MAX_UINT32)
        request = pb.PredictRelationRequest(**names, k=k, include_known=include_known)
        return [
            RelationPrediction(p.relation, p.score, p.known, p.label or None)
            for p in self._call(self._stub.PredictRelation, request).predictions
        ]

    def find_entities(
        self, text: str, k: int = DEFAULT_K, *, types: NameList = None
    ) -> list[Entity]:
        """The entities with `text` in a name or label, whatever its case and accents."""
        request = pb.FindEntitiesRequest(**_texts(text=text), **_narrowed(k, types))
        return [*map(_entity, self._call(self._stub.FindEntities, request).entities)]

    def similar_entities(
        self, entity: str, k: int = DEFAULT_K, *, types: NameList = None
    ) -> list[Entity]:
        """The entities whose vectors are nearest to this one's."""
        request = pb.SimilarEntitiesRequest(**_texts(entity=entity), **_narrowed(k, types))
        return [*map(_entity, self._call(self._stub.SimilarEntities, request).entities)]

    def get_entity(self, entity: str) -> EntityFacts:
        """An entity's label and types, and some of its known facts in each relation."""
        response = self._call(self._stub.GetEntity, pb.GetEntityRequest(**_texts(entity=entity)))
        known = [
            KnownAnswers(
                k.relation, k.relation_label or None, k.side, k.total, [*map(_entity, k.entities)]
            )
            for k in response.known
        ]
        return EntityFacts(_entity(response.entity), known)

    def model_info(self) -> ModelInfo:
        info = self._call(self._stub.GetModelInfo, pb.GetModelInfoRequest())
        return ModelInfo(
            model_version=info.model_version,
            model=info.model,
            device=info.device,
            entity_count=info.entity_count,
            known_fact_count=info.known_fact_count,
            relations=list(info.relations),
            metrics=dict(info.metrics),
            reranks=info.reranks,
            rule_count=info.rule_count,
            relation_labels=dict(info.relation_labels),
            types=list(info.types),
            type_labels=dict(info.type_labels),
        )

    def is_serving(self) -> bool:
        """False while the server loads or drains."""
        check = health_pb2_grpc.HealthStub(self._channel).Check
        reply = self._call(check, health_pb2.HealthCheckRequest())
        return bool(reply.status == reply.SERVING)

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _limits(self) -> Any:
        return self._call(self._stub.GetModelInfo, pb.GetModelInfoRequest()).limits

    def _call(self, method: Callable[..., Any], request: Any, tries: int = 2) -> Any:
        try:
            return method(request, timeout=self._timeout, metadata=self._metadata)
        except grpc.RpcError as error:
            status, message = error.code(), error.details() or ""
            if status == grpc.StatusCode.UNAVAILABLE and tries > 1:  # as when a connection retires
                return self._call(method, request, tries - 1)
            if status in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
                message = f"no answer from {self._address}: {message}"
            raise error_for_status(status.name, message) from None


def _texts(**names: str | None) -> dict[str, Any]:
    for role, name in names.items():
        if not isinstance(name, str | None):
            raise InputError(f"the {role} must be a name (text, not empty), not {name!r}")
        if name and not name.isascii() and _SURROGATE.search(name):
            raise InputError(f"the {role} is not valid Unicode: {name!r:.120}")
    return names


def _query_message(query: Query) -> pb.Query | InputError:
    try:
        return pb.Query(**_texts(**as_query(query)._asdict()))
    except InputError as error:
        return error


def _options(k: int, asking: Asking) -> dict[str, Any]:
    options = asdict(predict_options(k, **asking))
    return {"k": answer_count(options.pop("k"), _MAX_UINT32), "options": options}


def _narrowed(k: int, types: NameList) -> dict[str, Any]:
    return {"k": answer_count(k, _MAX_UINT32), "types": name_list("types", types)}


def _entity(message: pb.Entity) -> Entity:
    about = message.name, message.label or None, list(message.types), message.fact_count
    return Entity(*about, _optional(message, "similarity"))


def _facts(triples: Iterable[pb.Triple]) -> tuple[Fact, ...]:
    return tuple(Fact(fact.head, fact.relation, fact.tail) for fact in triples)


def _predictions(message: Any) -> list[Prediction]:
    return [
        Prediction(
            p.entity,
            p.score,
            _optional(p, "probability"),
            p.known,
            _evidence(p.evidence) if p.HasField("evidence") else None,
            p.label or None,
        )
        for p in message.predictions
    ]


def _triple_score(message: pb.TripleScore) -> TripleScore:
    probability, rank = _optional(message, "probability"), _optional(message, "rank")
    return TripleScore(message.score, probability, rank, message.known)


def _evidence(message: pb.Evidence) -> list[Evidence]:
    return [
        Evidence(
            _facts(path.facts),
            path.support,
            path.cases,
            path.sampled,
            _facts(path.labelled),
        )
        for path in message.paths
    ]


def _optional(message: Any, field: str) -> Any:
    return getattr(message, field) if message.HasField(field) else None


def _answer(result: pb.QueryResult) -> Answer:
    if result.HasField("error"):
        return Answer([], error_for_status(result.error.status, result.error.message))
    return Answer(_predictions(result))


def _parts(messages: Iterable[Item], max_count: int) -> Iterator[list[Item]]:
    part: list[Item] = []
    size = 0
    for message in messages:
        if part and (len(part) == max_count or size + message.ByteSize() > _MAX_REQUEST_BYTES):
            yield part
            part, size = [], 0
        part.append(message)
        size += message.ByteSize()
    if part:
        yield part
