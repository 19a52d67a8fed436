"""The life of one process that answers calls: load, serve, drain."""

import asyncio
import logging
import math
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AsyncExitStack
from typing import Any

import grpc

from linkwell_core.errors import ModelError, OverloadedError
from linkwell_serving.server.credentials import Credentials
from linkwell_serving.server.grpc_port import GrpcPort
from linkwell_serving.server.health import Health
from linkwell_serving.server.metrics import Metrics
from linkwell_serving.server.models import Models
from linkwell_serving.server.scheduler import Part, Scheduler, Steps, Task
from linkwell_serving.server.service import TURN, Service
from linkwell_serving.server.settings import ServerSettings

_TICK_SECONDS = 0.25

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
        stack.push_async_callback(_drain, port.server, health, settings.grace)
        on_ready()

        while not (await asyncio.wait([stopped], timeout=_TICK_SECONDS))[0]:
            metrics.set_depths(scheduler.depths)
            if faulted.is_set():
                faulted.clear()
                await _check_still_sound(models, scheduler)


async def _drain(server: grpc.Server, health: Health, grace: float) -> None:
    health.set(False)
    log.info("Finishing the accepted calls.")
    drained = server.stop(grace)
    try:
        while not drained.is_set():
            await asyncio.sleep(0.01)
    finally:
        server.stop(None)


async def _check_still_sound(models: Models, scheduler: Scheduler) -> None:
    """After some CUDA errors every later call fails too, and only a new process recovers."""

    def steps() -> Steps:
        yield Part(models.current().replay_probes)

    checked: Future[Exception | None] = Future()
    scheduler.begin(Task(steps(), math.inf, checked.set_result))
    if (error := await asyncio.wrap_future(checked)) and not isinstance(error, OverloadedError):
        raise ModelError(f"the model no longer passes its checks: {error}")
