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
from linkwell_serving.answers import Query, answer_count
from linkwell_serving.batching import Batcher
from linkwell_serving.generated import link_prediction_pb2 as pb
from linkwell_serving.index import Ranking
from linkwell_serving.predictor import BATCH_SIZE, Predictor

SERVICE = pb.DESCRIPTOR.services_by_name["LinkPredictionService"]
MAX_BATCH_SIZE = 10_000
MAX_PREDICTIONS = 100_000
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
        self._check_size(len(request.queries), request.k)
        response = pb.PredictBatchResponse(model_version=self._version)
        for part in _parts(request.queries):
            queries = [Query(query.head, query.relation, query.tail) for query in part]
            arguments = queries, request.k, request.options.include_known
            for outcome in await self._in_turn(self._predictor.rank_batch, *arguments):
                if isinstance(outcome, InputError):
                    error = pb.QueryError(status=outcome.status, message=str(outcome))
                    response.results.add(error=error)
                else:
                    self._fill(response.results.add(), outcome)
        return response

    async def ScoreTriples(self, request: pb.ScoreTriplesRequest) -> pb.ScoreTriplesResponse:
        self._check_size(len(request.triples), k=1)
        response = pb.ScoreTriplesResponse(model_version=self._version)
        for part in _parts(request.triples):
            triples = [(triple.head, triple.relation, triple.tail) for triple in part]
            for score in await self._in_turn(self._predictor.score_triples, triples):
                response.scores.add(score=score)
        return response

    async def GetModelInfo(self, request: pb.GetModelInfoRequest) -> pb.GetModelInfoResponse:
        limits = pb.Limits(max_batch_size=MAX_BATCH_SIZE, max_predictions=MAX_PREDICTIONS)
        return pb.GetModelInfoResponse(**asdict(self._predictor.model_info()), limits=limits)

    async def _rank(
        self, query: Query, request: pb.PredictTailRequest | pb.PredictHeadRequest
    ) -> Ranking:
        arguments = query, request.k, request.options.include_known
        try:
            lookup = self._predictor.resolve(*arguments, suggest=False)
        except UnknownNameError:
            # Raises again, with near names; finding those would stall the event loop.
            lookup = await asyncio.to_thread(self._predictor.resolve, *arguments)
        self._check_size(1, lookup.k)
        return await self._batcher.submit(lookup)

    async def _in_turn(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Run one part of a bulk call. Single calls get the executor between parts."""
        return await asyncio.get_running_loop().run_in_executor(self._executor, work, *arguments)

    def _check_size(self, queries: int, k: int) -> None:
        if queries > MAX_BATCH_SIZE:
            raise InputError(f"a call may hold {MAX_BATCH_SIZE:,} items, not {queries:,}")
        if (wanted := queries * answer_count(k, len(self._names))) > MAX_PREDICTIONS:
            raise InputError(
                f"a reply may hold {MAX_PREDICTIONS:,} predictions, not {wanted:,}; "
                "lower k, or send fewer queries"
            )

    def _fill(
        self,
        message: pb.PredictTailResponse | pb.PredictHeadResponse | pb.QueryResult,
        ranking: Ranking,
    ) -> None:
        add, names = message.predictions.add, self._names
        for at, score in zip(*ranking, strict=True):
            add(entity=names[at], score=score)


def _parts(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    return (items[start : start + BATCH_SIZE] for start in range(0, len(items), BATCH_SIZE))
