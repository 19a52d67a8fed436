"""Accepts the HTTP port's connections, and closes those that keep the server waiting.

aiohttp sets no limit on their number, and sees none until its TLS handshake is over.
"""

import asyncio
import math
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web

from linkwell_serving.server.limits import MAX_HTTP_CONNECTIONS, REQUEST_SECONDS

KEEP_ALIVE_SECONDS = 75  # a load balancer must be the first to hang up, and many wait 60
_SLOW_BYTES_PER_SECOND = 2**16
_SWEEP_SECONDS = 0.5


@dataclass
class _Connection:
    socket: socket.socket
    opening: asyncio.Task[None]  # the loop would not keep it alive
    deadline: float  # for the client's next move; infinite while it is the server's


class Connections:
    """At the limit, a new connection takes the place of the one that has been silent longest."""

    def __init__(self) -> None:
        self._open: dict[web.RequestHandler, _Connection] = {}  # the last to move comes last

    async def accept(
        self,
        listener: socket.socket,
        new_handler: Callable[[], web.RequestHandler],
        tls: ssl.SSLContext | None,
    ) -> None:
        """Until it is cancelled."""
        while True:
            try:
                accepted, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:  # as when the process may open no more files
                await asyncio.sleep(0.05)
                continue
            self._make_room()
            handler = new_handler()
            opening = asyncio.create_task(_connect(accepted, handler, tls))
            self._open[handler] = _Connection(accepted, opening, time.monotonic() + REQUEST_SECONDS)

    async def sweep(self) -> None:
        """Until it is cancelled."""
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            self.close_overdue(time.monotonic())

    def expect_body(self, request: web.Request, size: int) -> None:
        self._allow(request, REQUEST_SECONDS + size / _SLOW_BYTES_PER_SECOND)

    def keep(self, request: web.Request) -> None:
        """While its call is being answered."""
        self._allow(request, math.inf)

    def expect_next(self, request: web.Request, reply_size: int) -> None:
        """Time to read a reply, and to begin another request."""
        self._allow(request, KEEP_ALIVE_SECONDS + reply_size / _SLOW_BYTES_PER_SECOND)

    def close_overdue(self, now: float) -> None:
        """And forget those that have closed."""
        for handler, connection in list(self._open.items()):
            if connection.deadline <= now or connection.socket.fileno() < 0:
                self._close(handler)

    def _allow(self, request: web.Request, seconds: float) -> None:
        if connection := self._open.pop(request.protocol, None):
            connection.deadline = time.monotonic() + seconds
            self._open[request.protocol] = connection

    def _make_room(self) -> None:
        if len(self._open) >= MAX_HTTP_CONNECTIONS:
            self.close_overdue(time.monotonic())
        if len(self._open) >= MAX_HTTP_CONNECTIONS:  # calls may not take them all
            self._close(next(h for h, own in self._open.items() if own.deadline < math.inf))

    def _close(self, handler: web.RequestHandler) -> None:
        # Its transport then finds the end, at any stage, and does not wait to send what it holds.
        with suppress(OSError):
            self._open.pop(handler).socket.shutdown(socket.SHUT_RDWR)


async def _connect(
    accepted: socket.socket, handler: web.RequestHandler, tls: ssl.SSLContext | None
) -> None:
    with suppress(OSError):  # a handshake that failed
        await asyncio.get_running_loop().connect_accepted_socket(lambda: handler, accepted, ssl=tls)
