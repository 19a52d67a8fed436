"""What an operator can choose about a server, checked on construction."""

import ipaddress
import re
import socket
import sys
from functools import partial
from typing import Annotated

from msgspec import Meta
from msgspec.structs import force_setattr

from linkwell_core.errors import InputError, quoted
from linkwell_core.keywords import about
from linkwell_core.ranking.options import LoadOptions, Names
from linkwell_core.system.durations import parse_duration
from linkwell_serving.types import DEFAULT_HOST, DEFAULT_PORT

PORTS = ("port", "http_port", "health_port")
_ORIGIN = re.compile(r"https?://([a-z0-9_.-]+|\[[0-9a-f:]+\])(:(?!(80|443)$)[0-9]+)?")

Port = Annotated[int, Meta(ge=0, le=2**16 - 1)]
File = str | None
_security = partial(about, panel="Security")


class ServerSettings(LoadOptions, frozen=True, kw_only=True):
    bundles: str  # a bundle, or a folder of them
    host: Annotated[str, about("The address to listen on.")] = DEFAULT_HOST
    port: Annotated[Port, about("For gRPC; 0 picks a free port.")] = DEFAULT_PORT
    http_port: Annotated[Port | None, about("For JSON calls, the explorer and metrics.")] = None
    health_port: Annotated[Port | None, about("For gRPC health probes alone, in plaintext.")] = None
    workers: Annotated[int, Meta(ge=1, le=256), about("Processes that share the ports.")] = 1
    max_queue: Annotated[
        int, Meta(ge=1, le=10**6), about("Queries that may wait in a worker; more are refused.")
    ] = 1024
    journal: Annotated[
        str | None, about("Take writes, and keep them in this SQLite file or at a PostgreSQL URL.")
    ] = None
    suspects: Annotated[File, about("A file that audit wrote, to review in the explorer.")] = None
    # Kubernetes waits 30 seconds.
    grace: Annotated[str | float, about("How long accepted calls may take after SIGTERM.")] = "25s"
    tls_cert: Annotated[File, _security("A PEM file with a certificate chain.")] = None
    tls_key: Annotated[File, _security("A PEM file with its key.")] = None
    tls_client_ca: Annotated[File, _security("Admit only clients that this CA has signed.")] = None
    token_file: Annotated[File, _security("Admit only its bearer tokens, one a line.")] = None
    write_token_file: Annotated[File, _security("The same, for tokens that may write too.")] = None
    writers: Annotated[
        Names, _security("A client certificate's name that may write.", flag="--writer")
    ] = ()
    allow_origins: Annotated[
        Names, _security("Let the pages of this origin call over HTTP.", flag="--allow-origin")
    ] = ()
    allow_unauthenticated: Annotated[bool, _security("Answer anyone, beyond loopback too.")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_duration(self.grace)
        fixed_ports = [port for name in PORTS if (port := getattr(self, name))]
        if len(fixed_ports) > len(set(fixed_ports)):
            raise InputError("--port, --http-port and --health-port must all differ")
        if self.workers > 1 and sys.platform == "win32":
            raise InputError("on Windows, processes cannot share a port; leave out --workers")
        if (self.tls_cert is None) != (self.tls_key is None):
            raise InputError("TLS needs both --tls-cert and --tls-key")
        if self.tls_client_ca is not None and self.tls_cert is None:
            raise InputError("--tls-client-ca needs --tls-cert and --tls-key")
        if self.writers and self.tls_client_ca is None:
            raise InputError("--writer names a client certificate, and so needs --tls-client-ca")
        if (self.writers or self.write_token_file) and self.journal is None:
            raise InputError("without --journal nobody can write; add it, or leave out the writers")
        self._check_origins()
        # Resolved once, so that the address that is checked is the one that is bound.
        force_setattr(self, "host", _resolved(self.host))
        if not (self.is_loopback or self.authenticates or self.allow_unauthenticated):
            raise InputError(
                f"on {self.host}, anyone who can reach the port could read the graph; give "
                "--token-file or --tls-client-ca, or accept that with --allow-unauthenticated"
            )

    def _check_origins(self) -> None:
        if self.allow_origins and self.http_port is None:
            raise InputError("--allow-origin is for calls over HTTP, and so needs --http-port")
        for origin in self.allow_origins:
            if origin == "*" and self.token_file is None:
                raise InputError(
                    "with --allow-origin '*', any page that a user opens could read the graph; "
                    "name the origins, or give --token-file"
                )
            if origin != "*" and not _ORIGIN.fullmatch(origin):
                raise InputError(
                    f"--allow-origin {quoted(origin)} is not an origin as a browser sends it: a "
                    "scheme and a host in lower case, and any unusual port, as in "
                    "https://app.example.org or http://localhost:3000"
                )

    @property
    def grace_seconds(self) -> float:
        return parse_duration(self.grace)

    @property
    def is_loopback(self) -> bool:
        return ipaddress.ip_address(self.host).is_loopback

    @property
    def authenticates(self) -> bool:
        return self.token_file is not None or self.tls_client_ca is not None

    @property
    def trusts_all_writers(self) -> bool:
        """Only on a machine's own port, with no sign that others reach it."""
        is_guarded = self.authenticates or self.write_token_file is not None
        return not (is_guarded or self.allow_unauthenticated)

    def address(self, port: int) -> str:
        return address_of(self.host, port)


def address_of(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _resolved(host: str) -> str:
    """The host's IP address; of several, IPv4 comes first."""
    try:
        return str(min(socket.getaddrinfo(host.strip("[]"), 0, type=socket.SOCK_STREAM))[4][0])
    except (OSError, ValueError) as error:
        raise InputError(
            f"--host {quoted(host)} is not an address; give one such as {DEFAULT_HOST}"
        ) from error
