"""Writes to real servers, which share a real journal."""

import shutil
import ssl
import urllib.request
from contextlib import closing

import pytest
from playwright.sync_api import expect

import linkwell
from linkwell import Fact
from linkwell_core.journal.database import Journal
from linkwell_core.journal.marks import Change
from linkwell_serving.live.follower import Follower
from linkwell_serving.live.snapshot import Snapshot
from servers import eventually, http_post, issue, serving
from support import contents_of, write_facts

ADA = Fact("Ada", "works_at", "firm9")
READ, WRITE = "reader-0123456789abcdef", "writer-0123456789abcdef"


def knows(client, *facts):
    return [score.known for score in client.score_triples(facts)]


def offered(client, head, relation, **options):
    return [own.entity for own in client.predict_tail(head, relation, **options)]


def test_a_write_is_seen_at_once_and_everywhere_and_outlives_a_kill(labelled, journal):
    options = "--journal", journal, "--http-port", 0
    with serving(labelled, *options) as one, serving(labelled, *options) as other:
        client = linkwell.connect(one.address)
        [seat] = client.predict_tail("firm9", "based_in", 1, include_known=True)
        assert client.add_facts([("Ada", "works_at", "<b>Firm 9</b>")]) == (1, ["Ada"])
        assert client.add_facts([ADA, ADA]) == (2, [])
        [home] = client.predict_tail("Ada", "lives_in", 1, explain=True)
        assert (home.entity, home.evidence[0].facts[0], client.revision) == (seat.entity, ADA, 2)
        assert [own.name for own in client.find_entities("ada")] == ["Ada"]
        assert client.get_entity("Ada").entity.fact_count == 1
        assert "Ada" in [own.entity for own in client.predict_head(seat.entity, "lives_in", 40)]

        moved = {"head": "firm9", "relation": "based_in", "tail": seat.entity}
        code, reply = http_post(f"{other.http}/v1/RetractFacts", {"facts": [moved]})
        assert (code, reply["revision"]) == (200, "3")
        other.process.kill()
        client = linkwell.connect(one.address, min_revision=3)
        assert seat.entity not in offered(client, "firm9", "based_in", k=2000, include_known=True)
        evidence = client.explain("Ada", "lives_in", seat.entity).evidence
        assert not any(Fact(**moved) in reason.facts for reason in evidence)
        eventually(lambda: one.samples("journal_overlay_facts") == {"": 3})
        assert one.samples("journal_lag_seconds")[""] < 60
        answers = client.predict_tail("Ada", "lives_in")
        with pytest.raises(linkwell.InputError, match="the journal ends at 3"):
            linkwell.connect(one.address, min_revision=4).model_info()
    with serving(labelled, *options) as again:
        client = linkwell.connect(again.address)
        assert client.predict_tail("Ada", "lives_in") == answers
        client.retract_facts([ADA])
        assert "Ada" not in [own.name for own in client.find_entities("ada")]
        assert "Ada" not in offered(client, "person1", "lives_in", k=2000)


def test_a_bad_write_changes_nothing(labelled, tmp_path):
    with serving(labelled, "--journal", tmp_path / "j.db") as server:
        client = linkwell.connect(server.address)
        for write, facts, cause in (
            (client.add_facts, [ADA, ("Ada", "adores", "Bob")], "linkwell update"),
            (client.add_facts, [ADA, ("Ada", "lives_in", "Paris")], "fits 2 names"),
            (client.add_facts, [ADA, ("x" * 5000, "lives_in", "city19")], "a name may have 4,096"),
            (client.add_facts, [ADA] * 10_001, "10,000"),
            (client.add_facts, [], "at least one"),
            (client.retract_facts, [ADA], "unknown entity 'Ada'"),
        ):
            with pytest.raises(linkwell.InputError, match=cause):
                write(facts)
        with pytest.raises(linkwell.InputError, match="10,000"):
            client.predict_tail("Ada", "lives_in", given=[ADA] * 10_001)
        local = linkwell.load(labelled)
        for method, arguments in (
            ("predict_tail", ("Ada", "lives_in")),
            ("predict_batch", ([("Ada", "lives_in")],)),
            ("score_triples", ([("Ada", "lives_in", "city19")],)),
            ("explain", ("Ada", "lives_in", "city19")),
        ):
            ours, theirs = (getattr(m, method)(*arguments, given=[ADA]) for m in (client, local))
            assert ours == theirs
        assert (client.model_info(), client.revision) == (local.model_info(), 0)


def test_reads_go_on_while_postgres_is_down(labelled, database):
    with serving(labelled, "--journal", database.new_database()) as server:
        client, later = linkwell.connect(server.address), ("Bob", "works_at", "firm1")
        client.add_facts([ADA])
        database.crash()
        try:
            with pytest.raises(linkwell.UnavailableError, match="cannot use the journal"):
                client.add_facts([later])
            eventually(lambda: "answers stay at revision 1" in server.log)
            assert knows(client, ADA) == [True]
        finally:
            database.start()
        eventually(lambda: "The journal is back" in server.log)
        assert client.add_facts([later]).revision == 2
        assert knows(client, ADA, later) == [True, True]


def test_answers_do_not_depend_on_the_steps_in_which_the_journal_was_read(labelled, tmp_path):
    writes = [[Change(True, Fact(f"person{n}", "lives_in", "Newtown"))] for n in range(600, 630)]
    writes += [
        [Change(n % 3 > 0, Fact(f"new{n % 4}", "works_at", f"firm{n % 5}"))] for n in range(1, 20)
    ]
    first = stepwise = Snapshot.of(linkwell.load(labelled))
    with closing(Journal(str(tmp_path / "j.db"), create=True)) as journal:
        for changes in writes:
            journal.append(changes)
            stepwise = stepwise.caught_up(journal)
        assert stepwise.stale
        models = stepwise.refreshed(9).model, first.caught_up(journal).model
    queries = [("new1", "lives_in"), ("person700", "lives_in"), (None, "lives_in", "Newtown")]
    for ours, theirs in zip(*(own.predict_batch(queries, 30) for own in models), strict=True):
        assert [own.entity for own in ours.predictions] == [
            own.entity for own in theirs.predictions
        ]
    assert models[0].vocabulary.entities.ids == models[1].vocabulary.entities.ids


def test_a_full_overlay_asks_for_an_update(labelled, tmp_path):
    journal = Journal(str(tmp_path / "j.db"), create=True)
    loaded = Snapshot.of(linkwell.load(labelled)).caught_up(journal)
    with closing(follower := Follower(journal, lambda: loaded, 2)):
        follower.thread.start()
        follower.write([ADA], True).result()
        with pytest.raises(linkwell.SetupError, match="linkwell update --journal"):
            follower.write([ADA._replace(head=name) for name in "xy"], True).result()
        assert journal.state().size == 1


def test_an_update_learns_the_journal_and_a_rollback_loses_nothing(reranked, tmp_path):
    models, journal = tmp_path / "models", tmp_path / "journal" / "j.db"
    journal.parent.mkdir()
    shutil.copytree(reranked / "bundle", models / "v1")
    secret, later = Fact("Mallory", "works_at", "firm2"), Fact("Bob", "works_at", "firm1")
    with serving(models, "--journal", journal, "--http-port", 0) as server:
        client = linkwell.connect(server.address)
        wrong = Fact(
            "person1", "works_at", offered(client, "person1", "works_at", include_known=True)[0]
        )
        first = client.model_info().model_version
        client.add_facts([ADA, secret])
        client.retract_facts([wrong])
        erased = write_facts(tmp_path / "erase.tsv", [secret])
        linkwell.update(
            reranked / "run", out=tmp_path / "run", journal=journal, erase=erased, epochs=1
        )
        with pytest.raises(linkwell.InputError, match="has learnt all of the journal"):
            linkwell.update(tmp_path / "run", out=tmp_path / "again", journal=journal)
        client.add_facts([later])
        second = linkwell.export(tmp_path / "run", models / "v2").model_version
        learnt = linkwell.load(models / "v2")
        assert knows(learnt, ADA, wrong) == [True, False]
        assert not any(
            b"Mallory" in own
            for own in contents_of(tmp_path).values()
            if own != erased.read_bytes()
        )

        for version, overlay in ((second, 1), (first, 3)):
            eventually(lambda: client.model_info().model_version == version)  # noqa: B023
            assert knows(client, ADA, later, wrong) == [True, True, False]
            assert wrong.tail not in offered(client, *wrong[:2], k=2000)
            assert "Mallory" not in [own.name for own in client.find_entities("Mallory")]
            eventually(lambda: server.samples("journal_overlay_facts") == {"": overlay})  # noqa: B023
            shutil.rmtree(models / "v2", ignore_errors=True)


def test_writing_needs_a_journal_and_its_own_token(world, tmp_path):
    files = [write_facts(tmp_path / token, [[token]]) for token in (READ, WRITE)]
    fact, live = ("e1", "r", "e2999"), ("--journal", tmp_path / "j.db")

    def outcomes(*options):
        with serving(world.path, *options) as server:
            for token in (READ, WRITE):
                try:
                    yield linkwell.connect(server.address, token=token).add_facts([fact]).revision
                except linkwell.LinkwellError as error:
                    yield type(error).__name__

    assert [*outcomes()] == ["ReadOnlyError"] * 2
    assert [*outcomes(*live, "--allow-unauthenticated")] == ["ReadOnlyError"] * 2
    assert [*outcomes(*live, "--token-file", files[0])] == ["ReadOnlyError", "AuthenticationError"]
    both = "--token-file", files[0], "--write-token-file", files[1]
    assert [*outcomes(*live, *both)] == ["ReadOnlyError", 1]


@pytest.mark.parametrize(("writer", "code"), [("loader.example", 200), ("another.example", 403)])
def test_a_client_certificate_writes_only_if_it_is_named(world, tmp_path, writer, code):
    files, fact = issue(tmp_path / "tls", "loader.example"), ("e1", "r", "e2999")
    options = "--tls-cert", files["cert"], "--tls-key", files["key"], "--tls-client-ca", files["ca"]
    options += "--journal", tmp_path / "j.db", "--writer", writer, "--http-port", 0
    context = ssl.create_default_context(cafile=files["ca"])
    context.load_cert_chain(files["cert"], files["key"])
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.HTTPSHandler(context=context))
    body = b'{"facts": [{"head": "e1", "relation": "r", "tail": "e2998"}]}'
    with serving(world.path, *options) as server:
        url, headers = f"{server.http}/v1/AddFacts", {"Content-Type": "application/json"}
        assert opener.open(urllib.request.Request(url, body, headers)).status == code
        client = linkwell.connect(server.address, **{f"tls_{n}": own for n, own in files.items()})
        if code == 200:
            assert client.add_facts([fact]).revision == 2
        else:
            with pytest.raises(linkwell.ReadOnlyError, match="--writer"):
                client.add_facts([fact])


def test_workers_share_a_file_and_the_explorer_shows_a_new_entity(labelled, tmp_path, browser):
    options = "--journal", tmp_path / "j.db", "--workers", 2, "--http-port", 0
    with serving(labelled, *options) as server, closing(browser.new_page()) as page:
        linkwell.connect(server.address).add_facts([ADA])
        url = f"{server.http}/v1/GetModelInfo"
        eventually(lambda: {http_post(url, {})[1]["revision"] for _ in range(30)} == {"1"})
        page.goto(f"{server.http}/#entity=Ada")
        expect(page.locator("#known")).to_have_text("<b>Firm 9</b>", timeout=60_000)
