"""Carries the service over gRPC, with health, reflection and the check of tokens."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import grpc

from linkwell_core.errors import InputError
from linkwell_serving.server.limits import MAX_REQUEST_BYTES, REQUEST_SECONDS
from linkwell_serving.server.settings import ServerSettings
from linkwell_serving.server.transport.calls import Calls, Failure
from linkwell_serving.server.transport.credentials import NEEDS_TOKEN, Credentials
from linkwell_serving.server.transport.health import HEALTH_SERVICE, HEALTH_THREADS, Health
from linkwell_serving.server.transport.ports import listen
from linkwell_serving.server.transport.reflection import add_reflection
from linkwell_serving.server.transport.unary import UnaryCall, UnaryMethods
from linkwell_serving.wire import SERVICE

_OPTIONS = {
    "grpc.max_receive_message_length": MAX_REQUEST_BYTES,
    "grpc.server_handshake_timeout_ms": 1000 * REQUEST_SECONDS,
    # A channel keeps its connection, so without an end new workers and replicas get no calls.
    "grpc.max_connection_age_ms": 5 * 60_000,
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.http2.min_ping_interval_without_data_ms": 10_000,
    # Past this many unseen calls the core cancels some, so it must outlast a burst.
    "grpc.server.max_pending_requests": 10_000,
    "grpc.server.max_pending_requests_hard_limit": 20_000,
}


class GrpcPort:
    def __init__(self, settings: ServerSettings, calls: Calls, health: Health) -> None:
        self._calls = calls
        # With port reuse, a second server would silently take half of the connections.
        options = _OPTIONS | {"grpc.so_reuseport": int(settings.workers > 1)}
        self.server = grpc.server(
            ThreadPoolExecutor(HEALTH_THREADS, "linkwell-grpc"),
            interceptors=[_Guard(calls.credentials)],
            options=list(options.items()),
        )
        health.add_to(self.server)
        add_reflection(self.server, [SERVICE, HEALTH_SERVICE])
        names = (rpc.name for rpc in SERVICE.methods)
        self.methods = UnaryMethods(
            self.server, {f"/{SERVICE.full_name}/{n}": partial(self._admit, n) for n in names}
        )
        listen(self.server, settings, settings.port, calls.credentials.for_grpc())

    def start(self) -> list[threading.Thread]:
        """The threads that take its calls: grpcio's, which has its function's name, and ours."""
        before = set(threading.enumerate())
        self.server.start()
        self.methods.start()
        theirs = [t for t in set(threading.enumerate()) - before if t.name.endswith("(_serve)")]
        return [*theirs, *self.methods.threads]

    def _admit(self, method: str, call: UnaryCall) -> None:
        if refusal := self._calls.refusal(
            method, call.header("authorization"), call.certified_names
        ):
            call.fail(*refusal)
        else:
            call.read(partial(self._begin, method, call))

    def _begin(self, method: str, call: UnaryCall, request: bytes | None) -> None:
        calls = self._calls
        if request is None:  # if it was too large or its client left, the core has ended the call
            call.fail(*calls.failure(method, InputError.status, "the call holds no request"))
            return
        task = calls.task(method, request, call.arrived, call.deadline, partial(_end, call))
        call.watch(partial(calls.scheduler.cancel, task))
        calls.scheduler.begin(task, is_alone=self.methods.open_calls == 1)


def _end(call: UnaryCall, outcome: bytes | Failure) -> None:
    if isinstance(outcome, bytes):
        call.reply(outcome)
    else:
        call.fail(*outcome)


class _Guard(grpc.ServerInterceptor):
    """Of what grpcio itself serves, only health is open."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials

    def intercept_service(self, continuation: Any, details: Any) -> Any:
        is_open = details.method.startswith(f"/{HEALTH_SERVICE.full_name}/")
        authorization = dict(details.invocation_metadata).get("authorization")
        if is_open or self._credentials.admits(authorization):
            return continuation(details)
        return grpc.stream_unary_rpc_method_handler(
            lambda _, context: context.abort(grpc.StatusCode.UNAUTHENTICATED, NEEDS_TOKEN)
        )
