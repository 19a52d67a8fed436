"""Starts a server, and runs it until SIGINT or SIGTERM."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import ExitStack

import uvloop

from linkwell_core.system.interrupts import deferred_interrupts
from linkwell_serving.server.loader import LOADING_THREAD
from linkwell_serving.server.log import ServerLog
from linkwell_serving.server.process import answer_calls
from linkwell_serving.server.scheduler import COMPUTE_THREAD
from linkwell_serving.server.settings import ServerSettings
from linkwell_serving.server.transport.credentials import Credentials
from linkwell_serving.server.transport.health import Health, health_port
from linkwell_serving.server.transport.ports import claim_ports
from linkwell_serving.server.workers.supervisor import supervise

log = ServerLog(__name__)


def run_server(settings: ServerSettings, on_ready: Callable[[str], None]) -> None:
    """`on_ready` gets the gRPC address."""
    Credentials(settings)  # bad ones are refused before any port opens
    if not settings.is_loopback and not settings.authenticates:
        log.warning("anyone who can reach %s can read the graph", settings.host)
    elif not settings.is_loopback and settings.tls_cert is None:
        log.warning("without --tls-cert, tokens and answers cross the network unencrypted")
    with ExitStack() as held:
        settings, health = claim_ports(settings, held), Health()
        if settings.health_port is not None:
            held.enter_context(health_port(settings, settings.health_port, health))
            log.info("Health checks are at %s", settings.address(settings.health_port))
        uvloop.run(_run(settings, health, on_ready))


def left_work_running() -> bool:
    """Whether a server stopped during a load or a batch, which cannot be interrupted."""
    return any(thread.name in (LOADING_THREAD, COMPUTE_THREAD) for thread in threading.enumerate())


async def _run(settings: ServerSettings, health: Health, on_ready: Callable[[str], None]) -> None:
    def announce() -> None:
        if settings.http_port is not None:
            scheme = "http" if settings.tls_cert is None else "https"
            log.info(
                "The explorer, /v1 and /metrics are at %s://%s",
                scheme,
                settings.address(settings.http_port),
            )
        on_ready(settings.address(settings.port))

    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    with deferred_interrupts(lambda: loop.call_soon_threadsafe(stop.set)):
        serve = answer_calls if settings.workers == 1 else supervise
        await serve(settings, health, stop, announce)
