"""A gRPC client with the predictor's methods and errors."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, Self, cast

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from linkwell_core.errors import InputError, error_for_status
from linkwell_core.keywords import NameList
from linkwell_core.ranking.options import DEFAULT_K, PredictOptions
from linkwell_core.ranking.rankings import TripleScore
from linkwell_core.rules.evidence import DEFAULT_PATHS
from linkwell_serving import types as records
from linkwell_serving.batches import Given, as_query, as_triples
from linkwell_serving.generated import link_prediction_pb2 as pb
from linkwell_serving.generated.link_prediction_pb2_grpc import LinkPredictionServiceStub
from linkwell_serving.interface import LinkPredictor
from linkwell_serving.listings import Entities, Relations
from linkwell_serving.wire import REQUESTS, decode, encode_facts, encode_names, encode_options

# Half of the 4 MiB that a gRPC server accepts.
_MAX_REQUEST_BYTES = 2 * 2**20


class Client(LinkPredictor):
    """A connection to `linkwell serve`. Each call may take `timeout` seconds.

    `revision` is that of the last reply. A read reflects all of this client's earlier writes.
    """

    def __init__(
        self,
        address: str,
        channel: grpc.Channel,
        timeout: float | None,
        token: str | None,
        min_revision: int = 0,
    ) -> None:
        if token is not None and not re.fullmatch("[!-~]+", token := token.strip()):
            raise InputError("a token is one word of ASCII characters")
        self._address, self._channel, self._timeout = address, channel, timeout
        self._metadata = [("authorization", f"Bearer {token}")] if token else None
        self._stub = LinkPredictionServiceStub(channel)
        if not (isinstance(min_revision, int) and 0 <= min_revision < 2**63):
            raise InputError(
                f"min_revision must be a whole number from 0, not {min_revision!r:.40}"
            )
        self.revision, self._min_revision, self._lock = 0, min_revision, threading.Lock()

    def add_facts(self, facts: Iterable[tuple[str, str, str]]) -> records.Write:
        """All of them or none, as one revision. They may name new entities."""
        reply = self._write("AddFacts", facts)
        return records.Write(reply.revision, [*reply.new_entities])

    def retract_facts(self, facts: Iterable[tuple[str, str, str]]) -> records.Write:
        """Marks them as false, so that they are neither offered nor evidence."""
        return records.Write(self._write("RetractFacts", facts).revision, [])

    def predict_relation(
        self, head: str, tail: str, k: int = DEFAULT_K, *, include_known: bool = False
    ) -> list[records.RelationPrediction]:
        options = encode_options(PredictOptions.of(k=k, include_known=include_known), nested=False)
        response = self._ask("PredictRelation", **encode_names(head=head, tail=tail), **options)
        return Relations(map(decode, response.predictions))

    def score_triples(
        self, triples: Iterable[tuple[str, str, str]], *, given: Given = None
    ) -> list[TripleScore]:
        messages, held = encode_facts(as_triples(triples)), _encode_given(given)
        scores: list[TripleScore] = []
        for part in _parts(messages, self._limits.max_batch_size):
            scores += decode(self._ask("ScoreTriples", triples=part, given=held).scores)
        return scores

    def explain(
        self,
        head: str,
        relation: str,
        tail: str,
        max_paths: int = DEFAULT_PATHS,
        *,
        given: Given = None,
    ) -> records.Explanation:
        names = encode_names(head=head, relation=relation, tail=tail)
        response = self._ask(
            "Explain", **names, max_paths=records.path_count(max_paths), given=_encode_given(given)
        )
        return cast(records.Explanation, decode(response))

    def find_entities(
        self, text: str, k: int = DEFAULT_K, *, types: NameList = None
    ) -> list[records.Entity]:
        return self._entities("FindEntities", PredictOptions.of(k=k, types=types), text=text)

    def similar_entities(
        self, entity: str, k: int = DEFAULT_K, *, types: NameList = None
    ) -> list[records.Entity]:
        return self._entities("SimilarEntities", PredictOptions.of(k=k, types=types), entity=entity)

    def get_entity(
        self,
        entity: str,
        k: int = records.KNOWN_ANSWERS,
        *,
        relation: str | None = None,
        types: NameList = None,
    ) -> records.EntityFacts:
        options = PredictOptions.of(k=k, types=types)
        fields = encode_options(options, nested=False) | encode_names(
            entity=entity, relation=relation
        )
        response = self._ask("GetEntity", **fields | {"k": min(options.k, 2**32 - 1)})
        return cast(records.EntityFacts, decode(response))

    def model_info(self) -> records.ModelInfo:
        return cast(records.ModelInfo, decode(self._ask("GetModelInfo")))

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

    def _predict(self, query: records.Query, options: PredictOptions) -> list[records.Prediction]:
        method = "PredictTail" if query.tail is None else "PredictHead"
        response = self._ask(method, **encode_names(**query._asdict()), **encode_options(options))
        return [*map(decode, response.predictions)]

    def _predict_all(
        self, queries: Iterable[records.Query], options: PredictOptions
    ) -> list[records.Answer]:
        """In as many calls as the server's limits need."""
        limits = self._limits
        most = limits.max_explained_predictions if options.explain else limits.max_predictions
        # k is not capped by the number of entities, which a reload may change.
        size = min(limits.max_batch_size, max(1, most // (options.k or DEFAULT_K)))
        messages = [*map(_query_message, queries)]
        answers: list[records.Answer] = []
        for part in _parts((query for query in messages if isinstance(query, pb.Query)), size):
            response = self._ask("PredictBatch", queries=part, **encode_options(options))
            answers += decode(response.results)
        remote = iter(answers)
        return [
            next(remote) if isinstance(q, pb.Query) else records.Answer([], q) for q in messages
        ]

    def _entities(self, method: str, options: PredictOptions, **name: str) -> list[records.Entity]:
        fields = encode_names(**name) | encode_options(options, nested=False)
        return Entities(map(decode, self._ask(method, **fields).entities))

    @cached_property
    def _limits(self) -> Any:
        return self._ask("GetModelInfo").limits

    def _ask(self, method: str, **fields: Any) -> Any:
        request = REQUESTS[method](**fields, min_revision=self._min_revision)
        reply = self._call(getattr(self._stub, method), request)
        self.revision = reply.revision
        return reply

    def _write(self, method: str, facts: Iterable[tuple[str, str, str]]) -> Any:
        request = REQUESTS[method](facts=encode_facts(as_triples(facts)))
        reply = self._call(getattr(self._stub, method), request)
        with self._lock:
            self._min_revision = max(self._min_revision, reply.revision)
        self.revision = reply.revision
        return reply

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


def _encode_given(given: Given) -> list[pb.Triple]:
    return [] if given is None else encode_facts(as_triples(given))


def _query_message(query: records.Query) -> pb.Query | InputError:
    try:
        return pb.Query(**encode_names(**as_query(query)._asdict()))
    except InputError as error:
        return error


def _parts(messages: Iterable[pb.Query | pb.Triple], max_count: int) -> Iterator[list[Any]]:
    part: list[Any] = []
    size = 0
    for message in messages:
        if part and (len(part) == max_count or size + message.ByteSize() > _MAX_REQUEST_BYTES):
            yield part
            part, size = [], 0
        part.append(message)
        size += message.ByteSize()
    if part:
        yield part
