"""What train, search and update do alike."""

import signal

import pytest

import linkwell
from linkwell_core.system.clock import Clock
from linkwell_training.runs import job
from support import WEAK_MODEL
from trainings import end_after, run_trials_here

pytestmark = pytest.mark.usefixtures("embeddings_only")


@pytest.fixture(params=["train", "search", "update"])
def command(request, cities, trained_run, tmp_path, monkeypatch):
    run_trials_here(monkeypatch)
    end_after(monkeypatch, 1)

    def run(**options):
        if request.param == "update":
            edit = {"retract_entities": "Lyon", "epochs": 1}
            return linkwell.update(trained_run, out=tmp_path, **edit, **options)
        return getattr(linkwell, request.param)(cities, tmp_path, config=WEAK_MODEL, **options)

    return run


def test_compiling_comes_first_and_does_not_count_against_the_limit(command, time, monkeypatch):
    def compile_slowly():
        time.now += 1000

    monkeypatch.setattr(job, "compile_all", compile_slowly)
    seen = set()
    assert command(time_limit=100, on_progress=lambda _: seen.add(time.now)).seconds == 0
    assert seen == {1000}


def test_a_stopped_job_says_how_to_go_on_and_resumes_only_unchanged(command, tmp_path, caplog):
    with pytest.raises(KeyboardInterrupt):
        command(time_limit="5m", on_progress=lambda _: signal.raise_signal(signal.SIGINT))
    assert caplog.text.count(f"Stopped. Continue {tmp_path} with --resume") == 1
    with pytest.raises(linkwell.InputError, match=r"cannot resume .*limit was 5m and is now 6m"):
        command(time_limit="6m", resume=True)
    result = command(resume=True)
    assert getattr(result, "training", result).status == "complete"


def test_a_step_gets_its_share_of_the_time_that_is_left(time):
    clock = Clock(100).having_used(10)
    time.now += 30
    step = clock.share(0.5)
    time.now += 5
    assert (clock.used, clock.left, step.used, step.left, step.deadline) == (45, 55, 5, 25, 60)
    time.now += 100
    assert (clock.left, clock.share(0.5).limit) == (-45, 0)
