"""Two kinds of load: callers that wait for each reply, and calls that arrive at a fixed rate."""

import asyncio
import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import grpc
import numpy as np

from linkwell_serving.channel import channel_options
from linkwell_serving.types import DEFAULT_HOST

PREDICT_TAIL = "/linkwell.v1.LinkPredictionService/PredictTail"
CONNECTIONS_PER_WORKER = 4  # a connection stays with one worker
TIMEOUT_SECONDS = 10
WARM_UP_SHARE = 0.2


class Outcome(NamedTuple):
    due: float  # when the call should have been sent, on `time.monotonic`
    ended: float
    status: str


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


async def measure(
    port: int,
    requests: Sequence[bytes],
    seconds: float,
    workers: int,
    *,
    callers: int = 0,
    rate: int = 0,
) -> Figures:
    """Under this many `callers`, or this `rate` of calls a second, after a warm-up."""
    address, outcomes = f"{DEFAULT_HOST}:{port}", list[Outcome]()
    count, options = CONNECTIONS_PER_WORKER * workers, channel_options(address)
    channels = [grpc.aio.insecure_channel(address, options) for _ in range(count)]
    stubs: list[Any] = [channel.unary_unary(PREDICT_TAIL) for channel in channels]
    methods = itertools.cycle(stubs)
    supply, first = itertools.cycle(requests), time.monotonic()
    start = first + WARM_UP_SHARE * seconds

    async def call(due: float) -> None:
        code = await next(methods)(next(supply), timeout=TIMEOUT_SECONDS).code()
        outcomes.append(Outcome(due, time.monotonic(), code.name))

    async def keep_calling() -> None:
        while (now := time.monotonic()) < start + seconds:
            await call(now)

    async with asyncio.TaskGroup() as tasks:
        for _ in range(callers):
            tasks.create_task(keep_calling())
        for number in range(round(rate * (start + seconds - first))):
            due = first + number / rate
            await asyncio.sleep(due - time.monotonic())
            tasks.create_task(call(due))
    await asyncio.gather(*(channel.close() for channel in channels))
    return Figures.of(outcomes, start, seconds)
