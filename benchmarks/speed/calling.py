"""PredictTail over gRPC, for each server in turn. The callers share the cores with the server."""

import asyncio
import itertools
import statistics
import sys
import time
from dataclasses import asdict
from pathlib import Path

import grpc
import uvloop

from benchmarks.serving.load import at_rate, with_callers
from benchmarks.workload import K, as_requests, held_out_queries
from linkwell_serving.bench.load import PREDICT_TAIL
from linkwell_serving.bench.sizing import memory_of, serve_command, started_server
from linkwell_serving.generated import link_prediction_pb2 as pb

CALLERS = 64
SHARES = 0.1, 0.3, 0.5, 0.7, 0.9  # of a server's peak


def servers(run: Path, bundle: Path, device: str) -> dict[str, list[str]]:
    def script(name: str, *arguments: object) -> list[str]:
        return [sys.executable, "-m", f"benchmarks.speed.{name}", *map(str, arguments)]

    return {
        "linkwell, --no-rerank": serve_command(bundle, ["--no-rerank", f"--device={device}"]),
        "linkwell": serve_command(bundle, [f"--device={device}"]),
        "PyTorch": script("baseline", run, device),
        "PyTorch, one thread a call": script("baseline", run, device, 1),
        "Echo, grpcio's server": script("echo", "grpcio"),
        "Echo, linkwell's transport": script("echo", "linkwell"),
    }


async def with_grpcio_callers(port: int, requests: list[bytes], seconds: float) -> float:
    """Answers a second. This client is what Python programs use, and costs more than a server."""
    answers, supply = 0, itertools.cycle(requests)
    async with grpc.aio.insecure_channel(f"127.0.0.1:{port}") as channel:
        call, end = channel.unary_unary(PREDICT_TAIL), time.monotonic() + seconds

        async def caller() -> None:
            nonlocal answers
            while time.monotonic() < end:
                reply = await call(next(supply), timeout=30)
                answers += time.monotonic() < end
                assert len(pb.PredictTailResponse.FromString(reply).predictions) == K

        await asyncio.gather(*(caller() for _ in range(CALLERS)))
    return answers / seconds


def measure(command: list[str], requests: list[bytes], seconds: float, has_rates: bool) -> tuple:
    started = time.monotonic()
    with started_server(command) as (server, port):
        ready = time.monotonic() - started
        alone, crowd = (uvloop.run(with_callers(port, requests, n, seconds)) for n in (1, CALLERS))
        assert not alone.failed + crowd.failed
        figures = {
            "calls/s": crowd.answers_per_second,
            "p50 ms": crowd.median_ms,
            "p99 ms": crowd.p99_ms,
            "calls/s, grpcio callers": uvloop.run(with_grpcio_callers(port, requests, seconds)),
            "p50 ms, one caller": alone.median_ms,
            "p99 ms, one caller": alone.p99_ms,
            "MB": memory_of(server.pid) / 1e6,
            "s to start": ready,
        }
        rates = [share * crowd.answers_per_second for share in SHARES] * has_rates
        return figures, [asdict(uvloop.run(at_rate(port, requests, r, seconds))) for r in rates]


def compare(run: Path, bundle: Path, device: str, seconds: float, rounds: int) -> tuple[dict, dict]:
    """Each server's median figures, and from the last round those at fixed rates."""
    requests = as_requests(held_out_queries(run, both_sides=False))
    commands, curves = servers(run, bundle, device), {}
    taken = {name: [] for name in commands}
    for at, (name, command) in itertools.product(range(rounds), commands.items()):
        figures, curves[name] = measure(command, requests, seconds, at == rounds - 1)
        taken[name].append(figures)
    medians = {
        name: {figure: statistics.median(one[figure] for one in own) for figure in own[0]}
        for name, own in taken.items()
    }
    return medians, curves
