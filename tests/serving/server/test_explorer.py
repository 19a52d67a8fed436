"""The explorer, in a real browser and on a real server."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect

import linkwell
from linkwell_training.reranking.checked import read_checked
from servers import PATIENCE, eventually, free_port, http_get, serving
from support import read_facts, write_facts

expect.set_options(timeout=1000 * PATIENCE)

ASKED = "#entity=person700&relation=lives_in"
LONG = "/people/person/spouse_s./people/marriage/location_of_ceremony"


@pytest.fixture(scope="module")
def server(labelled):
    with serving(labelled, "--http-port", 0) as server:
        yield server


@pytest.fixture(scope="module")
def client(server):
    return linkwell.connect(server.address)


@pytest.fixture
def page(browser):
    """Any error in the page, or request to another address, fails the test."""
    page, trouble = browser.new_page(), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda r: "://127.0.0.1:" in r.url or trouble.append(r.url))
    yield page
    page.close()
    assert not trouble


def answers(page):
    return page.locator("#predicted .answer > a")


def button(page, name):
    return page.get_by_role("button", name=name).first


def test_it_works_by_keyboard_alone_and_names_stay_text(page, server, client):
    [best] = client.predict_tail("person700", "lives_in", 1, explain=True)
    firm = best.evidence[0].labelled[0].tail
    page.goto(server.http)
    expect(page.get_by_role("combobox", name="Entity")).to_be_focused()
    page.keyboard.type("person no. 700")
    page.keyboard.press("Enter")
    expect(page.locator("#title")).to_be_focused()
    expect(page.locator("#known")).to_have_text(firm)

    entries = page.evaluate("history.length")
    page.keyboard.press("Tab")
    page.keyboard.type("lives")
    expect(page.locator("#relations [role=option]")).to_have_count(2)
    for key in ("ArrowDown", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#question")).to_have_text("Person no. 700 → lives in → what?")
    assert page.evaluate("history.length") == entries + 1
    expect(answers(page).first).to_have_text(best.label)
    expect(page.locator(".chance").first).to_have_text(f"{100 * best.probability:.1f}%")
    expect(page.get_by_text("chance that the fact is true")).to_be_visible()
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".path").first.locator(".node")).to_have_text(
        ["Person no. 700", firm, best.label]
    )
    assert firm.startswith("<b>") and page.locator(".node b").count() == 0


def test_back_and_a_shared_address_give_the_same_view(page, server):
    page.set_viewport_size({"width": 700, "height": 300})
    page.goto(f"{server.http}/{ASKED}&all=1")
    page.get_by_role("button", name="Why").first.click()
    firm = page.locator(".path .node").nth(1)
    firm.scroll_into_view_if_needed()
    name, address, scroll = firm.inner_text(), page.url, page.evaluate("scrollY")
    firm.click()
    expect(page.locator("#title")).to_have_text(name)
    page.go_back()
    expect(firm).to_be_focused()
    assert page.evaluate("scrollY") == scroll > 0
    page.goto("about:blank")
    page.goto(address)
    expect(firm).to_have_text(name)
    expect(page.locator(".evidence").first).to_be_in_viewport()


def test_where_nothing_is_likely_it_says_so_and_gives_more_on_request(page, server):
    page.goto(f"{server.http}/#entity=city20&relation=lives_in")
    expect(page.locator("#unlikely")).to_contain_text("No missing answer is likely")
    expect(answers(page)).to_have_count(0)
    button(page, "Show unlikely").click()
    expect(answers(page)).to_have_count(10)
    button(page, "Show more predicted").click()
    expect(answers(page)).to_have_count(50)


def test_every_known_answer_can_be_reached(page, world):
    total = linkwell.load(world.path).known_answer_count(linkwell.Query("e0", "r"))
    with serving(world.path, "--http-port", 0) as server:
        page.goto(f"{server.http}/#entity=e0&relation=r")
        shown = 10
        while shown < total:
            expect(page.locator("#known li")).to_have_count(shown)
            button(page, "more known").click()
            shown *= 5
        expect(page.locator("#known li")).to_have_count(total)
    assert total > 1000


def test_a_relations_label_and_a_type_give_the_right_facts(page, server, client):
    [group] = (own for own in client.get_entity("city20").known if own.relation == "lives_in")
    page.goto(f"{server.http}/#entity=Städtchen 20&relation=LIVES IN&side=head&all=1")
    expect(page.locator("#known li")).to_have_text([own.label for own in group.entities])
    page.get_by_label("Answers of type").select_option("firm")
    expect(page.locator("#known")).to_have_text("None.")
    button(page, "Show unlikely").click()
    expect(answers(page)).to_contain_text(10 * ["<b>Firm"])


@pytest.mark.parametrize("width", [340, 768, 1280])
def test_long_relation_names_are_short_and_no_name_breaks(page, server, width):
    def rename(route):
        reply = route.fetch().json()
        reply["relation_labels"] |= {"works_at": LONG, "based_in": LONG.replace("people", "place")}
        route.fulfill(json=reply)

    page.route("**/GetModelInfo", rename)
    page.set_viewport_size({"width": width, "height": 700})
    page.goto(f"{server.http}/{ASKED}")
    button(page, "Why").click()
    expect(page.locator(".edge").first).to_have_text("people / marriage / location of ceremony")
    lines = (
        "(all) => all.map((own) => own.offsetHeight / parseFloat(getComputedStyle(own).lineHeight))"
    )
    assert max(page.locator(".path .node").evaluate_all(lines)) < 1.9
    page.get_by_text("Full names").click()
    expect(page.locator("details")).to_contain_text(LONG)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_entities_with_one_label_are_told_apart_and_a_failed_search_opens_nothing(page, server):
    page.goto(server.http)
    page.get_by_label("Entity", exact=True).fill("paris")
    options = page.get_by_role("listbox").get_by_role("option")
    expect(options).to_contain_text(2 * ["Paris"])
    assert len({*options.all_inner_texts()}) == 2
    page.route("**/FindEntities", lambda route: route.abort())
    page.keyboard.type("x")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("The server cannot be reached.")
    expect(options).to_have_count(0)
    assert "#" not in page.url


def test_twins_of_one_type_are_told_apart_by_a_fact(page, reranked):
    def call_them_alike(route):
        reply = route.fetch().json()
        route.fulfill(
            json=reply | {"entities": [own | {"label": "Ann"} for own in reply["entities"][:3]]}
        )

    with serving(reranked / "bundle", "--http-port", 0) as server:
        page.route("**/FindEntities", call_them_alike)
        page.goto(server.http)
        page.get_by_label("Entity", exact=True).fill("person70")
        facts = page.get_by_role("listbox").get_by_role("option")
        expect(facts).to_contain_text(
            3 * [re.compile(r"^Ann (works_at|lives_in) → \w+ · person70")]
        )


def test_a_fault_shows_its_cause_in_view_and_never_another_questions_answers(page, server):
    page.set_viewport_size({"width": 700, "height": 300})
    page.clock.install()
    page.goto(f"{server.http}/{ASKED}&all=1")
    page.route("**/Explain", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"))
    page.get_by_role("button", name="Why").last.click()
    expect(page.get_by_role("alert")).to_contain_text("such as a proxy, answered 502")
    expect(page.get_by_role("alert")).to_be_in_viewport()

    page.route("**/PredictTail", lambda route: None)  # which hangs
    with page.expect_request("**/PredictTail"):
        page.goto(f"{server.http}/#entity=person700&relation=works_at")
    expect(page.get_by_role("status")).to_have_text("Loading…")
    expect(answers(page)).to_have_count(0)
    page.clock.fast_forward(16_000)
    expect(page.get_by_role("alert")).to_contain_text("did not answer within 15 seconds")

    page.goto(f"{server.http}/#entity=<i>nobody</i>")
    expect(page.get_by_role("alert")).to_contain_text("Unknown entity '<i>nobody</i>'")
    expect(page.locator("#title")).to_be_hidden()


def test_it_follows_a_restart_and_a_reload(page, labelled, reranked, tmp_path):
    shutil.copytree(labelled, tmp_path / "v1")
    options = tmp_path, "--http-port", free_port()
    with serving(*options) as server:
        page.goto(f"{server.http}/{ASKED}")
        expect(answers(page).first).to_contain_text("Städtchen")
    page.get_by_label("Relation", exact=True).fill("works")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("The server cannot be reached.")
    expect(page.locator("#view")).to_be_empty()
    with serving(*options) as server:
        expect(page.locator("#question")).to_contain_text("works_at")
        page.go_back()
        expect(answers(page).first).to_contain_text("Städtchen")
        shutil.copytree(reranked / "bundle", tmp_path / "v2")
        eventually(lambda: not linkwell.connect(server.address).model_info().types)
        button(page, "Why").click()
        expect(answers(page).first).to_contain_text("city")
        expect(page.locator(".node").first).to_have_text("person700")


def test_it_asks_for_a_token_and_says_what_is_wrong_with_one(page, world, tmp_path):
    (tokens := tmp_path / "tokens").write_text(token := "0123456789abcdef")
    with serving(world.path, "--http-port", 0, "--token-file", tokens) as server:
        page.goto(f"{server.http}/#entity=e1")
        outcomes = "without quotes", "does not know", "The likeliest come first"
        for attempt, outcome in zip((f"“{token}”", token[::-1], token), outcomes, strict=True):
            page.get_by_label("needs a token").fill(attempt)
            page.keyboard.press("Enter")
            expect(page.get_by_text(outcome)).to_be_visible()
        assert token not in page.url + json.dumps(page.context.storage_state())
        tokens.write_text(token[::-1])
        eventually(
            lambda: http_get(f"{server.http}/metrics", Authorization=f"Bearer {token}")[0] == 401
        )
        page.goto(f"{server.http}/#entity=e2")
        expect(page.get_by_label("needs a token")).to_be_focused()
        expect(answers(page)).to_have_count(0)


def test_verdicts_are_written_and_download_as_checked_facts(page, labelled, reranked, tmp_path):
    best = linkwell.suggest(labelled, top=2).select([0, 1, 2]).to_pylist()
    true, false = (linkwell.Fact(**row) for row in best)
    suspect = read_facts(reranked / "data/train.tsv")[0]
    titles = "head", "relation", "tail", "probability", "wrong_end", "expected", "reason"
    rows = [
        titles,
        ("gone", *suspect[1:], "0.01", "", "", ""),
        (*suspect, "0.02", "tail", "city7", "odd"),
    ]
    options = "--journal", tmp_path / "j.db", "--suspects", write_facts(tmp_path / "a.tsv", rows)
    with serving(labelled, "--http-port", 0, *options) as server:
        client, listed = linkwell.connect(server.address), page.locator("#review > li")
        page.goto(f"{server.http}/#list=suggestions")
        expect(listed).to_have_count(20)
        expect(page.locator("#searched")).to_have_count(0)
        listed.nth(0).get_by_role("button", name="True").click()
        listed.nth(1).get_by_role("button", name="False").click()
        with page.expect_download() as download:
            button(page, "Download 2 verdicts").click()
        download.value.save_as(tmp_path / download.value.suggested_filename)
        added, barred = client.score_triples([true, false])
        assert (added.known, barred.rank) == (True, None)

        page.get_by_role("link", name="Suspect facts").click()
        expect(listed).to_have_text([re.compile(r"2\.0%.*Odd\.Expected:.*Städtchen 7")])
        listed.get_by_role("button", name="False").click()
        expect(listed.get_by_role("button", pressed=True)).to_have_text("False")
        assert not client.score_triples([suspect])[0].known
    vocabulary = linkwell.load(labelled).vocabulary
    facts, are_true = read_checked(tmp_path / "checked.jsonl", None, vocabulary)
    assert (vocabulary.decode(facts), are_true.tolist()) == ([true, false], [True, False])


def test_without_an_audit_it_says_how_to_make_one(page, server, labelled, reranked):
    page.goto(f"{server.http}/#list=suspects")
    expect(page.locator("pre")).to_contain_text("--suspects suspects.csv")
    with pytest.raises(linkwell.InputError, match="give a file that linkwell audit wrote"):
        linkwell.serve(labelled, suspects=reranked / "data/train.tsv")
