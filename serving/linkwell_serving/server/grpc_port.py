"""Carries the service over gRPC, with health, reflection and the check of tokens."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import grpc
from grpc_reflection.v1alpha import reflection

from linkwell_core.errors import AuthenticationError, InputError, LinkwellError, OverloadedError
from linkwell_serving.server.credentials import NEEDS_TOKEN, Credentials
from linkwell_serving.server.health import HEALTH_SERVICE, HEALTH_THREADS, Health
from linkwell_serving.server.limits import MAX_REQUEST_BYTES
from linkwell_serving.server.metrics import Metrics
from linkwell_serving.server.ports import listen
from linkwell_serving.server.scheduler import CancelledError, ExpiredError, Scheduler, Task
from linkwell_serving.server.service import SERVICE, SINGLE_METHODS, Service
from linkwell_serving.server.settings import ServerSettings
from linkwell_serving.server.unary import UnaryCall, UnaryMethods

_OPTIONS = {
    "grpc.max_receive_message_length": MAX_REQUEST_BYTES,
    # A channel keeps its connection, so without an end new workers and replicas get no calls.
    "grpc.max_connection_age_ms": 5 * 60_000,
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.http2.min_ping_interval_without_data_ms": 10_000,
    # Past this many unseen calls the core cancels some, so it must outlast a burst.
    "grpc.server.max_pending_requests": 10_000,
    "grpc.server.max_pending_requests_hard_limit": 20_000,
}
_CLOCK_SLACK = 0.05  # a client's clock may end a call this long before ours would

log = logging.getLogger(__name__)


class GrpcPort:
    def __init__(
        self,
        settings: ServerSettings,
        service: Service,
        scheduler: Scheduler,
        health: Health,
        credentials: Credentials,
        metrics: Metrics,
        on_fault: Callable[[], None],
    ) -> None:
        """`on_fault` hears of each failure that is not the caller's."""
        self._service, self._scheduler, self._credentials = service, scheduler, credentials
        self._metrics, self._on_fault = metrics, on_fault
        # With port reuse, a second server would silently take half of the connections.
        options = _OPTIONS | {"grpc.so_reuseport": int(settings.workers > 1)}
        self.server = grpc.server(
            ThreadPoolExecutor(HEALTH_THREADS, "linkwell-grpc"),
            interceptors=[_Guard(credentials)],
            options=list(options.items()),
        )
        health.add_to(self.server)
        services = SERVICE.full_name, HEALTH_SERVICE, reflection.SERVICE_NAME
        reflection.enable_server_reflection(services, self.server)
        names = (rpc.name for rpc in SERVICE.methods)
        self.methods = UnaryMethods(
            self.server, {f"/{SERVICE.full_name}/{n}": partial(self._admit, n) for n in names}
        )
        listen(self.server, settings, settings.port, credentials.for_grpc())

    def _admit(self, method: str, call: UnaryCall) -> None:
        """A call that is refused here costs little, since its request is never read."""
        if not self._credentials.admits(call.header("authorization")):
            self._fail(method, call, AuthenticationError.status, NEEDS_TOKEN)
        elif method != "GetModelInfo" and (
            refusal := self._scheduler.refusal(method in SINGLE_METHODS)
        ):
            self._fail(method, call, OverloadedError.status, refusal)
        else:
            call.read(partial(self._begin, method, call))

    def _begin(self, method: str, call: UnaryCall, request: bytes | None) -> None:
        if request is None:  # if it was too large or its client left, the core has ended the call
            self._fail(method, call, InputError.status, "the call holds no request")
            return
        steps = self._service.answer(method, request)
        task = Task(steps, call.deadline, partial(self._end, method, call), len(request))
        call.watch(partial(self._scheduler.cancel, task))
        self._scheduler.begin(task)

    def _end(self, method: str, call: UnaryCall, outcome: bytes | Exception) -> None:
        """Only messages written for users reach the client."""
        if isinstance(outcome, bytes):
            self._metrics.count_call(method, "OK", time.monotonic() - call.arrived)
            call.reply(outcome)
        elif (
            isinstance(outcome, CancelledError) and call.deadline < time.monotonic() + _CLOCK_SLACK
        ):
            self._fail(method, call, ExpiredError.status, "")
        elif isinstance(outcome, LinkwellError) and outcome.status != "INTERNAL":
            self._fail(method, call, outcome.status, str(outcome))
        else:
            log.error("%s failed", method, exc_info=outcome)
            self._fail(method, call, "INTERNAL", "internal error; see the server's log")
            self._on_fault()

    def _fail(self, method: str, call: UnaryCall, status: str, details: str) -> None:
        self._metrics.count_call(method, status)
        call.fail(status, details)


class _Guard(grpc.ServerInterceptor):
    """Of what grpcio itself serves, only health is open."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials

    def intercept_service(self, continuation: Any, details: Any) -> Any:
        is_open = details.method.startswith(f"/{HEALTH_SERVICE}/")
        if is_open or self._credentials.admits(
            dict(details.invocation_metadata).get("authorization")
        ):
            return continuation(details)
        return grpc.stream_unary_rpc_method_handler(
            lambda _, context: context.abort(grpc.StatusCode.UNAUTHENTICATED, NEEDS_TOKEN)
        )
