"""Just enough HTTP/2 for small unary gRPC calls on loopback.

grpcio's client costs more than the server does, so on shared cores it would measure itself.
"""

import asyncio
import itertools
import struct
import time
from collections import deque
from collections.abc import Callable
from functools import cache
from typing import Any, cast

import grpc
import hpack

from linkwell_serving.bench.load import Outcome

DATA, HEADERS, RST_STREAM, SETTINGS, PING, WINDOW_UPDATE = 0, 1, 3, 4, 6, 8
END_STREAM = ACK = 1
END_HEADERS = 4
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
FIRST_WINDOW, LARGEST_WINDOW = 2**16 - 1, 2**31 - 1
STATUSES = {str(code.value[0]): code.name for code in grpc.StatusCode}
RESETS = {7: "UNAVAILABLE", 8: "CANCELLED", 11: "RESOURCE_EXHAUSTED"}  # as gRPC's clients read them
MAX_REQUEST_BYTES = 16_000  # what one frame holds


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload


@cache
def status_in(block: bytes) -> str:
    """We allow no header table, so equal blocks mean the same."""
    fields: Any = hpack.Decoder().decode(block)
    return STATUSES[dict(fields)["grpc-status"]]


class Connection(asyncio.Protocol):
    def __init__(
        self, method: str, timeout: float, on_end: Callable[["Connection", Outcome], None]
    ) -> None:
        fields: dict[bytes | str, bytes | str] = {
            ":method": "POST",
            ":scheme": "http",
            ":path": method,
            ":authority": "localhost",
            "content-type": "application/grpc",
            "te": "trailers",
            "grpc-timeout": f"{round(timeout * 1000)}m",
        }
        # As real clients do, the first call fills the server's header table for the rest.
        encoder = hpack.Encoder()
        first, later = encoder.encode(fields), encoder.encode(fields)
        self._headers = itertools.chain([first], itertools.repeat(later))
        self._streams, self._on_end = itertools.count(1, 2), on_end
        self._unsent: deque[tuple[float, bytes]] = deque()
        self._open: dict[int, float] = {}
        self._window, self._buffer, self._received = FIRST_WINDOW, b"", 0

    @property
    def unanswered(self) -> int:
        return len(self._open) + len(self._unsent)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        settings = struct.pack(">HIHI", 1, 0, 4, LARGEST_WINDOW)  # table size, stream window
        more = struct.pack(">I", LARGEST_WINDOW - FIRST_WINDOW)
        self.transport.write(
            PREFACE + frame(SETTINGS, 0, 0, settings) + frame(WINDOW_UPDATE, 0, 0, more)
        )

    def call(self, due: float, request: bytes) -> None:
        assert len(request) <= MAX_REQUEST_BYTES, "a request must fit in one frame"
        self._unsent.append((due, struct.pack(">BI", 0, len(request)) + request))

    def flush(self) -> None:
        frames = []
        while self._unsent and len(self._unsent[0][1]) <= self._window:
            stream = next(self._streams)
            self._open[stream], message = self._unsent.popleft()
            self._window -= len(message)
            frames.append(frame(HEADERS, END_HEADERS, stream, next(self._headers)))
            frames.append(frame(DATA, END_STREAM, stream, message))
        self.transport.write(b"".join(frames))

    def data_received(self, data: bytes) -> None:
        buffer, at, now = self._buffer + data, 0, time.monotonic()
        while at + 9 <= len(buffer):
            size_and_kind, flags, stream = struct.unpack_from(">IBI", buffer, at)
            size, kind = divmod(size_and_kind, 256)
            if at + 9 + size > len(buffer):
                break
            payload, at = buffer[at + 9 : at + 9 + size], at + 9 + size
            if kind == DATA:
                self._received += size
            elif stream in self._open and kind == HEADERS and flags & END_STREAM:
                self._on_end(self, Outcome(self._open.pop(stream), now, status_in(payload)))
            elif stream in self._open and kind == RST_STREAM:
                status = RESETS.get(int.from_bytes(payload), "INTERNAL")
                self._on_end(self, Outcome(self._open.pop(stream), now, status))
            elif kind in (SETTINGS, PING) and not flags & ACK:
                self.transport.write(frame(kind, ACK, 0, payload if kind == PING else b""))
            elif kind == WINDOW_UPDATE and stream == 0:
                self._window += int.from_bytes(payload)
        self._buffer = buffer[at:]
        if self._received > LARGEST_WINDOW // 2:
            self.transport.write(frame(WINDOW_UPDATE, 0, 0, struct.pack(">I", self._received)))
            self._received = 0
        self.flush()
