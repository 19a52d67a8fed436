"""Two kinds of load: callers that wait for each reply, and calls that arrive at a fixed rate."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np

from linkwell_core.errors import UnavailableError
from linkwell_serving.bench.http2 import Connection, Outcome

PREDICT_TAIL = "/linkwell.v1.LinkPredictionService/PredictTail"
_CONNECTIONS = 4  # a connection stays with one worker
_TIMEOUT_SECONDS = 10
_TICK_SECONDS = 0.001
_WARM_UP_SHARE = 0.2


@dataclass(frozen=True)
class Figures:
    answers_per_second: float
    # From when a call was due, so that a late sender hides nothing. None without an answer.
    median_ms: float | None
    p99_ms: float | None
    failed: int

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], start: float, seconds: float) -> Self:
        answered = sum(o.status == "OK" and start <= o.ended < start + seconds for o in outcomes)
        own = [outcome for outcome in outcomes if outcome.due >= start]
        waits = [1000 * (o.ended - o.due) for o in own if o.status == "OK"]
        median, p99 = np.percentile(waits, [50, 99]).tolist() if waits else (None, None)
        return cls(answered / seconds, median, p99, len(own) - len(waits))


async def with_callers(
    port: int, requests: Sequence[bytes], callers: int, seconds: float, workers: int = 1
) -> Figures:
    outcomes, supply = list[Outcome](), itertools.cycle(requests)
    start = time.monotonic() + _WARM_UP_SHARE * seconds

    def call_again(link: Connection, outcome: Outcome) -> None:
        outcomes.append(outcome)
        if outcome.ended < start + seconds:
            link.call(outcome.ended, next(supply))

    async with _connected(port, min(callers, _CONNECTIONS * workers), call_again) as links:
        for link in itertools.islice(itertools.cycle(links), callers):
            link.call(time.monotonic(), next(supply))
            link.flush()
        await asyncio.sleep(start + seconds - time.monotonic())
    return Figures.of(outcomes, start, seconds)


async def at_rate(
    port: int, requests: Sequence[bytes], rate: float, seconds: float, workers: int = 1
) -> Figures:
    warm_up = _WARM_UP_SHARE * seconds
    start, outcomes = await offer(port, requests, [(rate, warm_up + seconds)], workers)
    return Figures.of(outcomes, start + warm_up, seconds)


async def offer(
    port: int, requests: Sequence[bytes], phases: list[tuple[float, float]], workers: int = 1
) -> tuple[float, list[Outcome]]:
    """Each phase is a rate and its seconds. Gives the start, and the outcome of every call."""
    outcomes: list[Outcome] = []
    async with _connected(port, _CONNECTIONS * workers, lambda _, o: outcomes.append(o)) as links:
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
                lambda: Connection(PREDICT_TAIL, _TIMEOUT_SECONDS, on_end), "127.0.0.1", port
            )
            links.append(link)
        yield links
        deadline = time.monotonic() + 2 * _TIMEOUT_SECONDS
        while any(link.unanswered for link in links):
            if time.monotonic() > deadline or any(link.transport.is_closing() for link in links):
                raise UnavailableError("the server stopped answering")
            await asyncio.sleep(0.01)
    finally:
        for link in links:
            link.transport.close()
