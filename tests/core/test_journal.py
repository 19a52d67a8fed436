"""The journal, in a real SQLite file and on a real PostgreSQL server."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from linkwell import Fact, InputError, UnavailableError
from linkwell_core.journal.database import Journal
from linkwell_core.journal.marks import Change, Mark
from servers import free_port
from support import contents_of


def adding(*heads):
    return [Change(True, Fact(head, "r", "'; DROP TABLE é %s")) for head in heads]


def test_writers_that_start_together_share_one_journal_and_leave_no_gap(journal):
    def write(writer):
        with closing(Journal(journal, create=True)) as own:
            return [own.append(adding(f"{writer} {n}", "x")) for n in range(15)]

    with ThreadPoolExecutor(4) as threads:
        states = [*threads.map(write, range(4))]
    assert len({state.journal for own in states for state in own}) == 1
    assert sorted(state.revision for own in states for state in own) == [*range(1, 61)]
    with closing(Journal(journal, create=False)) as reader:
        assert reader.state().size == len(reader.changes(0, 60)) == 120
        revision = states[2][7].revision
        assert reader.changes(revision - 1, revision) == adding("2 7", "x")


def test_a_write_that_fails_half_way_leaves_nothing(journal):
    with closing(Journal(journal, create=True)) as own:
        before = own.append(adding("a"))
        with pytest.raises(UnavailableError):
            own.append(adding("b", None))
        assert (own.state(), own.changes(0, 9)) == (before, adding("a"))


def test_what_is_erased_leaves_the_files_too(journal, tmp_path):
    with closing(Journal(journal, create=True)) as own:
        before = own.append(adding("kept name", "secret name"))
        assert own.erase(lambda fact: fact.head == "secret name") == 1
        assert own.changes(0, 9) == adding("kept name")
        assert not own.state().follows(before)
        if "://" not in journal:
            stored = b"".join(contents_of(tmp_path).values())
            assert (b"kept name" in stored, b"secret name" in stored) == (True, False)


def test_a_restored_journal_gives_no_revision_that_a_model_has_learnt(journal):
    with closing(Journal(journal, create=True)) as own:
        own.pass_over(Mark("another", 50))
        own.pass_over(Mark(own.state().journal, 7))
        assert own.append(adding("a")).revision == 8


def test_a_bad_address_is_refused_with_its_cause_and_without_its_password(tmp_path):
    (tmp_path / "text").write_text("not a database" * 99)
    closed = f"postgresql://me:hunter2@127.0.0.1:{free_port()}/graph?password=hunter2"
    for address, create, kind, cause in (
        (tmp_path, True, InputError, "is a folder"),
        (tmp_path / "no" / "j.db", True, InputError, "is in no folder"),
        (tmp_path / "j.db", False, InputError, "is missing"),
        (tmp_path / "text", True, UnavailableError, "not a database"),
        ("mysql://me:hunter2@127.0.0.1/graph", True, InputError, "postgresql://"),
        (closed, True, UnavailableError, "refused"),
    ):
        with pytest.raises(kind, match=cause) as refusal:
            Journal(str(address), create=create)
        assert "hunter2" not in str(refusal.value)
    assert [*contents_of(tmp_path)] == ["text"]
