"""Health and metrics over HTTP, with the TLS and the tokens of the gRPC port."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler

from linkwell_serving.server.credentials import NEEDS_TOKEN, Credentials
from linkwell_serving.server.health import Health
from linkwell_serving.server.metrics import Metrics
from linkwell_serving.server.ports import cannot_listen
from linkwell_serving.server.settings import ServerSettings

_HEALTH = "/health"
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"

log = logging.getLogger(__name__)
# aiohttp quotes the lines of a malformed request, and one of them may hold a token.
_unheard = logging.Logger(f"{__name__}.protocol", logging.CRITICAL + 1)


@asynccontextmanager
async def http_port(
    settings: ServerSettings, port: int, health: Health, credentials: Credentials, metrics: Metrics
) -> AsyncIterator[None]:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path != _HEALTH and not credentials.admits(request.headers.get("Authorization")):
            raise web.HTTPUnauthorized(text=NEEDS_TOKEN, headers={"WWW-Authenticate": "Bearer"})
        try:
            return await handler(request)
        except web.HTTPException:
            raise
        except Exception:
            log.exception("an HTTP request failed")
            raise web.HTTPInternalServerError() from None

    async def get_health(request: web.Request) -> web.Response:
        if health.is_serving:
            return web.json_response({"status": "SERVING"})
        return web.json_response({"status": "NOT_SERVING"}, status=503)

    async def get_metrics(request: web.Request) -> web.Response:
        page = await asyncio.to_thread(metrics.page)
        return web.Response(body=page, headers={"Content-Type": _METRICS_TYPE})

    app = web.Application(middlewares=[guard])
    app.add_routes([web.get(_HEALTH, get_health), web.get("/metrics", get_metrics)])
    runner = web.AppRunner(app, access_log=None, logger=_unheard, shutdown_timeout=1)
    await runner.setup()
    try:
        tls, is_shared = credentials.for_http(), settings.workers > 1
        site = web.TCPSite(runner, settings.host, port, ssl_context=tls, reuse_port=is_shared)
        try:
            await site.start()
        except OSError as error:
            raise cannot_listen(settings, port, error.strerror) from error
        yield
    finally:
        await runner.cleanup()
