"""A real server under too much, too late or bad work."""

import subprocess
import sys

import pytest

from linkwell import Query
from linkwell_serving.generated import link_prediction_pb2 as pb
from servers import eventually, health_at, http_get, open_channel, serving
from support import scored

ROOM = 80


@pytest.fixture(scope="module")
def server(world):
    options = "--max-queue", ROOM, "--http-port", 0, "--health-port", 0
    with serving(world.path, *options, gates=[]) as server:
        yield server


def score(server):
    triples = [{"head": "e0", "relation": "r", "tail": "e1"}]
    return server.stub.ScoreTriples.future(pb.ScoreTriplesRequest(triples=triples))


def bulk(server, head, count):
    queries = [{"head": head, "relation": "r"}] * count
    return server.stub.PredictBatch.future(pb.PredictBatchRequest(queries=queries))


def counted(server, status):
    return server.samples("calls_total").get(f"PredictTail {status}", 0)


def test_excess_calls_are_refused_and_counted_while_health_answers(server):
    before = counted(server, "RESOURCE_EXHAUSTED")
    with server.held():
        calls = [server.ask("e1") for _ in range(ROOM + 3000)]
        eventually(lambda: sum(call.done() for call in calls) == 3000)
        assert {call.code().name for call in calls if call.done()} == {"RESOURCE_EXHAUSTED"}
        assert health_at(server.address) == health_at(server.health_address) == "SERVING"
        assert http_get(f"{server.http}/health") == (200, '{"status": "SERVING"}')
        server.await_depth("single", ROOM)
    assert sum(call.code().name == "OK" for call in calls) == ROOM
    assert [len(batch) for batch in server.batches] == [1, ROOM]
    assert counted(server, "RESOURCE_EXHAUSTED") == before + 3000
    assert server.ask("e1").code().name == "OK"


def test_a_call_whose_deadline_passes_in_the_queue_is_never_computed(server):
    with server.held():
        assert server.ask("e1", timeout=0.2).code().name == "DEADLINE_EXCEEDED"
        patient = server.ask("e2")
    assert patient.code().name == "OK"
    assert server.batches == [["e0"], ["e2"]]


def test_a_cancelled_call_frees_its_place(server):
    with server.held() as running:
        calls = [server.ask("e1") for _ in range(ROOM)]
        server.await_depth("single", ROOM)
        for call in (running, *calls):
            call.cancel()
        server.await_depth("single", 0)
        later = server.ask("e2")
    assert later.code().name == "OK"
    assert server.batches == [["e0"], ["e2"]]


def test_a_client_that_vanishes_frees_its_place(server):
    program = f"import linkwell; linkwell.connect({server.address!r}).predict_tail('e1', 'r')"
    with server.held(), subprocess.Popen([sys.executable, "-c", program]) as client:
        server.await_depth("single", 1)
        client.kill()
        server.await_depth("single", 0)
    assert server.ask("e2").code().name == "OK"
    assert server.batches == [["e0"], ["e2"]]


def test_bad_calls_never_join_a_batch_and_each_good_one_gets_its_own_rows(server, world):
    good = {"e1": 1, "e2": 150, "e3": 7}
    with server.held():
        bad = [server.ask("nobody"), server.ask(""), server.ask("e1", k=10_001)]
        calls = {head: server.ask(head, k=k) for head, k in good.items()}
        server.await_depth("single", 3)
    assert [call.code().name for call in bad] == ["NOT_FOUND", *2 * ["INVALID_ARGUMENT"]]
    for head, call in calls.items():
        expected = world.expected(Query(head, "r"), good[head])
        assert scored(call.result().predictions) == scored(expected)
    assert [sorted(batch) for batch in server.batches] == [["e0"], list(good)]


def test_a_fault_fails_only_its_own_call_and_its_text_stays_in_the_log(world):
    with serving(world.path, "--http-port", 0, gates=["poison"]) as server:
        with server.held():
            calls = [server.ask(head) for head in ("e1", "e13", "e2")]
            server.await_depth("single", 3)
        assert [call.code().name for call in calls] == ["OK", "INTERNAL", "OK"]
        assert "inner detail" not in calls[1].details()
        assert "inner detail" in server.log


def test_other_calls_pass_between_the_parts_of_bulk_ones_that_fill_their_room(server):
    with server.held():
        large = [bulk(server, "e1", 320) for _ in range(12)]
        server.await_depth("large", 12)
        assert bulk(server, "e1", 65).code().name == "RESOURCE_EXHAUSTED"
        singles = server.ask("e2"), server.ask("e3", k=500)
        server.await_depth("single", 1)
        server.await_depth("large", 13)
    assert [call.code().name for call in singles] == ["OK", "OK"]
    assert [len(call.result().results) for call in large] == 12 * [320]
    assert server.batches.index(["e3"]) < 24  # before any bulk call's third part


def test_a_call_however_slow_holds_up_neither_single_queries_nor_other_calls(server):
    (gate := server.folder / "hold-triples").touch()
    try:
        slow = score(server)
        server.await_depth("large", 1)
        assert server.ask("e1", timeout=10).code().name == "OK"
        assert server.ask("e1", k=500, timeout=10).code().name == "OK"
        slower = score(server)
        server.await_depth("large", 2)
        assert server.ask("e1", timeout=10).code().name == "OK"
    finally:
        gate.unlink()
    assert slow.code().name == slower.code().name == "OK"


@pytest.mark.parametrize(
    ("head", "option", "kind"),
    [("e0", "include_known", "large"), ("e1", "include_known", "single"), ("e1", "seen", "large")],
)
def test_a_query_whose_cost_grows_with_the_graph_joins_no_batch(server, head, option, kind):
    request = pb.PredictTailRequest(head=head, relation="r", options={option: True})
    with server.held():
        call = server.stub.PredictTail.future(request)
        eventually(lambda: any(server.samples("queue_depth").values()))
        assert server.samples("queue_depth")[kind] == 1
    assert call.code().name == "OK"


def test_only_the_first_unknown_names_of_a_call_get_suggestions(server):
    results = bulk(server, "e2999x", 200).result().results
    assert ["'e2999'" in result.error.message for result in results] == 10 * [True] + 190 * [False]


def test_a_cancelled_bulk_call_stops_and_gives_back_its_room(server):
    with server.held():
        occupying = [server.ask("e3", k=500) for _ in range(2)]
        server.await_depth("large", 2)
        for _ in range(2):
            large = [bulk(server, "e1", 320) for _ in range(11)]
            server.await_depth("large", 13)
            for call in large:
                call.cancel()
            server.await_depth("large", 2)
    assert [call.code().name for call in (*occupying, server.ask("e2"))] == 3 * ["OK"]
    assert server.batches == [["e0"], ["e3"], ["e3"], ["e2"]]


def test_the_queue_is_bounded_in_bytes_too(server):
    unknown_field = pb.ExplainResponse(evidence={"text": "x" * 2**19}).SerializeToString()
    request = b"\x7a" + unknown_field[1:] + b"\x0a\x02e1\x12\x01r"
    call = server.channel.unary_unary("/linkwell.v1.LinkPredictionService/PredictTail")
    with server.held():
        calls = [call.future(request) for _ in range(13)]
        eventually(lambda: any(call.done() for call in calls))
    assert sorted(call.code().name for call in calls) == [*12 * ["OK"], "RESOURCE_EXHAUSTED"]


def test_metrics_follow_the_calls(server):
    names = "call_seconds_count", "batch_size_sum", "batch_size_count"
    version = server.ask("e1").result().model_version
    before = [sum(server.samples(name).values()) for name in names]
    with server.held() as running:
        calls = [running, *(server.ask("e1") for _ in range(4))]
        server.await_depth("single", 4)
    assert {call.code().name for call in calls} == {"OK"}
    after = [sum(server.samples(name).values()) for name in names]
    assert [b - a for a, b in zip(before, after, strict=True)] == [5, 5, 2]
    assert server.samples("model_info") == {version: 1}


def test_the_health_port_serves_nothing_else(server):
    with open_channel(server.health_address) as channel:
        methods = (
            "/linkwell.v1.LinkPredictionService/GetModelInfo",
            "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
        )
        codes = {channel.unary_unary(method).future(b"").code().name for method in methods}
    assert codes == {"UNIMPLEMENTED"}
