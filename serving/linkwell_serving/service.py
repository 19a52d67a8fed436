"""The gRPC methods: parse, call the predictor, format."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import asdict
from typing import Any, TypeVar

import grpc
from google.protobuf.message import DecodeError, Message

from linkwell_core.errors import InputError, LinkwellError, UnknownNameError
from linkwell_core.paths.evidence import Evidence, in_words
from linkwell_serving.answers import Options, Query
from linkwell_serving.batching import Batcher
from linkwell_serving.generated import link_prediction_pb2 as pb
from linkwell_serving.predictor import Predictor
from linkwell_serving.ranker import BATCH_SIZE, Ranking

SERVICE = pb.DESCRIPTOR.services_by_name["LinkPredictionService"]
MAX_BATCH_SIZE = 10_000
MAX_PREDICTIONS = 100_000
MAX_EXPLAINED_PREDICTIONS = 1000
_MAX_WAITING = 4096

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")


def _handler(method: Callable[[Any], Awaitable[Message]], request_type: type[Message]) -> Any:
    """Turns errors into statuses. Only messages written for users reach the client."""

    async def handle(request: bytes, context: Any) -> bytes:
        try:
            # Left to gRPC, a request that cannot be parsed would end as UNKNOWN.
            return (await method(request_type.FromString(request))).SerializeToString()
        except DecodeError:
            status, message = InputError.status, f"not a {request_type.__name__} in valid UTF-8"
        except Exception as error:
            status, message = "INTERNAL", "internal error; see the server's log"
            if isinstance(error, LinkwellError) and error.status != status:
                status, message = error.status, str(error)
            else:
                log.exception("%s failed", method.__name__)
        context.set_code(grpc.StatusCode[status])
        context.set_details(message)
        return b""

    return grpc.unary_unary_rpc_method_handler(handle)


class Service:
    def __init__(self, predictor: Predictor, executor: Executor) -> None:
        self._predictor = predictor
        self._executor = executor
        self._batcher = Batcher(predictor.search, executor, BATCH_SIZE, _MAX_WAITING)
        self._names = predictor.vocabulary.entities.names
        self._version = predictor.bundle.model_version

    def add_to(self, server: grpc.aio.Server) -> None:
        handlers = {
            rpc.name: _handler(getattr(self, rpc.name), getattr(pb, rpc.input_type.name))
            for rpc in SERVICE.methods
        }
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)]
        )

    async def PredictTail(self, request: pb.PredictTailRequest) -> pb.PredictTailResponse:
        response = pb.PredictTailResponse(model_version=self._version)
        self._fill(response, await self._rank(Query(request.head, request.relation), request))
        return response

    async def PredictHead(self, request: pb.PredictHeadRequest) -> pb.PredictHeadResponse:
        response = pb.PredictHeadResponse(model_version=self._version)
        self._fill(response, await self._rank(Query(None, request.relation, request.tail), request))
        return response

    async def PredictBatch(self, request: pb.PredictBatchRequest) -> pb.PredictBatchResponse:
        options = self._predictor.checked(_options(request))
        _check_size(len(request.queries), options.k, options.explain)
        response = pb.PredictBatchResponse(model_version=self._version)
        for part in _parts(request.queries):
            queries = [Query(query.head, query.relation, query.tail) for query in part]
            for outcome in await self._in_turn(self._predictor.rank_batch, queries, options):
                if isinstance(outcome, InputError):
                    error = pb.QueryError(status=outcome.status, message=str(outcome))
                    response.results.add(error=error)
                else:
                    self._fill(response.results.add(), outcome)
        return response

    async def ScoreTriples(self, request: pb.ScoreTriplesRequest) -> pb.ScoreTriplesResponse:
        _check_size(len(request.triples))
        response = pb.ScoreTriplesResponse(model_version=self._version)
        for part in _parts(request.triples):
            triples = [(triple.head, triple.relation, triple.tail) for triple in part]
            for score in await self._in_turn(self._predictor.score_triples, triples):
                response.scores.add(**score._asdict())
        return response

    async def Explain(self, request: pb.ExplainRequest) -> pb.ExplainResponse:
        arguments = request.head, request.relation, request.tail, request.max_paths
        triple, evidence = await self._in_turn(self._predictor.explain, *arguments)
        return pb.ExplainResponse(
            evidence=_evidence(evidence), triple=triple._asdict(), model_version=self._version
        )

    async def GetModelInfo(self, request: pb.GetModelInfoRequest) -> pb.GetModelInfoResponse:
        limits = pb.Limits(
            max_batch_size=MAX_BATCH_SIZE,
            max_predictions=MAX_PREDICTIONS,
            max_explained_predictions=MAX_EXPLAINED_PREDICTIONS,
        )
        return pb.GetModelInfoResponse(**asdict(self._predictor.model_info()), limits=limits)

    async def _rank(
        self, query: Query, request: pb.PredictTailRequest | pb.PredictHeadRequest
    ) -> Ranking:
        arguments = query, _options(request)
        try:
            lookup = self._predictor.resolve(*arguments, suggest=False)
        except UnknownNameError:
            # Raises again, with near names; finding those would stall the event loop.
            lookup = await asyncio.to_thread(self._predictor.resolve, *arguments)
        _check_size(1, lookup.k, lookup.explain)
        return await self._batcher.submit(lookup)

    async def _in_turn(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Run one part of a bulk call. Single calls get the executor between parts."""
        return await asyncio.get_running_loop().run_in_executor(self._executor, work, *arguments)

    def _fill(
        self,
        message: pb.PredictTailResponse | pb.PredictHeadResponse | pb.QueryResult,
        ranking: Ranking,
    ) -> None:
        add, names = message.predictions.add, self._names
        for at, score, probability, known, paths in zip(*ranking, strict=True):
            prediction = add(entity=names[at], score=score, probability=probability)
            if known:
                prediction.known = True
            if paths is not None:
                prediction.evidence.CopyFrom(_evidence(paths))


def _options(
    request: pb.PredictTailRequest | pb.PredictHeadRequest | pb.PredictBatchRequest,
) -> Options:
    options = request.options
    return Options(request.k, options.include_known, options.explain)


def _check_size(queries: int, k: int = 1, explain: bool = False) -> None:
    if queries > MAX_BATCH_SIZE:
        raise InputError(f"a call may hold {MAX_BATCH_SIZE:,} items, not {queries:,}")
    limit = MAX_EXPLAINED_PREDICTIONS if explain else MAX_PREDICTIONS
    if queries * k > limit:
        raise InputError(
            f"a reply may hold {limit:,} predictions{' with evidence' * explain}, not "
            f"{queries * k:,}; lower k, or send fewer queries"
        )


def _evidence(evidence: Sequence[Evidence]) -> pb.Evidence:
    message = pb.Evidence(text=in_words(evidence))
    for path in evidence:
        facts = [fact._asdict() for fact in path.facts]
        message.paths.add(**path._asdict() | {"facts": facts, "confidence": path.confidence})
    return message


def _parts(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    return (items[start : start + BATCH_SIZE] for start in range(0, len(items), BATCH_SIZE))
