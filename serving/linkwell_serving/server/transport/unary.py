"""Takes unary calls straight from gRPC's core, on one thread at a time.

grpcio's own servers spend four times as long on a call, or on refusing one. Under overload they
fall behind, and the core then ends calls as CANCELLED, uncounted. This is the only file that
uses grpcio's private layer; TLS, health, reflection and shutdown stay with its public server.
"""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import grpc
from grpc._cython import cygrpc  # type: ignore[attr-defined]

from linkwell_serving.server.log import ServerLog

CALLS_THREAD = "linkwell-calls"
_REQUESTS_AHEAD = 64  # of each method: the calls that the core may hand over unasked
_POLL_SECONDS, _RELIEF_SECONDS = 0.1, 0.01
_LARGE_REPLY_BYTES, _SOCKET_BYTES = 2**14, 2**22
_LEAST_HOLD_SECONDS, _SLOW_BYTES_PER_SECOND = 0.25, 2**20
_QUIET_SECONDS, _MAX_HOLD_SECONDS = 0.1, 0.5
_STATUS_CODES = {code.name: code.value[0] for code in grpc.StatusCode}

log = ServerLog(__name__)


class UnaryCall:
    """End it once, with `reply` or `fail`, from any thread."""

    __slots__ = ("_call", "_is_open", "_metadata", "_methods", "arrived", "deadline")

    def __init__(self, event: Any, methods: "UnaryMethods") -> None:
        self._methods, self._is_open = methods, False
        self._call, self._metadata = event.call, event.invocation_metadata
        self.arrived = time.monotonic()
        self.deadline: float = self.arrived + event.call_details.deadline - time.time()

    def header(self, name: str) -> str | None:
        return next((value for key, value in self._metadata if key == name), None)

    def certified_names(self) -> list[str]:
        """Those of the client's certificate: its alternative names, or else its common name."""
        return [name.decode(errors="replace") for name in cygrpc.peer_identities(self._call) or ()]

    def read(self, on_request: Callable[[bytes | None], None]) -> None:
        """`on_request` gets None if no whole message comes."""

        def on_read(event: Any) -> None:
            self._is_open = True
            self._methods.open_calls += 1
            on_request(event.batch_operations[0].message())

        self._start((cygrpc.ReceiveMessageOperation(0),), on_read)

    def watch(self, on_abandoned: Callable[[], object]) -> None:
        """Hear of it if the client cancels, vanishes or runs out of time."""
        self._start(
            (cygrpc.ReceiveCloseOnServerOperation(0),),
            lambda event: event.batch_operations[0].cancelled() and on_abandoned(),
        )

    def reply(self, message: bytes) -> None:
        if not (self._methods.is_draining and self._methods.holds(self, message)):
            self.send(message)

    def send(self, message: bytes) -> None:
        sending = _headers(), cygrpc.SendMessageOperation(message, 0)
        if not self._methods.is_draining or len(message) < _LARGE_REPLY_BYTES:
            self._end("OK", "", *sending)
            return
        # The core closes a connection once its last call is written, and the client's next frame
        # then resets it, with whatever is still on its way. So the status waits for the message.
        seconds = _LEAST_HOLD_SECONDS + min(len(message), _SOCKET_BYTES) / _SLOW_BYTES_PER_SECOND
        seconds = min(seconds, (self.deadline - time.monotonic()) / 2)
        self._start(sending, lambda _: threading.Timer(seconds, self._end, ("OK", "")).start())

    def fail(self, status: str, details: str) -> None:
        self._end(status, details, _headers())

    def _end(self, status: str, details: str, *before: Any) -> None:
        text = details.encode(errors="backslashreplace")
        ending = cygrpc.SendStatusFromServerOperation(None, _STATUS_CODES[status], text, 0)
        # The core cancels a call that is dropped, so this holds it until all is sent.
        self._start((*before, ending), self._on_sent)

    def _on_sent(self, event: Any) -> None:
        self._methods.open_calls -= self._is_open

    def _start(self, operations: tuple[Any, ...], on_done: Callable[[Any], object]) -> None:
        self._call.start_server_batch(operations, on_done)


def _headers() -> Any:
    return cygrpc.SendInitialMetadataOperation(None, 0)


class UnaryMethods:
    """Build it before the server starts; `start` it after, and `close` it once that has stopped."""

    def __init__(
        self, server: grpc.Server, handlers: Mapping[str, Callable[[UnaryCall], None]]
    ) -> None:
        self._core, self._handlers = server._cy_server, handlers  # type: ignore[attr-defined]
        self._queue = cygrpc.CompletionQueue()
        self._core.register_completion_queue(self._queue)
        for method in handlers:
            self._core.register_method(method)
        self._is_closed = self.is_draining = False
        self._caught_up, self._holding = threading.Event(), threading.Lock()
        self._held: list[tuple[UnaryCall, bytes]] | None = None
        self._accepted = 0
        self.open_calls = 0  # from when the request is read until all of the reply is sent
        self._handled: object = None  # the event that the first thread is busy with
        self.threads = [
            threading.Thread(target=run, name=CALLS_THREAD, daemon=True)
            for run in (self._poll, self._relieve)
        ]

    def start(self) -> None:
        for method in [*self._handlers] * _REQUESTS_AHEAD:
            self._request(method)
        for thread in self.threads:
            thread.start()

    def close(self) -> None:
        self._is_closed = True
        for thread in self.threads:
            thread.join(10 * _POLL_SECONDS)  # a query that one computes may be stuck

    @asynccontextmanager
    async def quiet(self) -> AsyncIterator[None]:
        """Keeps replies back until callers send no more, and sends them afterwards.

        When the server stops, the core cancels any call that is on its way. A caller that still
        waits for a reply has none on its way, and hears of the stop before it sends the next.
        """
        held = self._held = []
        self.is_draining = True
        try:
            for _ in range(round(_MAX_HOLD_SECONDS / _QUIET_SECONDS)):
                before = self._accepted
                await asyncio.sleep(_QUIET_SECONDS)
                if self._accepted == before:
                    break
            yield
        finally:
            with self._holding:
                self._held = None
            for call, message in held:
                call.send(message)

    def holds(self, call: UnaryCall, message: bytes) -> bool:
        with self._holding:
            if self._held is None or call.deadline - time.monotonic() < 2 * _MAX_HOLD_SECONDS:
                return False
            self._held.append((call, message))
            return True

    def let_catch_up(self, seconds: float) -> None:
        """If calls have been waiting ever since the last time, pause up to `seconds` for them."""
        self._caught_up.wait(seconds)
        self._caught_up.clear()

    def _request(self, method: str) -> None:
        with suppress(ValueError):  # the server is stopping
            on_call = partial(self._accept, method)
            self._core.request_registered_call(self._queue, self._queue, method, on_call)

    def _accept(self, method: str, event: Any) -> None:
        if event.success:
            self._accepted += 1
            self._request(method)
            self._handlers[method](UnaryCall(event, self))

    def _poll(self) -> None:
        while True:
            if not self._caught_up.is_set():
                while self._take(0):
                    pass
                self._caught_up.set()
            if not self._take(time.time() + _POLL_SECONDS) and self._is_closed:
                return

    def _take(self, deadline: float) -> bool:
        self._handled = self._queue.poll(deadline)
        has_come, self._handled = self._handle(self._handled), None
        return has_come

    def _relieve(self) -> None:
        """Takes the calls for as long as a slow query holds up the first thread."""
        while not self._is_closed:
            before = self._handled
            time.sleep(_RELIEF_SECONDS)
            while before is not None and self._handled is before and not self._is_closed:
                self._handle(self._queue.poll(time.time() + _RELIEF_SECONDS))

    def _handle(self, event: Any) -> bool:
        if event.completion_type != cygrpc.CompletionType.operation_complete:
            return False
        try:
            event.tag(event)
        except Exception:
            log.exception("handling a call failed")
        return True
