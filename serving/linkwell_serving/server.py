"""Runs the gRPC server, with health and reflection, until it is told to stop."""

import asyncio
import logging
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from threadpoolctl import threadpool_limits

from linkwell_core.errors import InputError, SetupError
from linkwell_core.interrupts import deferred_interrupts
from linkwell_serving.predictor import Predictor
from linkwell_serving.runtime import spinning_threads, usable_cores
from linkwell_serving.service import SERVICE, Service

_GRACE_SECONDS = 10

log = logging.getLogger(__name__)

if sys.platform == "win32":
    _new_event_loop = asyncio.new_event_loop
else:
    from uvloop import new_event_loop as _new_event_loop


def run_server(
    load: Callable[[], Predictor], host: str, port: int, on_ready: Callable[[str], None] | None
) -> None:
    """Serve until SIGINT or SIGTERM, then finish the accepted calls.

    `on_ready` gets the address. Port 0 picks a free one.
    """
    if not host:
        raise InputError("the host is empty; give an address, such as 127.0.0.1")
    if not 0 <= port < 2**16:
        raise InputError(f"the port must be between 0 and 65535, not {port}")
    predictor = load()
    info = predictor.model_info()
    model = f"{info.model} with re-ranking" if info.reranks else info.model
    log.info("Loaded %s, model version %s, on %s.", model, info.model_version, info.device)
    with (
        threadpool_limits(spinning_threads(usable_cores()), "blas"),
        asyncio.Runner(loop_factory=_new_event_loop) as runner,
    ):
        runner.run(_serve(predictor, host, port, on_ready))


async def _serve(
    predictor: Predictor, host: str, port: int, on_ready: Callable[[str], None] | None
) -> None:
    # With port reuse, a second server would silently take half of the connections.
    server = grpc.aio.server(options=[("grpc.so_reuseport", 0)])
    address = _bind(server, host, port)
    health_service = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(health_service, server)
    services = (SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME)
    reflection.enable_server_reflection(services, server)

    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    with (
        deferred_interrupts(lambda: loop.call_soon_threadsafe(stop.set)),
        ThreadPoolExecutor(1, "linkwell-predict") as executor,
    ):
        Service(predictor, executor).add_to(server)
        await health_service.set(SERVICE.full_name, health_pb2.HealthCheckResponse.SERVING)
        await server.start()
        try:
            if on_ready:
                on_ready(address)
            await stop.wait()
        finally:
            await health_service.enter_graceful_shutdown()
            await server.stop(_GRACE_SECONDS)


def _bind(server: grpc.aio.Server, host: str, port: int) -> str:
    if ":" in host and not host.startswith("["):
        host = f"[{host}]"
    try:
        return f"{host}:{server.add_insecure_port(f'{host}:{port}')}"
    except RuntimeError as error:
        raise SetupError(
            f"cannot listen on {host}:{port}: the port is in use, or the host is not an address "
            "of this machine; choose another with --port or --host"
        ) from error
