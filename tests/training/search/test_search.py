"""Real searches. They end after a number of trials, so that a slow machine changes nothing."""

import csv
import os
import shutil
import subprocess
import threading
import time
from dataclasses import replace
from pathlib import Path

import distributed
import numpy as np
import psutil
import pytest
from msgspec import structs

import linkwell
from linkwell.demo.geography import geography
from linkwell_training.models.families import FAMILIES
from linkwell_training.models.joined import members_of
from linkwell_training.runs.folder import run_folder
from linkwell_training.runs.storage import FINAL, RUN, VALIDATED, Run
from linkwell_training.search import trial as trial_module
from linkwell_training.search.planner import Planner
from linkwell_training.search.record import Record
from linkwell_training.search.workers import Workers
from support import LINKWELL, LOOPBACK, facts_of, served_scores, trained_scores, write_facts
from trainings import end_after, run_trials_here

SMALL = """
epochs = 10
rerank = false
acre = {width = 18, channels = 4}
complex = {width = 32}
interstellar = {width = 32}
"""


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "small.toml"
    path.write_text(SMALL)
    return path


def after_starting(patch, action):
    """Calls `action(workers, worker, trial)` as each trial starts."""
    start = Workers.start

    def spy(workers, trial, merit):
        start(workers, trial, merit)
        action(workers, trial.worker, trial)

    patch.setattr(Workers, "start", spy)


def recorded(path):
    return Record.open(path).trials if (path / "search.json").exists() else []


def kill_a_worker_and_then_the_search(command, out):
    with subprocess.Popen(command, env=os.environ | {"LOKY_MAX_CPU_COUNT": "1"}) as process:

        def workers():
            return [
                p for p in psutil.Process(process.pid).children() if "popen" in str(p.cmdline())
            ]

        def wait_until(condition):
            while not condition():
                assert process.poll() is None
                time.sleep(0.1)

        try:
            wait_until(workers)
            workers()[0].kill()
            wait_until(lambda: len(recorded(out)) >= 3)
            left = workers()
        finally:
            process.kill()
    assert left
    assert not psutil.wait_procs(left, timeout=60)[1], "the workers outlived the search"


@pytest.fixture(scope="module")
def searched(cities, config, shared):
    """A search that was killed and resumed: its folder, result, and the trials before the kill."""

    def build(folder):
        out = folder / "run"
        command = [*LINKWELL, "search", cities, "--out", out, "--config", config, "--device", "cpu"]
        kill_a_worker_and_then_the_search(command, out)
        shutil.copytree(out, folder / "killed")
        with pytest.MonkeyPatch.context() as patch:
            run_trials_here(patch)
            end_after(patch, 16)
            linkwell.search(cities, out, resume=True, device="cpu")

    folder = shared("searched", build)
    out = shutil.copytree(folder / "run", folder / f"run-{os.getpid()}")
    return out, linkwell.search(cities, out, resume=True), recorded(folder / "killed")


def test_a_killed_search_keeps_its_trials_and_goes_on(searched, tmp_path):
    out, result, before = searched
    with pytest.raises(linkwell.InputError, match=r"not chosen a model yet.*search --resume"):
        linkwell.export(out.parent / "killed", tmp_path / "bundle")
    trials = recorded(out)
    assert trials[: len(before)] == before
    assert len({trial.number for trial in trials}) == len(trials) > len(before)
    assert {trial.settings.family for trial in trials} == set(FAMILIES)
    assert {trial.kind for trial in trials} == {"default", "tuned", "cell"}
    assert min(t.ended_at for t in trials[len(before) :]) > max(t.ended_at for t in before)
    assert result.training.status == "complete"


def test_a_killed_worker_costs_one_trial_which_is_tried_again(searched):
    assert [(t.candidate, t.status) for t in searched[2][:2]] == [(1, "lost"), (1, "complete")]


def test_the_winner_has_learnt_the_graph_and_its_bundle_scores_as_it_does(searched, tmp_path):
    out, result, _ = searched
    assert result.winner.model == result.trials[0].settings.model
    assert result.training.valid_mrr >= result.trials[0].mrr - result.winner.tolerance
    assert result.training.evaluations["test"].overall.mrr > 0.4  # chance is 0.04
    predictor = linkwell.load(linkwell.export(out, tmp_path / "bundle").bundle)
    joined = [own.model for own in result.training.joining.values() if own.is_joined]
    assert predictor.model_info().model.split(" + ") == [result.winner.model, *joined]
    ids = np.arange(100), np.arange(100) % 10
    members = members_of(Run.open(out).load_model(FINAL))
    scores = [trained_scores(own.model, *ids) for own in members]
    expected = np.average(scores, axis=0, weights=[own.say for own in members])
    np.testing.assert_allclose(served_scores(predictor, *ids), expected, atol=1e-3)


def test_it_leaves_a_leaderboard_and_a_plot(searched, capsys):
    out, result, _ = searched
    rows = list(csv.DictReader(result.leaderboard.read_text("utf-8").splitlines(), delimiter="\t"))
    assert {int(row["trial"]): float(row["mrr"] or 0) for row in rows} == pytest.approx(
        {trial.number: trial.mrr for trial in recorded(out)}, abs=1e-4
    )
    assert int(rows[0]["trial"]) == Record.open(out).best_trial.number
    assert all("; v = " in row["settings"] for row in rows if row["model"] == "interstellar")
    assert result.plot.read_bytes().startswith(b"\x89PNG")
    print(result)
    printed = capsys.readouterr().out
    assert all(family.name in printed for family in FAMILIES)


@pytest.mark.usefixtures("embeddings_only")
def test_train_takes_its_settings_file_or_its_best_cell(searched, cities, tmp_path):
    out, result, _ = searched
    linkwell.train(cities, tmp_path / "same", config=out / "settings.toml", epochs=1)
    trained = Run.open(tmp_path / "same").settings
    assert trained.in_use() == structs.replace(result.winner, time_limit=None, epochs=1).in_use()
    linkwell.train(cities, tmp_path / "cell", cell=out, epochs=1)
    best = next(trial for trial in result.trials if trial.settings.model == "interstellar")
    assert Run.open(tmp_path / "cell").load_model(VALIDATED).recurrence.cell == best.draw.cell


@pytest.mark.usefixtures("embeddings_only")
def test_a_search_that_format_4_left_half_way_resumes_with_its_best_weights(tmp_path, monkeypatch):
    stored = Path(__file__).parents[2] / "stored" / "format-4"
    out = shutil.copytree(stored / "stopped-search", tmp_path / "run")
    before = Record.open(out)
    assert before.best_weights(out).epochs == before.best_trial.epochs
    run_trials_here(monkeypatch)
    end_after(monkeypatch, len(before.trials) + 1)
    assert linkwell.search(stored / "facts.tsv", out, resume=True).training.status == "complete"
    assert recorded(out)[:-1] == before.trials


def test_a_complete_search_is_kept(searched, cities, tmp_path):
    out = shutil.copytree(searched[0], tmp_path / "run")
    other = write_facts(tmp_path / "f.tsv", geography()[1:])
    refusals = [
        (cities, {}, "holds a search; pass --resume"),
        (cities, {"resume": True, "time_limit": "1h"}, "--time-limit was 30m and is now 1h"),
        (cities, {"resume": True, "model": "acre"}, "--model was"),
        (other, {"resume": True}, "has changed"),
        (cities, {"force": True, "cluster": "nonsense://"}, "not an address"),
    ]
    for data, options, message in refusals:
        with pytest.raises(linkwell.InputError, match=message):
            linkwell.search(data, out, **options)
    with pytest.raises(linkwell.InputError, match="holds a search"):
        linkwell.train(cities, out, force=True)
    with (
        run_folder(out, RUN, True, False),
        pytest.raises(linkwell.InputError, match="another process"),
    ):
        linkwell.search(cities, out, force=True)
    again = linkwell.search(cities, out, resume=True)
    assert again.training == searched[1].training
    assert again.leaderboard.read_bytes() == searched[1].leaderboard.read_bytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time_limit": "5s"}, "15s or more"),
        ({"model": "transe"}, "complex"),
        ({"strategy": "hot"}, "cold"),
        ({"config": {"complex": {"width": 3}}}, "complex.width"),
        ({}, "too few to compare models"),
    ],
)
def test_a_bad_request_is_refused_before_anything_is_written(tmp_path, options, message):
    data = write_facts(tmp_path / "f.tsv", facts_of("a r b / b r c / c r a"))
    with pytest.raises(linkwell.InputError, match=message):
        linkwell.search(data, tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


@pytest.mark.usefixtures("embeddings_only")
def test_a_failing_trial_or_winner_costs_only_itself_and_no_trial_is_given_test_facts(
    cities, config, tmp_path, monkeypatch
):
    faults = {
        1: {"learning_rate": 1e30},
        2: {"model": "acre-parallel", "acre": {"width": 10_000, "channels": 10_000}},
    }
    run_trials_here(monkeypatch)
    end_after(
        monkeypatch, 6, lambda t: replace(t, settings=t.settings.updated(faults.get(t.number, {})))
    )
    given = []
    after_starting(monkeypatch, lambda workers, *_: given.append(workers._data.dataset))
    winner = Planner.winner_settings
    monkeypatch.setattr("linkwell_training.phases.final._FINAL_RATE", 0)
    monkeypatch.setattr(
        Planner, "winner_settings", lambda *a: structs.replace(winner(*a), learning_rate=1e30)
    )
    result = linkwell.search(cities, tmp_path, config=config, device="cpu")
    assert result.training.valid_mrr == pytest.approx(result.trials[0].mrr)
    trials = sorted(result.trials, key=lambda trial: trial.number)
    assert [t.status for t in trials[:2]] == ["diverged", "out of memory"]
    assert {t.status for t in trials[2:]} == {"complete"}
    assert result.training.evaluations["test"].as_served.mrr > 0.3  # chance is 0.04

    test = {*map(tuple, Run.open(tmp_path).dataset.test.tolist())}
    seen = {tuple(f) for dataset in given for s in dataset.splits.values() for f in s.tolist()}
    assert len(test) == len(geography()) - len(seen) > 0
    assert not test & seen


def test_a_search_in_which_every_trial_fails_stops_early(cities, tmp_path, monkeypatch):
    run_trials_here(monkeypatch)
    with pytest.raises(linkwell.SetupError, match="GB of memory"):
        linkwell.search(cities, tmp_path / "run", config={"batch_size": 10**9})
    assert not (tmp_path / "run").exists()
    with pytest.raises(linkwell.ModelError, match=r"every trial failed; the last: .*not finite"):
        linkwell.search(cities, tmp_path, model="complex", config={"learning_rate": 1e30})


def test_a_cluster_without_workers_is_refused(cities, tmp_path, monkeypatch):
    monkeypatch.setattr("linkwell_core.system.cluster.TIMEOUT_SECONDS", 1)
    with (
        distributed.LocalCluster(n_workers=0, **LOOPBACK) as cluster,
        pytest.raises(linkwell.UnavailableError, match="has no workers"),
    ):
        linkwell.search(cities, tmp_path / "run", cluster=cluster.scheduler_address)
    assert not (tmp_path / "run").exists()


@pytest.mark.usefixtures("embeddings_only")
def test_a_dask_cluster_runs_the_trials_and_survives_a_lost_worker(
    cities, config, tmp_path, monkeypatch
):
    """Its workers are threads, which need not load PyTorch again. They talk over TCP."""
    train, doomed, is_over = trial_module._train, [], threading.Event()

    def lose_the_fourth(trial, *arguments):
        if trial.number == 4:
            doomed.append(worker := distributed.get_worker())
            worker.loop.add_callback(worker.close, executor_wait=False)
            is_over.wait(60)
            raise RuntimeError
        # Or the other worker might use up the search's trials before the loss is noticed.
        while trial.number > 4 and all(t.status != "lost" for t in recorded(tmp_path)):
            time.sleep(0.05)
        return train(trial, *arguments)

    monkeypatch.setattr(trial_module, "_train", lose_the_fourth)
    end_after(monkeypatch, 8, lambda trial: replace(trial, max_epochs=2))
    threads = {"processes": False, "protocol": "tcp://", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **threads, **LOOPBACK) as cluster:
        workers = {worker.address for worker in cluster.workers.values()}
        result = linkwell.search(
            cities, tmp_path, config=config, cluster=cluster.scheduler_address, model="complex"
        )
        is_over.set()
    assert {trial.worker for trial in result.trials} == workers
    assert sorted(trial.status for trial in result.trials) == 7 * ["complete"] + ["lost"]
    fourth = {t.status: t.worker == doomed[0].address for t in result.trials if t.candidate == 4}
    assert fourth == {"lost": True, "complete": False}
    assert result.training.status == "complete"
