"""The loads of `linkwell bench`, from a client that costs less than the server does."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from benchmarks.serving.http2 import Connection
from linkwell_core.errors import UnavailableError
from linkwell_serving.bench.load import (
    CONNECTIONS_PER_WORKER,
    PREDICT_TAIL,
    TIMEOUT_SECONDS,
    WARM_UP_SHARE,
    Figures,
    Outcome,
)

_TICK_SECONDS = 0.001


async def with_callers(
    port: int, requests: Sequence[bytes], callers: int, seconds: float, workers: int = 1
) -> Figures:
    outcomes, supply = list[Outcome](), itertools.cycle(requests)
    start = time.monotonic() + WARM_UP_SHARE * seconds

    def call_again(link: Connection, outcome: Outcome) -> None:
        outcomes.append(outcome)
        if outcome.ended < start + seconds:
            link.call(outcome.ended, next(supply))

    async with _connected(
        port, min(callers, CONNECTIONS_PER_WORKER * workers), call_again
    ) as links:
        for link in itertools.islice(itertools.cycle(links), callers):
            link.call(time.monotonic(), next(supply))
            link.flush()
        await asyncio.sleep(start + seconds - time.monotonic())
    return Figures.of(outcomes, start, seconds)


async def at_rate(
    port: int, requests: Sequence[bytes], rate: float, seconds: float, workers: int = 1
) -> Figures:
    warm_up = WARM_UP_SHARE * seconds
    start, outcomes = await offer(port, requests, [(rate, warm_up + seconds)], workers)
    return Figures.of(outcomes, start + warm_up, seconds)


async def offer(
    port: int, requests: Sequence[bytes], phases: list[tuple[float, float]], workers: int = 1
) -> tuple[float, list[Outcome]]:
    """Each phase is a rate and its seconds. Gives the start, and the outcome of every call."""
    outcomes: list[Outcome] = []
    async with _connected(
        port, CONNECTIONS_PER_WORKER * workers, lambda _, o: outcomes.append(o)
    ) as links:
        supply, turns = itertools.cycle(requests), itertools.cycle(links)
        start = due = time.monotonic()
        for rate, seconds in phases:
            end = due + seconds
            while due < end:
                await asyncio.sleep(_TICK_SECONDS)
                until = min(end, time.monotonic())
                while due < until:
                    next(turns).call(due, next(supply))
                    due += 1 / rate
                for link in links:
                    link.flush()
    return start, outcomes


@asynccontextmanager
async def _connected(
    port: int, count: int, on_end: Callable[[Connection, Outcome], None]
) -> AsyncIterator[list[Connection]]:
    """At the end it waits for the calls that are open."""
    loop, links = asyncio.get_running_loop(), list[Connection]()
    try:
        for _ in range(count):
            _, link = await loop.create_connection(
                lambda: Connection(PREDICT_TAIL, TIMEOUT_SECONDS, on_end), "127.0.0.1", port
            )
            links.append(link)
        yield links
        deadline = time.monotonic() + 2 * TIMEOUT_SECONDS
        while any(link.unanswered for link in links):
            if time.monotonic() > deadline or any(link.transport.is_closing() for link in links):
                raise UnavailableError("the server stopped answering")
            await asyncio.sleep(0.01)
    finally:
        for link in links:
            link.transport.close()
