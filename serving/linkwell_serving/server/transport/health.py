"""The standard gRPC health service, and the plaintext port that serves nothing else."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from linkwell_serving.server.limits import REQUEST_SECONDS
from linkwell_serving.server.settings import ServerSettings
from linkwell_serving.server.transport.ports import listen
from linkwell_serving.wire import SERVICE

HEALTH_SERVICE = health_pb2.DESCRIPTOR.services_by_name["Health"]
HEALTH_THREADS = 32  # a check holds one until its request comes; so does an open reflection stream
_OPTIONS = [
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", 1024),
    ("grpc.server_handshake_timeout_ms", 1000 * REQUEST_SECONDS),
]


class Health:
    """It starts as not serving."""

    def __init__(self, on_not_serving: Callable[[], None] = lambda: None) -> None:
        self._servicer, self._on_not_serving = health.HealthServicer(), on_not_serving
        self.set(False)

    def add_to(self, server: grpc.Server) -> None:
        health_pb2_grpc.add_HealthServicer_to_server(self._servicer, server)

    def set(self, is_serving: bool) -> None:
        self.is_serving, reply = is_serving, health_pb2.HealthCheckResponse
        for service in ("", SERVICE.full_name):
            self._servicer.set(service, reply.SERVING if is_serving else reply.NOT_SERVING)
        if not is_serving:
            self._on_not_serving()


@contextmanager
def health_port(settings: ServerSettings, port: int, state: Health) -> Iterator[None]:
    server = grpc.server(ThreadPoolExecutor(HEALTH_THREADS, "linkwell-health"), options=_OPTIONS)
    state.add_to(server)
    listen(server, settings, port)
    server.start()
    try:
        yield
    finally:
        server.stop(None)
