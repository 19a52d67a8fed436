"""Keeps a server busy with good and bad calls, and follows their statuses and its memory."""

import asyncio
import random
import statistics
import subprocess
import time
from collections import Counter

import grpc
import uvloop

from benchmarks.serving.served import SERVICE, known_triples, megabytes, parser, server
from linkwell_serving.generated import link_prediction_pb2 as pb

CALLERS = 32
WARM_UP_SHARE = 0.1
WEIGHTS = {
    "tail": 400,
    "head": 200,
    "large k": 5,
    "evidence": 10,
    "batch": 10,
    "scores": 10,
    "explain": 10,
    "info": 10,
    "unknown name": 30,
    "empty name": 30,
    "long name": 5,
    "k past the limit": 20,
    "too many queries": 1,
    "oversized": 0.2,
    "random bytes": 50,
    "unknown method": 10,
    "short deadline": 50,
    "cancelled": 50,
    "new connection": 5,
}


def call_of(kind: str, triples: list[pb.Triple], rng: random.Random) -> tuple[str, bytes]:
    triple = rng.choice(triples)
    tail = pb.PredictTailRequest(head=triple.head, relation=triple.relation, k=rng.randrange(50))
    method, request = "PredictTail", tail
    match kind:
        case "head":
            known = pb.PredictOptions(include_known=rng.random() < 0.3)
            request = pb.PredictHeadRequest(
                tail=triple.tail, relation=triple.relation, options=known
            )
            method = "PredictHead"
        case "large k":
            tail.k = rng.randrange(10_001)
        case "evidence":
            tail.options.explain = True
        case "batch" | "too many queries":
            some = rng.choices(triples, k=rng.randrange(300) if kind == "batch" else 10_001)
            queries = (pb.Query(head=t.head, relation=t.relation) for t in some)
            method, request = "PredictBatch", pb.PredictBatchRequest(queries=queries)
            request.queries.add(head="nobody", relation=triple.relation)
        case "scores":
            some = rng.choices(triples, k=rng.randrange(100))
            method, request = "ScoreTriples", pb.ScoreTriplesRequest(triples=some)
        case "explain":
            return "Explain", triple.SerializeToString()
        case "info" | "unknown method":
            return "GetModelInfo" if kind == "info" else f"Guess{rng.random()}", b""
        case "unknown name":
            tail.head += "".join(chr(rng.randrange(0xD000)) for _ in range(5))
        case "empty name":
            tail.relation = ""
        case "long name" | "oversized":
            tail.head = "x" * (100_000 if kind == "long name" else 5 * 2**20)
        case "k past the limit":
            tail.k = rng.randrange(10_001, 2**32)
        case "random bytes":
            method = rng.choice(["PredictTail", "PredictBatch", "ScoreTriples", "Explain"])
            return method, rng.randbytes(rng.randrange(40))
    return method, request.SerializeToString()


async def trial(address: str, process: subprocess.Popen, triples: list, seconds: float) -> None:
    statuses, rng, start = Counter(), random.Random(0), time.monotonic()

    async def ask(channel: grpc.aio.Channel, kind: str) -> None:
        method, request = call_of(kind, triples, rng)
        timeout = rng.random() / 100 if kind == "short deadline" else 30
        call = channel.unary_unary(f"{SERVICE}/{method}")(request, timeout=timeout)
        if kind == "cancelled":
            await asyncio.sleep(rng.random() / 100)
            call.cancel()
        statuses[kind, (await call.code()).name] += 1

    async def caller(channel: grpc.aio.Channel) -> None:
        while time.monotonic() < start + seconds:
            [kind] = rng.choices(list(WEIGHTS), WEIGHTS.values())
            if kind != "new connection":
                await ask(channel, kind)
                continue
            async with grpc.aio.insecure_channel(
                address, [("grpc.use_local_subchannel_pool", 1)]
            ) as own:
                await ask(own, kind)

    memory = []
    async with grpc.aio.insecure_channel(address) as channel:
        callers = asyncio.gather(*(caller(channel) for _ in range(CALLERS)))
        while not (await asyncio.wait([callers], timeout=1))[0]:
            memory.append(megabytes(process))
        await callers
    for (kind, status), count in sorted(statuses.items()):
        print(f"{kind}: {count:,} {status}")
    faults = sum(n for (_, status), n in statuses.items() if status in ("INTERNAL", "UNKNOWN"))
    print(f"{statuses.total():,} calls in {seconds:,.0f} s; {faults} INTERNAL or UNKNOWN")
    span = max(1, round(WARM_UP_SHARE * len(memory)))
    medians = [
        statistics.median(memory[at : at + span]) for at in range(0, len(memory) - span + 1, span)
    ]
    print("Median megabytes in each tenth:", *(f"{value:.1f}" for value in medians))
    growth = statistics.median(memory[-span:]) / memory[span] - 1
    print(f"From {memory[span]:.1f} at the end of the first tenth to the last: {growth:+.1%}")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--minutes", type=float, default=20)
    arguments, passed_on = options.parse_known_args()
    triples = known_triples(arguments.bundle, 20_000)
    with server(arguments.bundle, passed_on) as (process, address):
        uvloop.run(trial(address, process, triples, 60 * arguments.minutes))


if __name__ == "__main__":
    main()
