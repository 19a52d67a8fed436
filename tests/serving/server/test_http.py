"""The calls as JSON."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import schemathesis
from hypothesis import given, settings
from schemathesis.specs.openapi.checks import positive_data_acceptance

import linkwell
from linkwell_serving import wire
from servers import PATIENCE, eventually, http_post, serving

JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def server(labelled):
    with serving(labelled, "--http-port", 0) as server:
        yield server


def test_json_gives_what_grpc_gives(server):
    request = {"head": "Person no. 700", "relation": "lives_in", "k": 4, "options": {"seen": True}}
    code, reply = http_post(f"{server.http}/v1/PredictTail", request)
    expected = linkwell.connect(server.address).predict_tail("person700", "lives_in", 4, seen=True)
    assert code == 200
    for ours, theirs in zip(reply["predictions"], expected, strict=True):
        assert ours | {"evidence": None} == pytest.approx(theirs._asdict())
    queries = [{"head": f"person{n}", "relation": "lives_in"} for n in range(901)]
    *answered, failed = http_post(f"{server.http}/v1/PredictBatch", {"queries": queries})[1][
        "results"
    ]
    assert {len(result["predictions"]) for result in answered} == {10}
    assert failed["error"]["status"] == "NOT_FOUND"


@pytest.mark.parametrize(
    ("method", "body", "headers", "code", "message"),
    [
        ("PredictTail", {"head": "x", "relation": "lives_in"}, {}, 404, "unknown entity"),
        ("PredictTail", {"head": "city5", "relation": "lives_in", "k": 10_001}, {}, 400, "10,000"),
        ("PredictTail", {"k": -1}, {}, 400, "not a PredictTailRequest"),
        ("PredictTail", {"haed": "x"}, {}, 400, "haed"),
        ("PredictTail", {"head": "\ud800"}, {}, 400, "not a PredictTailRequest"),
        ("PredictTail", {"\ud800": 1}, {}, 400, "not a PredictTailRequest"),
        ("PredictTail", {"options": []}, {}, 400, ""),
        ("PredictTail", b"[", JSON, 400, "not a PredictTailRequest"),
        ("PredictTail", b"[]", JSON, 400, "send an object"),
        ("PredictTail", 100_000 * b"[", JSON, 400, "not a PredictTailRequest"),
        ("PredictTail", {"head": "x" * 2**22}, {}, 413, "4,194,304 bytes"),
        ("GetModelInfo", b"{}", {}, 400, "Content-Type"),
        ("GetModelInfo", {}, {"Host": "rebound.example"}, 403, "localhost"),
        ("Guess", {}, {}, 404, "the methods are PredictTail"),
    ],
    ids=range(14),
)
def test_a_bad_call_gets_a_status_and_its_cause(server, method, body, headers, code, message):
    got, reply = http_post(f"{server.http}/v1/{method}", body, **headers)
    assert (got, message in reply["message"]) == (code, True)


def test_json_calls_share_the_queue_and_are_drained(world):
    options = "--http-port", 0, "--max-queue", 2
    with serving(world.path, *options, gates=[]) as server, ThreadPoolExecutor(2) as pool:
        call = f"{server.http}/v1/PredictTail", {"head": "e1", "relation": "r"}
        with server.held() as running:
            accepted = [pool.submit(http_post, *call) for _ in range(2)]
            server.await_depth("single", 2)
            assert http_post(*call)[0] == 429
            running.cancel()
            server.process.terminate()
            eventually(lambda: http_post(f"{server.http}/v1/GetModelInfo", {})[0] == 503)
        assert [future.result()[0] for future in accepted] == [200, 200]
        assert server.process.wait(PATIENCE) == 0


def test_the_server_does_what_its_openapi_document_says(labelled, tmp_path):
    with serving(labelled, "--http-port", 0, "--journal", tmp_path / "j.db") as server:
        schema = schemathesis.openapi.from_url(f"{server.http}/openapi.json")
        schema.validate()
        operations, codes = [own.ok() for own in schema.get_all_operations()], set()
        assert {own.path for own in operations} == {f"/v1/{name}" for name in wire.REQUESTS}
        fact = {"head": "person700", "relation": "lives_in", "tail": "city5"}
        sound = fact | {"entity": "city5", "text": "city", "options": {"explain": True}}
        sound |= {"queries": [fact, fact | {"tail": ""}], "triples": [fact], "facts": [fact]}
        for operation in operations:

            @settings(max_examples=8)
            @given(operation.as_strategy())
            def check(case):
                case.call_and_validate(excluded_checks=[positive_data_acceptance])

            check()  # most made-up names are unknown, so each also gets real ones
            fields = wire.REQUESTS[operation.path[4:]].DESCRIPTOR.fields_by_name
            case = operation.Case(body={name: sound[name] for name in sound if name in fields})
            codes.add(case.call_and_validate().status_code)
        assert codes == {200}


def test_another_origin_may_call_only_if_it_is_allowed(browser, labelled, server):
    ask = """(address) => fetch(`${address}/v1/PredictTail`, {
        method: "POST", headers: { "Content-Type": "application/json" },
        body: '{"head": "x", "relation": "r"}',
    }).then((reply) => reply.status, () => "blocked")"""
    options = "--http-port", 0, "--allow-origin", server.http
    with (
        serving(labelled, *options) as other,
        closing(browser.new_context(bypass_csp=True)) as context,
    ):
        page, outcomes = context.new_page(), []
        stranger = server.http.replace("127.0.0.1", "localhost")
        for origin, address in (
            (server.http, other.http),
            (stranger, other.http),
            (other.http, server.http),
        ):
            page.goto(f"{origin}/health")
            outcomes.append(page.evaluate(ask, address))
    assert outcomes == [404, "blocked", "blocked"]


@pytest.mark.parametrize(
    ("origin", "cause"),
    [("*", "any page"), ("https://a.org/", "not an origin"), ("a.org", "not an origin")],
)
def test_an_origin_that_is_unsafe_or_would_never_match_is_refused(origin, cause):
    with pytest.raises(linkwell.InputError, match=cause):
        linkwell.serve("bundle", http_port=0, allow_origins=origin)
