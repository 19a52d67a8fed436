"""The life of one process that answers calls: load, serve, drain."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Any, Protocol

import grpc

from linkwell_serving.server.calls import Calls
from linkwell_serving.server.loader import Models
from linkwell_serving.server.log import ServerLog
from linkwell_serving.server.metrics import Metrics
from linkwell_serving.server.scheduler import Scheduler
from linkwell_serving.server.service import TURN, Service
from linkwell_serving.server.settings import ServerSettings
from linkwell_serving.server.transport.credentials import Credentials
from linkwell_serving.server.transport.grpc_port import GrpcPort
from linkwell_serving.server.transport.health import Health
from linkwell_serving.server.watchdog import TICK_SECONDS, Watchdog

_QUIET_SECONDS = 1

log = ServerLog(__name__)


class _Carrier(Protocol):
    open_calls: int


async def answer_calls(
    settings: ServerSettings, health: Health, stop: asyncio.Event, on_ready: Callable[[], None]
) -> None:
    """Until `stop`. No port that gives answers opens before the model is warm."""
    credentials, metrics = Credentials(settings), Metrics(is_shared=settings.workers > 1)
    models = Models(settings, metrics)
    stopped: asyncio.Future[Any] = asyncio.ensure_future(stop.wait())
    async with AsyncExitStack() as stack:
        stack.enter_context(credentials.watched())
        loaded = models.start()
        stack.callback(models.close)
        await asyncio.wait([loaded, stopped], return_when=asyncio.FIRST_COMPLETED)
        if stop.is_set():
            loaded.cancel()
            return
        loaded.result()

        scheduler = Scheduler(TURN, settings.max_queue, metrics.batch_size.observe)
        stack.callback(scheduler.close)
        faulted, service = threading.Event(), Service(models.current, scheduler)
        calls = Calls(service, scheduler, credentials, metrics, faulted.set)
        port = GrpcPort(settings, calls, health, credentials)
        scheduler.give_way = port.methods.let_catch_up
        carriers: list[_Carrier] = [port.methods]
        if settings.http_port is not None:
            from linkwell_serving.server.transport.http_port import http_port

            opened = http_port(settings, settings.http_port, calls, health, credentials, metrics)
            carriers.append(await stack.enter_async_context(opened))
        health.set(True)
        threads = [models.thread, *scheduler.threads, *port.start()]
        stack.callback(port.methods.close)
        stack.push_async_callback(_drain, port.server, carriers, health, settings.grace)
        stack.callback(setattr, port.methods, "is_draining", True)
        on_ready()

        watchdog = Watchdog(scheduler, models, credentials, threads, faulted)
        while not (await asyncio.wait([stopped], timeout=TICK_SECONDS))[0]:
            metrics.set_depths(scheduler.depths)
            watchdog.tick()


async def _drain(
    server: grpc.Server, carriers: list[_Carrier], health: Health, grace: float
) -> None:
    health.set(False)
    drained, started = server.stop(grace), time.monotonic()
    log.info("Finishing the accepted calls.")
    last_busy = started
    try:
        while (now := time.monotonic()) < started + grace:
            if any(carrier.open_calls for carrier in carriers):
                last_busy = now
            # Health and reflection streams never end by themselves, and are not waited for.
            elif drained.is_set() or now > last_busy + _QUIET_SECONDS:
                return
            await asyncio.sleep(0.01)
    finally:
        server.stop(0).wait(_QUIET_SECONDS)
