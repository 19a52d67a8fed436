"""The calls as JSON, and the explorer in a real browser."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

import linkwell
from servers import PATIENCE, eventually, http_post, serving

JSON = {"Content-Type": "application/json"}
expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture(scope="module")
def server(labelled):
    with serving(labelled, "--http-port", 0) as server:
        yield server


@pytest.fixture
def page(browser, server):
    """Any error in the page, or request to another address, fails the test."""
    page, trouble = browser.new_page(), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or trouble.append(r.url))
    yield page
    page.close()
    assert not trouble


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


def test_the_explorer_works_by_keyboard_alone_and_names_stay_text(page, server):
    client = linkwell.connect(server.address)
    [best] = client.predict_tail("person700", "lives_in", 1, explain=True)
    firm = best.evidence[0].labelled[0].tail
    page.goto(server.http)
    expect(page.get_by_role("combobox", name="Entity")).to_be_focused()
    page.keyboard.type("person no. 700")
    expect(page.get_by_role("listbox").get_by_role("option")).to_have_count(1)
    page.keyboard.press("Enter")
    expect(page.locator("#title")).to_be_focused()
    expect(page.locator("#known")).to_have_text(firm)

    page.keyboard.press("Tab")
    page.keyboard.press("l")
    expect(page.locator("#predicted a").first).to_have_text(best.label)
    expect(page.locator(".chance").first).to_have_text(f"{100 * best.probability:.1f}%")
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    nodes = page.locator(".path").first.locator(".node")
    expect(nodes).to_have_text(["Person no. 700", firm, best.label])
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#title")).to_have_text(firm)
    assert firm.startswith("<b>")
    assert page.locator("b").count() == 0
    page.go_back()
    expect(page.locator("#title")).to_have_text("Person no. 700")


def test_it_fits_a_narrow_screen_and_limits_answers_to_a_type(page, server):
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(f"{server.http}/#entity=person700&relation=lives_in")
    page.get_by_role("button", name="Why").first.click()
    expect(page.locator(".path").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    page.get_by_label("Answers of type").select_option("firm")
    expect(page.locator("#predicted .answer a")).to_contain_text(10 * ["<b>Firm"])
    page.goto(f"{server.http}/#entity=<i>nobody</i>")
    expect(page.get_by_role("status")).to_contain_text("unknown entity '<i>nobody</i>'")


def test_it_asks_for_a_token_when_the_server_does(page, world, tmp_path):
    (tmp_path / "tokens").write_text(token := "0123456789abcdef")
    with serving(world.path, "--http-port", 0, "--token-file", tmp_path / "tokens") as server:
        page.goto(f"{server.http}/#entity=e1")
        for attempt, outcome in ((token[::-1], "does not know"), (token, "Predicted")):
            page.get_by_label("needs a token").fill(attempt)
            page.keyboard.press("Enter")
            expect(page.get_by_text(outcome)).to_be_visible()
        assert token not in page.url + json.dumps(page.context.storage_state())
