"""--force and --resume lose no run, whatever stops them."""

import itertools
import shutil
import signal
from functools import partial

import pytest

import linkwell
from linkwell_training.runs.folder import run_folder
from linkwell_training.runs.storage import RUN, Run
from support import SMALL_MODEL, contents_of, killed_at

QUICK = SMALL_MODEL | {"rerank": False}


@pytest.fixture
def run(trained_run, tmp_path):
    return shutil.copytree(trained_run, tmp_path / "run")


def train(data, out, **options):
    return linkwell.train(data, out, device="cpu", **{"config": QUICK, "epochs": 2} | options)


def test_a_replacement_that_diverges_leaves_the_old_run(cities, run, caplog):
    before = contents_of(run)
    with pytest.raises(linkwell.ModelError, match="diverged"):
        train(cities, run, force=True, config=SMALL_MODEL | {"learning_rate": 1e30})
    assert before.items() <= contents_of(run).items()
    assert "still holds the earlier run" in caplog.text
    assert train(cities, run, force=True).epochs == Run.open(run).result().epochs == 2
    assert contents_of(run).keys() == before.keys()
    assert "replacement" not in (run / "report.html").read_text()


@pytest.mark.usefixtures("embeddings_only")
def test_a_replacement_that_crashes_is_what_resume_continues(cities, run):
    with pytest.raises(ZeroDivisionError):
        train(cities, run, force=True, on_progress=lambda _: 1 / 0)
    assert Run.open(run).settings.epochs == 40
    assert linkwell.train(cities, run, resume=True).epochs == Run.open(run).result().epochs == 2


def test_ctrl_c_puts_a_replacement_that_has_weights_in_place(cities, run):
    with pytest.raises(KeyboardInterrupt):
        train(cities, run, force=True, on_progress=lambda _: signal.raise_signal(signal.SIGINT))
    assert (Run.open(run).settings.epochs, Run.open(run).result().status) == (2, "unfinished")


def test_a_kill_at_any_point_of_a_replacement_leaves_one_whole_run(tmp_path):
    def write(out, text, **options):
        with run_folder(out, RUN, **{"resume": False, "force": False} | options) as place:
            if not place.resumes:
                (place.path / "names.json").write_text(text)
                (place.path / "run.json").write_text(f'"format_version" {text}')

    found = set()
    for step in itertools.count():
        write(out := tmp_path / str(step), "old")
        if not killed_at(step, partial(write, out, "new", force=True)):
            break
        write(out, "afresh", resume=True)
        names = (out / "names.json").read_text()
        assert (out / "run.json").read_text().endswith(names)
        found.add(names)
    assert found == {"old", "new"}


@pytest.mark.parametrize("option", [{}, {"resume": True}])
@pytest.mark.usefixtures("embeddings_only")
def test_a_run_killed_before_it_had_a_manifest_starts_again(cities, run, option):
    for file in run.iterdir():
        if file.name not in (".lock", "names.json"):
            file.unlink()
    assert train(cities, run, **option).status == "complete"


@pytest.mark.parametrize("name", ["report.html", "names.json", "run.json"])
def test_a_folder_that_only_shares_a_name_with_a_run_is_not_replaced(cities, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(linkwell.InputError, match=f"holds {name}"):
        train(cities, tmp_path, force=True)
    assert contents_of(tmp_path) == {name: b"{}"}


def test_a_second_job_is_kept_out(cities, run):
    with (
        run_folder(run, RUN, resume=True, force=False),
        pytest.raises(linkwell.InputError, match="another process"),
    ):
        train(cities, run, force=True)
