"""What an operator can choose about a server, checked on construction."""

import ipaddress
import socket
from dataclasses import dataclass

from linkwell_core.errors import InputError, quoted
from linkwell_core.system.devices import check_device
from linkwell_serving.types import DEFAULT_HOST, DEFAULT_PORT

DEFAULT_MAX_QUEUE = 1024
DEFAULT_GRACE = "25s"  # Kubernetes waits 30
_MAX_WORKERS = 256


@dataclass(frozen=True)
class ServerSettings:
    bundles: str  # a bundle, or a folder of them
    grace: float
    host: str = DEFAULT_HOST
    port: int = DEFAULT_PORT
    http_port: int | None = None
    health_port: int | None = None
    device: str = "auto"
    rerank: bool = True
    exact: bool = False
    workers: int = 1
    max_queue: int = DEFAULT_MAX_QUEUE
    tls_cert: str | None = None
    tls_key: str | None = None
    tls_client_ca: str | None = None
    token_file: str | None = None
    allow_unauthenticated: bool = False

    def __post_init__(self) -> None:
        check_device(self.device)
        ports = {
            "--port": self.port,
            "--http-port": self.http_port,
            "--health-port": self.health_port,
        }
        for flag, port in ports.items():
            if port is not None:
                _check_range(flag, port, 0, 2**16 - 1)
        if len(fixed := [port for port in ports.values() if port]) > len(set(fixed)):
            raise InputError(f"{', '.join(ports)} must all differ")
        _check_range("--workers", self.workers, 1, _MAX_WORKERS)
        _check_range("--max-queue", self.max_queue, 1, 10**6)
        if (self.tls_cert is None) != (self.tls_key is None):
            raise InputError("TLS needs both --tls-cert and --tls-key")
        if self.tls_client_ca is not None and self.tls_cert is None:
            raise InputError("--tls-client-ca needs --tls-cert and --tls-key")
        # Resolved once, so that the address that is checked is the one that is bound.
        object.__setattr__(self, "host", _resolved(self.host))
        if not (self.is_loopback or self.authenticates or self.allow_unauthenticated):
            raise InputError(
                f"on {self.host}, anyone who can reach the port could read the graph; give "
                "--token-file or --tls-client-ca, or accept that with --allow-unauthenticated"
            )

    @property
    def is_loopback(self) -> bool:
        return ipaddress.ip_address(self.host).is_loopback

    @property
    def authenticates(self) -> bool:
        return self.token_file is not None or self.tls_client_ca is not None

    def address(self, port: int) -> str:
        return address_of(self.host, port)


def address_of(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _check_range(flag: str, value: int, least: int, most: int) -> None:
    if not isinstance(value, int) or not least <= value <= most:
        raise InputError(f"{flag} must be between {least} and {most}, not {value!r}")


def _resolved(host: str) -> str:
    """The host's IP address; of several, IPv4 comes first."""
    try:
        return str(min(socket.getaddrinfo(host.strip("[]"), 0, type=socket.SOCK_STREAM))[4][0])
    except (OSError, ValueError) as error:
        raise InputError(
            f"--host {quoted(host)} is not an address; give one such as {DEFAULT_HOST}"
        ) from error
