"""The server's certificate and tokens, read again when their files change."""

import hmac
import re
import ssl
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import grpc

from linkwell_core.errors import InputError
from linkwell_serving.server.log import ServerLog
from linkwell_serving.server.settings import ServerSettings

NEEDS_TOKEN = "this server needs a valid token, in the header authorization: Bearer TOKEN"
NEEDS_WRITER = (
    "writing needs a token from the server's --write-token-file, or a client certificate that its "
    "--writer names"
)
_MIN_TOKEN_LENGTH = 16
_REFRESH_SECONDS = 1

log = ServerLog(__name__)


class _Tls(NamedTuple):
    for_grpc: grpc.ServerCertificateConfiguration
    for_http: ssl.SSLContext


class Credentials:
    def __init__(self, settings: ServerSettings) -> None:
        self._settings = settings
        self._tokens, self._write_tokens = _read_tokens(settings), _read_write_tokens(settings)
        self._tls = _read_tls(settings)
        self.are_revoked = False
        self._complaints: dict[str, str] = {}
        self.refreshed, self._stop = threading.Event(), threading.Event()
        # Not the loader's, or a revoked token would work for as long as a bundle takes to load.
        self.thread = threading.Thread(target=self._watch, name="linkwell-secrets", daemon=True)

    @contextmanager
    def watched(self) -> Iterator[None]:
        self.thread.start()
        try:
            yield
        finally:
            self._stop.set()

    def revoke_tokens(self) -> None:
        self.are_revoked = True
        if self._tokens is not None:
            self._tokens = []
        self._write_tokens = []

    def refresh(self) -> None:
        """Files that cannot be used, such as half of a new pair, leave the last good ones."""
        for name, read in (
            ("_tokens", _read_tokens),
            ("_write_tokens", _read_write_tokens),
            ("_tls", _read_tls),
        ):
            try:
                setattr(self, name, read(self._settings))
                self._complaints.pop(name, None)
            except InputError as error:
                if self._complaints.get(name) != str(error):
                    log.error("%s; the earlier content stays in use", error)
                self._complaints[name] = str(error)

    def admits(self, authorization: str | None) -> bool:
        """Whether a call with this `authorization` header may go on."""
        return self._tokens is None or _is_among(authorization, self._tokens + self._write_tokens)

    def may_write(self, authorization: str | None, certified_names: Iterable[str]) -> bool:
        is_named = not {*self._settings.writers}.isdisjoint(certified_names)
        has_token = _is_among(authorization, self._write_tokens)
        return self._settings.trusts_all_writers or is_named or has_token

    def for_grpc(self) -> grpc.ServerCredentials | None:
        if self._tls is None:
            return None
        is_mutual = self._settings.tls_client_ca is not None
        return grpc.dynamic_ssl_server_credentials(
            self._tls.for_grpc, lambda: self._latest().for_grpc, is_mutual
        )

    def for_http(self) -> ssl.SSLContext | None:
        if self._tls is None:
            return None
        # The callback runs at every handshake, with or without a server name.
        self._tls.for_http.sni_callback = lambda connection, *_: setattr(
            connection, "context", self._latest().for_http
        )
        return self._tls.for_http

    def _watch(self) -> None:
        while not self._stop.wait(_REFRESH_SECONDS):
            self.refresh()
            self.refreshed.set()

    def _latest(self) -> _Tls:
        assert self._tls is not None
        return self._tls


def _is_among(authorization: str | None, tokens: list[bytes]) -> bool:
    scheme, _, token = (authorization or "").partition(" ")
    given = token.strip().encode(errors="replace")
    return any(hmac.compare_digest(given, known) for known in tokens) and scheme.lower() == "bearer"


def _read_tokens(settings: ServerSettings) -> list[bytes] | None:
    return None if settings.token_file is None else _tokens_in("--token-file", settings.token_file)


def _read_write_tokens(settings: ServerSettings) -> list[bytes]:
    path = settings.write_token_file
    return [] if path is None else _tokens_in("--write-token-file", path)


def _tokens_in(flag: str, path: str) -> list[bytes]:
    text = _read(flag, path).decode("utf-8-sig", "replace")
    lines = [line.strip() for line in text.splitlines()]
    for number, line in enumerate(lines, 1):
        if line and not re.fullmatch(f"[!-~]{{{_MIN_TOKEN_LENGTH},}}", line):
            raise InputError(
                f"line {number} of {flag} is not a token: that takes {_MIN_TOKEN_LENGTH} or "
                "more ASCII characters and no space, as from openssl rand -hex 32"
            )
    if not any(lines):
        raise InputError(f"{flag} holds no token; write one on each line")
    return [line.encode() for line in lines if line]


def _read_tls(settings: ServerSettings) -> _Tls | None:
    cert, key, client_ca = settings.tls_cert, settings.tls_key, settings.tls_client_ca
    if cert is None or key is None:
        return None
    pair = _read("--tls-key", key), _read("--tls-cert", cert)
    roots = None if client_ca is None else _read("--tls-client-ca", client_ca)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert, key, password="")  # or OpenSSL would ask the terminal
    except OSError as error:
        raise InputError(
            "--tls-cert and --tls-key must be a PEM certificate and its key, with no password"
        ) from error
    if client_ca is not None:
        context.verify_mode = ssl.CERT_REQUIRED
        try:
            context.load_verify_locations(client_ca)
        except OSError as error:
            raise InputError("--tls-client-ca holds no PEM certificate") from error
    return _Tls(grpc.ssl_server_certificate_configuration([pair], roots), context)


def _read(flag: str, path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        # The path is left out, since it may be the secret itself, given by mistake.
        raise InputError(f"cannot read the file that {flag} names: {error.strerror}") from None
