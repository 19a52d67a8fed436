"""What an update takes from a journal, and what it takes out of one."""

from contextlib import closing

import pytest

import linkwell
from commands import run_here
from linkwell import Fact
from linkwell_core.journal.database import Journal
from linkwell_core.journal.marks import Change
from linkwell_training.runs.storage import Run
from support import write_facts
from trainings import when

pytestmark = pytest.mark.usefixtures("embeddings_only")

KOBE, NICE, ULM = (
    Fact(*own)
    for own in (
        ("Kobe", "country", "Japan"),
        ("Nice", "country", "France"),
        ("Ulm", "country", "Germany"),
    )
)
LYON = Fact("Lyon", "currency", "euro")


@pytest.fixture
def written(journal):
    with closing(Journal(journal, create=True)) as own:
        own.append([Change(True, fact) for fact in (KOBE, NICE, ULM)])
        own.append([Change(False, fact) for fact in (ULM, LYON)])
        yield own


def facts_of(path):
    dataset = Run.open(path).dataset
    return {*dataset.vocabulary.decode(dataset.joined("train", "valid", "test"))}


def test_the_last_word_on_a_fact_holds_and_the_commands_own_before_that(
    trained_run, journal, written, tmp_path
):
    kept, out = write_facts(tmp_path / "kept.tsv", [LYON]), tmp_path / "run"
    options = "--journal", journal, "--retract-entity", "Nice", "--epochs", 1
    assert run_here("update", trained_run, kept, "--out", out, *options).returncode == 0
    assert facts_of(out) == facts_of(trained_run) | {KOBE}
    assert Run.open(out).dataset.retracted == (ULM,)
    assert {change.fact for change in written.changes(0, 9)} == {KOBE, ULM, LYON}


def test_a_resumed_update_stops_at_its_revision_and_the_next_takes_the_rest(
    trained_run, journal, written, tmp_path
):
    first, second, later = tmp_path / "first", tmp_path / "second", KOBE._replace(head="Nara")
    with pytest.raises(KeyboardInterrupt):
        linkwell.update(
            trained_run, out=first, journal=journal, epochs=3, on_progress=when("training", 0.4)
        )
    written.append([Change(True, later)])
    linkwell.update(trained_run, out=first, journal=journal, resume=True)
    assert facts_of(first) == facts_of(trained_run) - {LYON} | {KOBE, NICE}
    linkwell.update(first, out=second, journal=journal, epochs=1)
    assert facts_of(second) == facts_of(first) | {later}
    assert [Run.open(own).lineage.journal.revision for own in (first, second)] == [2, 3]


def test_a_misspelt_name_to_erase_is_refused_and_the_journal_stays(
    trained_run, journal, written, tmp_path
):
    with pytest.raises(linkwell.UnknownNameError, match="'Kobé'"):
        linkwell.update(trained_run, out=tmp_path / "run", journal=journal, retract_entities="Kobé")
    assert written.state().size == 5
