"""Sends SIGTERM to a server under load, and sorts the calls by when they were sent."""

import asyncio
import itertools
import subprocess
import time
from collections import Counter

import grpc
import uvloop

from benchmarks.serving.served import SERVICE, known_triples, parser, server
from linkwell_serving.bench.load import PREDICT_TAIL
from linkwell_serving.bench.sizing import tail_requests
from linkwell_serving.generated import link_prediction_pb2 as pb

CALLERS, BULK_QUERIES, LOAD_SECONDS = 256, 5000, 1.5


async def trial(address: str, process: subprocess.Popen, requests: list[bytes], bulk: bytes):
    ended, supply = [], itertools.cycle(requests)
    async with grpc.aio.insecure_channel(address) as channel:

        async def caller(method: str, requests) -> None:
            """Until its first failure."""
            status = "OK"
            while status == "OK":
                sent, call = (
                    time.monotonic(),
                    channel.unary_unary(method)(next(requests), timeout=60),
                )
                status = (await call.code()).name
                ended.append((sent, time.monotonic(), method.split("/")[-1], status))

        callers = asyncio.gather(
            caller(f"{SERVICE}/PredictBatch", itertools.repeat(bulk)),
            *(caller(PREDICT_TAIL, supply) for _ in range(CALLERS)),
        )
        await asyncio.sleep(LOAD_SECONDS)
        signalled = time.monotonic()
        process.terminate()
        await callers
        code = await asyncio.to_thread(process.wait, 60)
    print(f"exit code {code}, {time.monotonic() - signalled:.1f} s after the signal")
    return Counter(
        (f"{method} sent {'before' if sent < signalled else 'after'} the signal", status)
        for sent, end, method, status in ended
        if end >= signalled
    )


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--rounds", type=int, default=5)
    arguments, passed_on = options.parse_known_args()
    requests = tail_requests(arguments.bundle, 5000)
    triples = known_triples(arguments.bundle, BULK_QUERIES)
    queries = [pb.Query(head=triple.head, relation=triple.relation) for triple in triples]
    bulk, totals = pb.PredictBatchRequest(queries=queries).SerializeToString(), Counter()
    for _ in range(arguments.rounds):
        with server(arguments.bundle, passed_on) as (process, address):
            totals += uvloop.run(trial(address, process, requests, bulk))
    print("Calls that ended after the signal:")
    for (kind, status), count in sorted(totals.items()):
        print(f"{kind}: {count:,} {status}")


if __name__ == "__main__":
    main()
