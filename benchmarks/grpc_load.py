"""PredictTail over gRPC against the PyTorch server: throughput, latency, memory, start-up.

The callers run on the same cores as the server. Rounds alternate between the servers.
"""

import asyncio
import itertools
import statistics
import subprocess
import sys
import time
from pathlib import Path

import grpc
import uvloop

from linkwell_serving.generated import link_prediction_pb2 as pb
from workload import K, held_out_queries, machine, parser

METHOD = "/linkwell.v1.LinkPredictionService/PredictTail"
WARM_UP_SECONDS = 1


async def load(address: str, requests: list[bytes], callers: int, seconds: float) -> list[float]:
    """The latency of each call that ends within `seconds`; a caller waits for each reply."""
    latencies, supply = [], itertools.cycle(requests)
    async with grpc.aio.insecure_channel(address) as channel:
        call = channel.unary_unary(METHOD)
        start = time.perf_counter() + WARM_UP_SECONDS

        async def caller() -> None:
            while (sent := time.perf_counter()) < start + seconds:
                reply = await call(next(supply), timeout=30)
                if start <= (now := time.perf_counter()) < start + seconds:
                    latencies.append(now - sent)
                assert len(pb.PredictTailResponse.FromString(reply).predictions) == K

        await asyncio.gather(*(caller() for _ in range(callers)))
    return latencies


def measure(command: list[str], requests: list[bytes], seconds: float) -> dict[str, float]:
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            with grpc.insecure_channel(address) as channel:
                channel.unary_unary(METHOD)(requests[0], timeout=30)
            ready = time.perf_counter() - started
            alone = uvloop.run(load(address, requests, 1, seconds / 2))
            crowd = uvloop.run(load(address, requests, 64, seconds))
            memory = peak_memory(server.pid)
        finally:
            server.terminate()
    return {
        "calls/s, 64 callers": len(crowd) / seconds,
        "p99 ms, 64 callers": 1000 * statistics.quantiles(crowd, n=100)[-1],
        "median ms, 1 caller": 1000 * statistics.median(alone),
        "peak memory, MB": memory / 1e6,
        "start to first answer, s": ready,
    }


def peak_memory(pid: int) -> int:
    """The most resident memory that the process has held, in bytes (Linux)."""
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--seconds", type=float, default=10)
    options.add_argument("--rounds", type=int, default=3)
    arguments = options.parse_args()
    requests = [
        pb.PredictTailRequest(head=head, relation=relation, k=K).SerializeToString()
        for head, relation, _ in held_out_queries(arguments.run, both_sides=False)
    ]
    baseline = [sys.executable, str(Path(__file__).with_name("baseline.py")), str(arguments.run)]
    servers = {
        "linkwell": [
            sys.executable,
            "-m",
            "linkwell",
            "serve",
            str(arguments.bundle),
            "--port=0",
            "--no-rerank",
        ],
        "PyTorch": baseline,
        "PyTorch, 1 thread a call": [*baseline, "1"],
    }
    rounds = [
        {name: measure(command, requests, arguments.seconds) for name, command in servers.items()}
        for _ in range(arguments.rounds)
    ]

    print(f"k = {K}; median of {arguments.rounds} rounds of {arguments.seconds:g} s; {machine()}")
    print(" " * 26 + "".join(f"{name:>26}" for name in servers))
    for figure in rounds[0]["linkwell"]:
        medians = (statistics.median(one[name][figure] for one in rounds) for name in servers)
        print(f"{figure:<26}" + "".join(f"{value:>26,.2f}" for value in medians))


if __name__ == "__main__":
    main()
