"""Real searches. They end after a number of trials, so that a slow machine changes nothing."""

import csv
import shutil
import subprocess
import time
from dataclasses import replace

import distributed
import psutil
import pytest

import linkwell
from linkwell.cli import reports
from linkwell.demo.geography import geography
from linkwell_training.runs.folder import run_folder
from linkwell_training.runs.settings import FAMILIES
from linkwell_training.runs.storage import VALIDATED, RUN, Run
from linkwell_training.search.planner import Planner
from linkwell_training.search.record import Record
from linkwell_training.search.workers import Workers
from servers import serving
from support import LINKWELL, LOOPBACK, facts_of, write_facts

SMALL = """
epochs = 12
acre = {width = 18, channels = 4}
complex = {width = 32}
interstellar = {width = 32}
"""


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "small.toml"
    path.write_text(SMALL)
    return path


def end_after(patch, count, change=lambda trial: trial):
    next_trial = Planner.next_trial

    def limited(*arguments):
        trial = next_trial(*arguments)
        if trial.number > count:
            return None
        return change(replace(trial, max_seconds=0.5) if trial.kind == "cell" else trial)

    patch.setattr(Planner, "next_trial", limited)


def after_starting(patch, action):
    """Calls `action(workers, worker, trial)` as each trial starts."""
    start = Workers.start

    def spy(workers, trial, merit):
        start(workers, trial, merit)
        action(workers, trial.worker, trial)

    patch.setattr(Workers, "start", spy)


def recorded(path):
    return Record.open(path).trials if (path / "search.json").exists() else []


@pytest.fixture(scope="module")
def searched(cities, config, tmp_path_factory):
    """A search that was killed and resumed: its folder, result, and the trials before the kill."""
    out = tmp_path_factory.mktemp("search") / "run"
    command = [*LINKWELL, "search", cities, "--out", out, "--config", config, "--device", "cpu"]
    with subprocess.Popen(command) as process:
        while len(recorded(out)) < 2:
            assert process.poll() is None
            time.sleep(0.05)
        workers = psutil.Process(process.pid).children()
        process.kill()
    assert not psutil.wait_procs(workers, timeout=60)[1], "the workers outlived the search"
    before = recorded(out)
    with pytest.raises(linkwell.InputError, match=r"not chosen a model yet.*search --resume"):
        linkwell.export(out, out.parent / "bundle")
    with pytest.MonkeyPatch.context() as patch:
        end_after(patch, 16)
        return out, linkwell.search(cities, out, resume=True, device="cpu"), before


def test_a_killed_search_keeps_its_trials_and_goes_on(searched):
    out, result, before = searched
    trials = recorded(out)
    assert trials[: len(before)] == before
    assert len({trial.number for trial in trials}) == len(trials) > len(before)
    assert {trial.settings.family for trial in trials} == set(FAMILIES)
    assert {trial.kind for trial in trials} == {"default", "tuned", "cell"}
    assert min(t.ended_at for t in trials[len(before) :]) > max(t.ended_at for t in before)
    assert result.training.status == "complete"


def test_the_winner_answers_over_grpc(searched, tmp_path):
    out, result, _ = searched
    assert result.winner.model == result.trials[0].settings.model
    assert result.training.valid_mrr >= result.trials[0].mrr - result.winner.tolerance
    with serving(linkwell.export(out, tmp_path / "bundle").bundle) as server:
        client = linkwell.connect(server.address)
        assert client.model_info().model == result.winner.model
        # Which model wins depends on the machine's speed, so no one answer is certain.
        facts = [fact for fact in geography() if fact.relation == "country"]
        assert sum(triple.rank <= 10 for triple in client.score_triples(facts)) > len(facts) / 2


def test_it_leaves_a_leaderboard_and_a_plot(searched, capsys):
    out, result, _ = searched
    rows = list(csv.DictReader(result.leaderboard.read_text("utf-8").splitlines(), delimiter="\t"))
    assert {int(row["trial"]): float(row["mrr"]) for row in rows} == pytest.approx(
        {trial.number: trial.mrr for trial in recorded(out)}, abs=1e-4
    )
    assert int(rows[0]["trial"]) == Record.open(out).best_trial.number
    assert all("; v = " in row["settings"] for row in rows if row["model"] == "interstellar")
    assert result.plot.read_bytes().startswith(b"\x89PNG")
    reports.print_search(result)
    printed = capsys.readouterr().out
    assert all(family in printed for family in FAMILIES)


def test_train_takes_its_settings_file_or_its_best_cell(searched, cities, tmp_path):
    out, result, _ = searched
    linkwell.train(cities, tmp_path / "same", config=out / "settings.toml")
    trained = Run.open(tmp_path / "same").settings
    assert trained.in_use() == replace(result.winner, time_limit=None).in_use()
    linkwell.train(cities, tmp_path / "cell", cell=out, epochs=1)
    best = next(trial for trial in result.trials if trial.settings.model == "interstellar")
    assert Run.open(tmp_path / "cell").load_model(VALIDATED).recurrence.cell == best.draw.cell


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


def test_a_failing_trial_or_winner_costs_only_itself_and_no_trial_is_given_test_facts(
    cities, config, tmp_path, monkeypatch
):
    faults = {
        1: {"learning_rate": 1e30},
        3: {"model": "acre-parallel", "acre": {"width": 10_000, "channels": 10_000}},
    }
    end_after(
        monkeypatch, 8, lambda t: replace(t, settings=t.settings.updated(faults.get(t.number, {})))
    )
    given = []

    def kill_the_second(workers, worker, trial):
        given.append(workers._bench.dataset)
        if trial.number == 2:
            [process] = workers._pools[worker]._processes
            psutil.Process(process).kill()

    after_starting(monkeypatch, kill_the_second)
    winner = Planner.winner_settings
    monkeypatch.setattr("linkwell_training.fit.trainer._FINISHING_RATE", 0)
    monkeypatch.setattr(
        Planner, "winner_settings", lambda *a: replace(winner(*a), learning_rate=1e30)
    )
    result = linkwell.search(cities, tmp_path, config=config, device="cpu")
    assert result.training.valid_mrr == pytest.approx(result.trials[0].mrr)
    trials = sorted(result.trials, key=lambda trial: trial.number)
    assert [t.status for t in trials[:3]] == ["diverged", "lost", "out of memory"]
    assert {t.status for t in trials[3:] if t.candidate != trials[2].candidate} == {"complete"}
    assert result.training.evaluations["test"].as_served.mrr > 0.3  # chance is 0.04

    test = {*map(tuple, Run.open(tmp_path).dataset.test.tolist())}
    seen = {tuple(f) for dataset in given for s in dataset.splits.values() for f in s.tolist()}
    assert len(test) == len(geography()) - len(seen) > 0
    assert not test & seen


def test_a_search_in_which_every_trial_fails_stops_early(cities, tmp_path):
    with pytest.raises(linkwell.SetupError, match="GB of memory"):
        linkwell.search(cities, tmp_path / "run", config={"batch_size": 10**9})
    assert not (tmp_path / "run").exists()
    with pytest.raises(linkwell.ModelError, match=r"every trial failed; the last: .*not finite"):
        linkwell.search(cities, tmp_path, model="complex", config={"learning_rate": 1e30})


def test_a_cluster_without_workers_is_refused(cities, tmp_path, monkeypatch):
    monkeypatch.setattr("linkwell_core.system.cluster.TIMEOUT_SECONDS", 2)
    with (
        distributed.LocalCluster(n_workers=0, **LOOPBACK) as cluster,
        pytest.raises(linkwell.UnavailableError, match="has no workers"),
    ):
        linkwell.search(cities, tmp_path / "run", cluster=cluster.scheduler_address)
    assert not (tmp_path / "run").exists()


def test_a_dask_cluster_runs_the_trials_and_survives_a_killed_worker(
    cities, config, tmp_path, monkeypatch
):
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        processes = {nanny.worker_address: nanny.pid for nanny in cluster.workers.values()}
        used = set()

        def kill_midway(_, worker, trial):
            used.add(worker)
            while trial.number == 4 and not any(client.call_stack().get(worker, ())):
                time.sleep(0.05)
            if trial.number == 4:
                psutil.Process(processes[worker]).kill()

        def lengthen(trial):
            is_doomed = trial.number == 4
            return replace(trial, max_epochs=10**6) if is_doomed else replace(trial, max_epochs=5)

        end_after(monkeypatch, 12, lengthen)
        after_starting(monkeypatch, kill_midway)
        result = linkwell.search(
            cities, tmp_path, config=config, cluster=cluster.scheduler_address, model="complex"
        )
    assert used >= set(processes)
    assert sorted(trial.status for trial in result.trials) == 11 * ["complete"] + ["lost"]
    assert sorted(t.status for t in result.trials if t.candidate == 4) == ["complete", "lost"]
    assert result.training.status == "complete"
