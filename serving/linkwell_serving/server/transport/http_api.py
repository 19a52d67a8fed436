"""The service's methods as JSON over HTTP."""

import asyncio
import ipaddress
import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from aiohttp import web
from google.protobuf import json_format

from linkwell_core.errors import InputError, OverloadedError, UnavailableError
from linkwell_serving.server.heavy_work import heavy_work
from linkwell_serving.server.limits import MAX_HTTP_CALLS, MAX_REQUEST_BYTES
from linkwell_serving.server.settings import ServerSettings
from linkwell_serving.server.transport.calls import Calls, Failure
from linkwell_serving.server.transport.health import Health
from linkwell_serving.server.transport.http_connections import Connections
from linkwell_serving.server.transport.json_mapping import json_of, request_from
from linkwell_serving.wire import REQUESTS

ERROR_CODES = {
    "INVALID_ARGUMENT": 400,
    "FAILED_PRECONDITION": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "UNIMPLEMENTED": 404,
    "RESOURCE_EXHAUSTED": 429,
    "UNAVAILABLE": 503,
}
# Larger messages are converted on a thread, so that health checks need not wait for them.
_QUICK_BYTES = 8192


class JsonApi:
    def __init__(
        self, settings: ServerSettings, calls: Calls, health: Health, connections: Connections
    ) -> None:
        self._calls, self._health, self._connections = calls, health, connections
        self._is_local_only = not (settings.authenticates or settings.allow_unauthenticated)
        self.open_calls = 0  # whose requests have arrived whole

    async def handle(self, request: web.Request) -> web.Response:
        arrived, method = time.monotonic(), request.match_info["method"]
        if method not in REQUESTS:
            known = ", ".join(REQUESTS)
            return error_response(Failure("UNIMPLEMENTED", f"the methods are {known}"))
        if failure := self._refusal(request, method):
            return error_response(failure)
        size = min(request.content_length or MAX_REQUEST_BYTES, MAX_REQUEST_BYTES)
        self._connections.expect_body(request, size)
        try:
            body = await request.read()
        except web.HTTPRequestEntityTooLarge:
            reason = f"a request may have {MAX_REQUEST_BYTES:,} bytes"
            return error_response(self._calls.failure(method, OverloadedError.status, reason), 413)
        except web.RequestPayloadError as error:
            return self._malformed(method, error)
        if failure := self._refusal(request, method):  # a token may have been revoked meanwhile
            return error_response(failure)
        self._connections.keep(request)
        self.open_calls += 1
        try:
            return await self._respond(method, body, arrived)
        finally:
            self.open_calls -= 1

    async def _respond(self, method: str, body: bytes, arrived: float) -> web.Response:
        calls = self._calls
        try:
            message = await _converted(request_from, method, body)
        # The last is protobuf's, for a key that is not Unicode.
        except (json_format.ParseError, ValueError, RecursionError, SystemError) as error:
            return self._malformed(method, error)

        ended: Future[bytes | Failure] = Future()
        ended.set_running_or_notify_cancel()
        task = calls.task(method, message, arrived, math.inf, ended.set_result)
        calls.scheduler.begin(task)
        try:
            outcome = await asyncio.wrap_future(ended)
        except asyncio.CancelledError:
            calls.scheduler.cancel(task)
            raise
        if isinstance(outcome, Failure):
            return error_response(outcome)
        return web.json_response(text=await _converted(json_of, method, outcome))

    def _malformed(self, method: str, error: Exception) -> web.Response:
        reason = f"not a {method}Request in JSON: {error!s:.300}"
        return error_response(self._calls.failure(method, InputError.status, reason))

    def _refusal(self, request: web.Request, method: str) -> Failure | None:
        # Any web page that the user opens can reach loopback. It cannot send JSON there without
        # asking first, unless it points a name of its own at this address.
        if self._is_local_only and not _is_loopback(request.headers.get("Host", "")):
            reason = "ask by localhost or its address, or give the server authentication"
            return self._calls.failure(method, "PERMISSION_DENIED", reason)
        names = partial(_certified_names, request)
        if failure := self._calls.refusal(method, request.headers.get("Authorization"), names):
            return failure
        if not self._health.is_serving:
            return self._calls.failure(method, UnavailableError.status, "the server is stopping")
        if self.open_calls >= MAX_HTTP_CALLS:
            reason = f"{MAX_HTTP_CALLS} calls over HTTP are open; try again shortly"
            return self._calls.failure(method, OverloadedError.status, reason)
        if request.content_type != "application/json":
            reason = "send the header Content-Type: application/json"
            return self._calls.failure(method, InputError.status, reason)
        return None


def error_response(failure: Failure, code: int | None = None) -> web.Response:
    code = code or ERROR_CODES.get(failure.status, 500)
    headers = {"WWW-Authenticate": "Bearer"} if code == 401 else None
    return web.json_response(failure._asdict(), status=code, headers=headers)


def _certified_names(request: web.Request) -> list[str]:
    """As gRPC takes them."""
    certificate = request.get_extra_info("peercert") or {}
    subject = (pair for part in certificate.get("subject", ()) for pair in part)
    common = [name for kind, name in subject if kind == "commonName"]
    return [name for _, name in certificate.get("subjectAltName", ())] or common


def _is_loopback(host: str) -> bool:
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    with suppress(ValueError):
        return ipaddress.ip_address(name).is_loopback
    return name.lower() == "localhost"


async def _converted(convert: Callable[[str, bytes], Any], method: str, message: bytes) -> Any:
    if len(message) < _QUICK_BYTES:
        return convert(method, message)
    return await asyncio.to_thread(heavy_work()(convert), method, message)
