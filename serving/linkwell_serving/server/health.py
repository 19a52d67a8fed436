"""The standard gRPC health service, and the plaintext port that serves nothing else."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from linkwell_serving.server.ports import listen
from linkwell_serving.server.service import SERVICE
from linkwell_serving.server.settings import ServerSettings

HEALTH_SERVICE: str = health.SERVICE_NAME
HEALTH_THREADS = 32  # a check holds one until its request comes; so does an open reflection stream
_MAX_REQUEST_BYTES = 1024


class Health:
    """It starts as not serving."""

    def __init__(self) -> None:
        self._servicer = health.HealthServicer()
        self.set(False)

    def add_to(self, server: grpc.Server) -> None:
        health_pb2_grpc.add_HealthServicer_to_server(self._servicer, server)

    def set(self, is_serving: bool) -> None:
        self.is_serving, reply = is_serving, health_pb2.HealthCheckResponse
        for service in ("", SERVICE.full_name):
            self._servicer.set(service, reply.SERVING if is_serving else reply.NOT_SERVING)


@contextmanager
def health_port(settings: ServerSettings, port: int, state: Health) -> Iterator[None]:
    options = [("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", _MAX_REQUEST_BYTES)]
    server = grpc.server(ThreadPoolExecutor(HEALTH_THREADS, "linkwell-health"), options=options)
    state.add_to(server)
    listen(server, settings, port)
    server.start()
    try:
        yield
    finally:
        server.stop(None)
