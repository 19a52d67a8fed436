import asyncio
import json

import pytest

from commands import run_here
from linkwell_serving.bench import sizing
from linkwell_serving.bench.load import measure
from linkwell_serving.generated import link_prediction_pb2 as pb
from servers import serving


def test_bench_loads_a_server_of_its_own_whatever_the_environment_asks(world):
    asked = {"LINKWELL_TOKEN_FILE": "/nowhere"}
    figures = json.loads(
        run_here("bench", world.path, "--time-limit=1s", "--json", env=asked).stdout
    )
    assert [*figures["by_callers"]] == ["1", "8", "64"]
    assert figures["by_rate"]
    assert {load["failed"] for load in figures["by_callers"].values()} == {0}
    assert max(load["answers_per_second"] for load in figures["by_callers"].values()) > 0
    assert figures["memory_bytes"] > 10**7


def test_a_load_counts_the_calls_that_the_server_answered_and_failed(world):
    heads = "e1", "e2", "e3", "nobody"
    requests = [pb.PredictTailRequest(head=h, relation="r").SerializeToString() for h in heads]
    with serving(world.path, "--http-port", 0) as server:
        port = int(server.address.split(":")[1])
        figures = asyncio.run(measure(port, requests, 0.5, 1, rate=80))
        counted = server.samples("calls_total")
    # The first 8 calls are the warm-up.
    assert counted == {"PredictTail OK": 36, "PredictTail NOT_FOUND": 12}
    assert figures.failed == 10
    assert 0 < figures.median_ms <= figures.p99_ms


@pytest.mark.parametrize("is_limited", [False, True])
def test_bench_says_when_its_callers_limit_the_figures(monkeypatch, is_limited):
    monkeypatch.setattr(sizing, "size", lambda *_: sizing.Sizing(2, 1, 10**8, {}, {}, is_limited))
    assert ("callers' own cost" in run_here("bench", "bundle").stdout) == is_limited
