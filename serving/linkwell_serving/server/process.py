"""The life of a server's process: claim the ports, load, serve, and drain at SIGINT or SIGTERM."""

import asyncio
import gc
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from linkwell_core.graph.knowledge import MAX_BATCH_SIZE
from linkwell_core.system.interrupts import deferred_interrupts
from linkwell_serving.review.suspects import Suspect, read_suspects
from linkwell_serving.server.limits import MAX_OVERLAY_FACTS
from linkwell_serving.server.loader import LOADING_THREAD, Loader
from linkwell_serving.server.log import ServerLog
from linkwell_serving.server.metrics import Metrics
from linkwell_serving.server.scheduler import COMPUTE_THREAD, Scheduler
from linkwell_serving.server.service import Service
from linkwell_serving.server.settings import ServerSettings
from linkwell_serving.server.transport.calls import Calls
from linkwell_serving.server.transport.credentials import Credentials
from linkwell_serving.server.transport.grpc_port import GrpcPort
from linkwell_serving.server.transport.health import Health, health_port
from linkwell_serving.server.transport.ports import claim_ports
from linkwell_serving.server.transport.unary import CALLS_THREAD
from linkwell_serving.server.watchdog import TICK_SECONDS, Watchdog
from linkwell_serving.server.workers.supervisor import supervise

if sys.platform == "win32":  # which has no uvloop
    from asyncio import run as run_loop
else:
    from uvloop import run as run_loop

if TYPE_CHECKING:
    from linkwell_serving.live.follower import Follower

_QUIET_SECONDS = 1

log = ServerLog(__name__)


def run_server(settings: ServerSettings, on_ready: Callable[[str], None]) -> None:
    """`on_ready` gets the gRPC address."""

    def announce() -> None:
        if settings.http_port is not None:
            scheme = "http" if settings.tls_cert is None else "https"
            address = settings.address(settings.http_port)
            log.info("The explorer, /v1 and /metrics are at %s://%s", scheme, address)
        on_ready(settings.address(settings.port))

    Credentials(settings)  # bad ones are refused before any port opens
    _suspects(settings)
    if not settings.is_loopback and not settings.authenticates:
        log.warning("anyone who can reach %s can read the graph", settings.host)
    elif not settings.is_loopback and settings.tls_cert is None:
        log.warning("without --tls-cert, tokens and answers cross the network unencrypted")
    with ExitStack() as held:
        settings, health = claim_ports(settings, held), Health()
        if settings.health_port is not None:
            held.enter_context(health_port(settings, settings.health_port, health))
            log.info("Health checks are at %s", settings.address(settings.health_port))
        serve = answer_calls if settings.workers == 1 else supervise
        run_until_signal(lambda stop: serve(settings, health, stop, announce))


def run_until_signal(serve: Callable[[asyncio.Event], Awaitable[None]]) -> None:
    async def run() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        with deferred_interrupts(lambda: loop.call_soon_threadsafe(stop.set)):
            await serve(stop)

    run_loop(run())


def left_work_running() -> bool:
    """Whether a server stopped during a load or a batch, which cannot be interrupted."""
    names = LOADING_THREAD, COMPUTE_THREAD, CALLS_THREAD
    return any(thread.name in names for thread in threading.enumerate())


async def answer_calls(
    settings: ServerSettings, health: Health, stop: asyncio.Event, on_ready: Callable[[], None]
) -> None:
    """Until `stop`. No port that gives answers opens before the model is warm."""
    credentials, metrics = (
        Credentials(settings),
        Metrics(settings.workers > 1, settings.journal is not None),
    )
    loader = Loader(settings, metrics)
    stopped: asyncio.Future[Any] = asyncio.ensure_future(stop.wait())
    async with AsyncExitStack() as stack:
        gc.freeze()  # or each full collection stops all calls to walk the libraries' objects
        stack.callback(gc.unfreeze)
        stack.enter_context(credentials.watched())
        loaded = loader.start()
        stack.callback(loader.close)
        await asyncio.wait([loaded, stopped], return_when=asyncio.FIRST_COMPLETED)
        if stop.is_set():
            loaded.cancel()
            return
        loaded.result()

        on_batch, threads_for_batches = metrics.batch_size.observe, loader.batch_threads
        scheduler = Scheduler(MAX_BATCH_SIZE, settings.max_queue, on_batch, threads_for_batches)
        stack.callback(scheduler.close)
        follower = _follower(loader, stack)
        faulted = threading.Event()
        service = Service(loader.current, follower, scheduler, _suspects(settings))
        calls = Calls(service, scheduler, credentials, metrics, faulted.set)
        port = GrpcPort(settings, calls, health)
        scheduler.give_way = port.methods.let_catch_up
        carriers: list[Any] = [port.methods]
        if settings.http_port is not None:
            from linkwell_serving.server.transport.http_port import http_port

            opened = http_port(settings, settings.http_port, calls, health)
            carriers.append(await stack.enter_async_context(opened))
        health.set(True)
        threads = [loader.thread, *scheduler.threads, *port.start()]
        threads += [follower.thread] if follower else []
        stack.callback(port.methods.close)
        stack.push_async_callback(_drain, port, carriers, health, settings.grace_seconds)
        on_ready()

        watchdog = Watchdog(scheduler, loader, credentials, threads, faulted)
        while not (await asyncio.wait([stopped], timeout=TICK_SECONDS))[0]:
            metrics.set_depths(scheduler.depths)
            if follower:
                now = follower.current
                metrics.set_journal(follower.lag, now.state.revision, now.state.size, now.overlay)
            watchdog.tick()


def _suspects(settings: ServerSettings) -> list[Suspect] | None:
    return None if settings.suspects is None else read_suspects(Path(settings.suspects))


def _follower(loader: Loader, stack: AsyncExitStack) -> "Follower | None":
    if loader.journal is None:
        return None
    from linkwell_serving.live.follower import Follower

    follower = Follower(loader.journal, loader.current, MAX_OVERLAY_FACTS)
    follower.thread.start()
    stack.callback(follower.close)
    return follower


async def _drain(port: GrpcPort, carriers: list[Any], health: Health, grace: float) -> None:
    """Each of the `carriers` of calls counts its `open_calls`."""
    health.set(False)
    server, started = port.server, time.monotonic()
    async with port.methods.quiet():
        drained = server.stop(grace)
    log.info("Finishing the accepted calls.")
    last_busy = time.monotonic()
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
