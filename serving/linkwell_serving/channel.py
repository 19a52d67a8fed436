"""Opens a client's channel, with or without TLS."""

from os import PathLike
from pathlib import Path

import grpc

from linkwell_core.errors import InputError

File = str | PathLike[str] | None

_LOOPBACK = ("127.", "localhost:", "[::1]:")


def channel_options(address: str) -> list[tuple[str, int]]:
    return [
        ("grpc.max_receive_message_length", -1),
        # gRPC would send even a loopback connection to the proxy in $https_proxy.
        ("grpc.enable_http_proxy", int(not address.startswith(_LOOPBACK))),
        # Channels would otherwise share one connection, and with it one of the server's workers.
        ("grpc.use_local_subchannel_pool", 1),
    ]


def open_channel(address: str, tls: bool, ca: File, cert: File, key: File) -> grpc.Channel:
    """Any of the files turns TLS on. Without `ca`, the server needs a public certificate."""
    options = channel_options(address)
    if (cert is None) != (key is None):
        raise InputError("a client certificate needs both tls_cert and tls_key")
    if not tls and ca is None and cert is None:
        return grpc.insecure_channel(address, options)
    files = _read("tls_ca", ca), _read("tls_key", key), _read("tls_cert", cert)
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(*files), options)


def _read(name: str, path: File) -> bytes | None:
    try:
        content = None if path is None else Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the file that {name} names: {error.strerror}") from None
    if content is not None and b"-----BEGIN" not in content:
        raise InputError(f"{name} must name a PEM file")
    return content
