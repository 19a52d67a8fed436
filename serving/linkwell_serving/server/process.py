"""The life of one process that answers calls: load, serve, drain."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Any

from linkwell_serving.server.credentials import Credentials
from linkwell_serving.server.grpc_port import GrpcPort
from linkwell_serving.server.health import Health
from linkwell_serving.server.metrics import Metrics
from linkwell_serving.server.models import Models
from linkwell_serving.server.scheduler import Scheduler
from linkwell_serving.server.service import TURN, Service
from linkwell_serving.server.settings import ServerSettings
from linkwell_serving.server.watchdog import TICK_SECONDS, Watchdog

_QUIET_SECONDS = 1

log = logging.getLogger(__name__)


async def answer_calls(
    settings: ServerSettings, health: Health, stop: asyncio.Event, on_ready: Callable[[], None]
) -> None:
    """Until `stop`. No port that gives answers opens before the model is warm."""
    credentials, metrics = Credentials(settings), Metrics(is_shared=settings.workers > 1)
    models = Models(settings, credentials, metrics)
    stopped: asyncio.Future[Any] = asyncio.ensure_future(stop.wait())
    async with AsyncExitStack() as stack:
        loaded = models.start()
        stack.callback(models.close)
        await asyncio.wait([loaded, stopped], return_when=asyncio.FIRST_COMPLETED)
        if stop.is_set():
            loaded.cancel()
            return
        loaded.result()

        scheduler = Scheduler(TURN, settings.max_queue, metrics.batch_size.observe)
        stack.callback(scheduler.close)
        if settings.http_port is not None:
            from linkwell_serving.server.http_port import http_port

            await stack.enter_async_context(
                http_port(settings, settings.http_port, health, credentials, metrics)
            )
        faulted, service = threading.Event(), Service(models.current, scheduler)
        port = GrpcPort(settings, service, scheduler, health, credentials, metrics, faulted.set)
        health.set(True)
        port.server.start()
        port.methods.start()
        stack.callback(port.methods.close)
        stack.push_async_callback(_drain, port, health, settings.grace)
        on_ready()

        watchdog = Watchdog(scheduler, models, faulted)
        while not (await asyncio.wait([stopped], timeout=TICK_SECONDS))[0]:
            metrics.set_depths(scheduler.depths)
            watchdog.tick()


async def _drain(port: GrpcPort, health: Health, grace: float) -> None:
    health.set(False)
    log.info("Finishing the accepted calls.")
    drained, started = port.server.stop(grace), time.monotonic()
    last_busy = started
    try:
        # Health and reflection streams never end by themselves, and are not waited for.
        while not drained.is_set() and (now := time.monotonic()) < min(
            started + grace, last_busy + _QUIET_SECONDS
        ):
            last_busy = now if port.methods.open_calls else last_busy
            await asyncio.sleep(0.01)
    finally:
        port.server.stop(0).wait(_QUIET_SECONDS)
