"""The HTTP port: calls as JSON, the explorer, metrics and health, with gRPC's TLS and tokens."""

import asyncio
import logging
import math
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib.resources import files

from aiohttp import web
from aiohttp.typedefs import Handler

from linkwell_core.errors import AuthenticationError
from linkwell_serving.server.limits import MAX_REQUEST_BYTES
from linkwell_serving.server.log import ServerLog
from linkwell_serving.server.settings import ServerSettings
from linkwell_serving.server.transport.calls import INTERNAL_FAILURE, Calls, Failure
from linkwell_serving.server.transport.credentials import NEEDS_TOKEN
from linkwell_serving.server.transport.health import Health
from linkwell_serving.server.transport.http_api import JsonApi, error_response
from linkwell_serving.server.transport.http_connections import Connections
from linkwell_serving.server.transport.openapi import document
from linkwell_serving.server.transport.origins import cross_origin_headers, preflight
from linkwell_serving.server.transport.ports import cannot_listen, family_of

_BACKLOG = 1024
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# They hold nothing of the graph, so they need no token; the page asks for one.
_EXPLORER = files("linkwell_serving.server") / "explorer"
_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}

log = ServerLog(__name__)
# aiohttp quotes the lines of a malformed request, and one of them may hold a token.
_unheard = logging.Logger(f"{__name__}.protocol", logging.CRITICAL + 1)


@asynccontextmanager
async def http_port(
    settings: ServerSettings, port: int, calls: Calls, health: Health
) -> AsyncIterator[JsonApi]:
    async def get_health(request: web.Request) -> web.Response:
        if health.is_serving:
            return web.json_response({"status": "SERVING"})
        return web.json_response({"status": "NOT_SERVING"}, status=503)

    async def get_metrics(request: web.Request) -> web.Response:
        if not calls.credentials.admits(request.headers.get("Authorization")):
            return error_response(Failure(AuthenticationError.status, NEEDS_TOKEN))
        page = await asyncio.to_thread(calls.metrics.page)
        return web.Response(body=page, headers={"Content-Type": _METRICS_TYPE})

    async def get_openapi(request: web.Request) -> web.Response:
        return web.json_response(document(needs_token=settings.token_file is not None))

    @web.middleware
    async def around(request: web.Request, handler: Handler) -> web.StreamResponse:
        connections.expect_next(request, 0)
        try:
            response = await handler(request)
        except web.HTTPException:
            raise
        except Exception:
            log.exception("an HTTP request failed")
            response = error_response(INTERNAL_FAILURE)
        response.headers.update(_HEADERS)
        if settings.allow_origins:
            response.headers.update(cross_origin_headers(request, settings.allow_origins))
        connections.expect_next(request, response.content_length or 0)
        return response

    connections = Connections()
    api = JsonApi(settings, calls, health, connections)
    app = web.Application(middlewares=[around], client_max_size=MAX_REQUEST_BYTES)
    app.add_routes([web.get("/health", get_health), web.get("/metrics", get_metrics)])
    app.add_routes([web.post("/v1/{method}", api.handle)])
    app.add_routes(
        [web.get("/openapi.json", get_openapi), web.get("/", partial(_file, "index.html"))]
    )
    app.add_routes(web.get(f"/{own.name}", partial(_file, own.name)) for own in _EXPLORER.iterdir())
    if settings.allow_origins:
        app.add_routes([web.options("/v1/{method}", preflight)])
    runner = web.AppRunner(
        app, access_log=None, logger=_unheard, shutdown_timeout=1, handler_cancellation=True
    )
    await runner.setup()
    assert runner.server is not None
    with _listener(settings, port) as listener:
        accepting = connections.accept(listener, runner.server, calls.credentials.for_http())
        tasks = asyncio.create_task(accepting), asyncio.create_task(connections.sweep())
        try:
            yield api
        finally:
            for task in tasks:
                task.cancel()
            await runner.cleanup()
            connections.close_overdue(math.inf)


def _listener(settings: ServerSettings, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (settings.host, port),
            family=family_of(settings),
            backlog=_BACKLOG,
            reuse_port=settings.workers > 1,
        )
    except OSError as error:
        raise cannot_listen(settings, port, error.strerror) from error
    listener.setblocking(False)
    return listener


async def _file(name: str, request: web.Request) -> web.Response:
    content, kind = (_EXPLORER / name).read_bytes(), _TYPES[name.rpartition(".")[2]]
    return web.Response(body=content, content_type=kind, charset="utf-8")
