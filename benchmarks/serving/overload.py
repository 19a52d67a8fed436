"""Offers a server half its capacity, then several times it, then half again."""

import asyncio
import time
from collections import Counter

import grpc
import numpy as np
import uvloop
from grpc_health.v1 import health_pb2, health_pb2_grpc

from benchmarks.serving.load import offer
from benchmarks.serving.served import parser, server
from linkwell_serving.bench.load import Outcome
from linkwell_serving.bench.sizing import tail_requests

CALM_SECONDS, RECOVERY_SECONDS, STEP_SECONDS = 10, 2, 4


def answered_rate(outcomes: list[Outcome], start: float, end: float) -> float:
    return sum(o.status == "OK" and start <= o.ended < end for o in outcomes) / (end - start)


def latencies(seconds: list[float]) -> str:
    median, p99, most = 1000 * np.percentile(seconds, [50, 99, 100])
    return f"median {median:,.1f} ms, p99 {p99:,.1f} ms, longest {most:,.1f} ms"


async def capacity(port: int, requests: list[bytes]) -> float:
    """The most answers a second at any rate, rising until the server falls well behind."""
    rate, best = 300.0, 0.0
    while rate < 2 * best or not best:
        start, outcomes = await offer(port, requests, [(rate, STEP_SECONDS)])
        best = max(best, answered_rate(outcomes, start + 1, start + STEP_SECONDS))
        rate *= 1.3
    return best


async def probe(address: str, seconds: list[float]) -> None:
    async with grpc.aio.insecure_channel(address) as channel:
        check = health_pb2_grpc.HealthStub(channel).Check
        while True:
            sent = time.monotonic()
            reply = await check(health_pb2.HealthCheckRequest(), timeout=5)
            assert reply.status == reply.SERVING
            seconds.append(time.monotonic() - sent)
            await asyncio.sleep(0.1)


async def trial(address: str, requests: list[bytes], factor: float, seconds: float) -> None:
    port, checks = int(address.split(":")[1]), []
    peak = await capacity(port, requests)
    calm = peak / 2, CALM_SECONDS
    prober = asyncio.create_task(probe(address, checks))
    phases = [calm, (factor * peak, seconds), calm]
    start, outcomes = await offer(port, requests, phases)
    health = repr(prober.exception()) if prober.done() else "none failed"
    prober.cancel()

    began, ended = start + CALM_SECONDS, start + CALM_SECONDS + seconds
    kept = answered_rate(outcomes, began, ended)
    print(f"Answers a second at the peak: {peak:,.0f}")
    print(f"When offered {factor:g} times that: {kept:,.0f}, or {kept / peak:.0%}")
    windows = {
        "before": (start, began - 0.1),
        "during": (began, ended),
        f"from {RECOVERY_SECONDS} s after": (
            ended + RECOVERY_SECONDS,
            ended + RECOVERY_SECONDS + 2,
        ),
    }
    for name, (first, last) in windows.items():
        sent = [outcome for outcome in outcomes if first <= outcome.due < last]
        for status, count in Counter(outcome.status for outcome in sent).items():
            waits = [outcome.ended - outcome.due for outcome in sent if outcome.status == status]
            print(f"{name}: {count:,} {status}; {latencies(waits)}")
    print(f"{len(checks)} health checks on the same port, {health}; {latencies(checks)}")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--seconds", type=float, default=60)
    options.add_argument("--factor", type=float, default=5)
    arguments, passed_on = options.parse_known_args()
    requests = tail_requests(arguments.bundle, 20_000)
    with server(arguments.bundle, passed_on) as (_, address):
        uvloop.run(trial(address, requests, arguments.factor, arguments.seconds))


if __name__ == "__main__":
    main()
