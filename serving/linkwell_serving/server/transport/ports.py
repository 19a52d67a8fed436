"""Claims a server's ports before anything slow begins."""

import socket
import sys
from contextlib import ExitStack

import grpc
from msgspec.structs import replace

from linkwell_core.errors import SetupError
from linkwell_serving.server.settings import PORTS, ServerSettings


def claim_ports(settings: ServerSettings, held: ExitStack) -> ServerSettings:
    """`settings` with a real number for each port. The ports are ours until `held` closes."""
    wanted = {name: port for name in PORTS if (port := getattr(settings, name)) is not None}
    for name, port in wanted.items():
        try:
            # Bound but not listening: it takes no connection, and lets our listeners bind too.
            claim = held.enter_context(socket.socket(family_of(settings)))
            if sys.platform != "win32":  # there it would take a port that is in use
                claim.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            claim.bind((settings.host, port))
            wanted[name] = claim.getsockname()[1]
            if sys.platform == "linux":  # two servers that are loading could both bind so
                lock = held.enter_context(socket.socket(socket.AF_UNIX))
                lock.bind(f"\0linkwell {settings.address(wanted[name])}")
        except OSError as error:
            raise cannot_listen(settings, port, error.strerror) from error
    if sys.platform != "linux":  # there a claim would bar our own listeners
        held.close()
    return replace(settings, **wanted)


def family_of(settings: ServerSettings) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in settings.host else socket.AF_INET


def listen(
    server: grpc.Server,
    settings: ServerSettings,
    port: int,
    tls: grpc.ServerCredentials | None = None,
) -> None:
    try:
        if tls is None:
            server.add_insecure_port(settings.address(port))
        else:
            server.add_secure_port(settings.address(port), tls)
    except RuntimeError as error:
        raise cannot_listen(settings, port, "it is in use") from error


def cannot_listen(settings: ServerSettings, port: int, reason: str | None) -> SetupError:
    return SetupError(
        f"cannot listen on {settings.address(port)}: {reason}; choose another port or --host"
    )
