"""Whole searches on a simulated clock, in which a trial's score follows from its settings."""

import math
from dataclasses import replace

import numpy as np
import pytest

from linkwell_core.graph.vocabulary import Names, Vocabulary
from linkwell_training.data.dataset import Dataset
from linkwell_training.data.shape import Shape
from linkwell_training.models.families import FAMILIES, MODELS
from linkwell_training.runs.settings import Settings, settings_for
from linkwell_training.search.planner import Planner
from linkwell_training.search.record import Plan, Record
from linkwell_training.search.timetable import Timetable


def graph(entities, facts):
    names = Names("entity", [f"e{n}" for n in range(entities)]), Names("relation", ["r", "s"])
    ids = np.random.default_rng(0).integers((entities, 2, entities), size=(facts + 5000, 3))
    return Dataset(
        Vocabulary(*names), train=ids[5000:], valid=ids[:5000], test=ids[:0], auto_held_out=()
    )


def simulate(dataset, limit, score, workers=2, models=tuple(MODELS), fixed=None):
    """An epoch takes 100 µs a fact. Returns the record and the planner."""
    record = Record(Plan(limit, 0, models, "warm", fixed or {}, None), "", 3)
    timetable = Timetable(3, limit, dataset)
    planner, now, running = Planner(record, timetable), 3, []
    an_epoch = 1e-4 * len(dataset.train)
    while True:
        for worker in sorted(set(map(str, range(workers))) - {t.worker for t in running}):
            if not (trial := planner.next_trial(now, worker, workers, running)):
                break
            seconds = min(trial.max_seconds, trial.max_epochs * an_epoch)
            trial = replace(trial, epochs=seconds / an_epoch, training_seconds=seconds)
            running.append(replace(trial, ended_at=now + seconds + timetable.overhead))
        if not running:
            return record, planner
        running.remove(trial := min(running, key=lambda t: t.ended_at))
        now = trial.ended_at
        mrr = score(trial)
        record.trials.append(replace(trial, status="complete" if mrr else "failed", mrr=mrr))


def likes_complex_at_a_high_rate(trial):
    if trial.settings.model != "complex":
        return 0.1
    return 0.8 - abs(math.log(trial.settings.learning_rate / 0.02)) / 3


@pytest.mark.parametrize("size", [(100, 5000), (15_000, 30_000), (200_000, 1_000_000)])
@pytest.mark.parametrize(("limit", "workers"), [(120, 1), (1800, 4)])
def test_trials_shorten_to_leave_the_winner_time_on_any_graph(size, limit, workers):
    if size[0] == 100:
        limit /= 6  # or hundreds of trials would be planned
    else:
        limit = 4 * Timetable(3, limit, graph(*size)).least_limit / workers**0.5
    record, _ = simulate(graph(*size), limit, likes_complex_at_a_high_rate, workers)
    assert {trial.settings.family for trial in record.trials} == set(FAMILIES)
    assert max(trial.ended_at for trial in record.trials) < 0.91 * limit


def test_a_large_graph_that_needs_all_its_time_trains_as_train_would():
    dataset = graph(15_000, 300_000)
    record, planner = simulate(dataset, 300, likes_complex_at_a_high_rate)
    assert not record.trials
    assert planner.winner_settings(290) == settings_for(Shape.of(dataset), {"time_limit": 290})


def test_trials_too_short_to_tell_do_not_unseat_the_default_on_a_large_graph():
    record, planner = simulate(graph(200_000, 1_000_000), 5000, likes_complex_at_a_high_rate)
    assert record.best_trial.kind != "default" and record.best_trial.epochs < 9
    assert planner.winner_settings(100).learning_rate == planner.defaults()[0].learning_rate


def test_weak_candidates_are_dropped_and_the_best_settings_win():
    record, planner = simulate(graph(2000, 30_000), 1800, likes_complex_at_a_high_rate)
    rungs = [[trial for trial in record.trials if trial.rung == rung] for rung in range(3)]
    assert len(rungs[0]) >= 2 * len(rungs[1]) >= 2 * len(rungs[2]) > 0
    assert {trial.kind for trial in rungs[0]} == {"default", "tuned", "cell"}
    assert {t.settings.model for t in record.trials if t.kind == "promoted"} == {"complex"}
    assert rungs[2][0].training_seconds > 2 * rungs[0][0].training_seconds
    winner = planner.winner_settings(100)
    assert (winner.model, winner.time_limit) == ("complex", 100)
    assert winner.learning_rate == pytest.approx(0.02, rel=0.15)  # the default is 0.01
    assert winner.flat()["join"] == "complex, interstellar, acre-parallel"
    assert winner.of_member(1).learning_rate == winner.learning_rate


def test_a_lead_as_small_as_luck_does_not_unseat_the_defaults():
    def score(trial):
        return 0.5 + 0.001 * (trial.candidate > 1)

    record, planner = simulate(graph(2000, 30_000), 600, score, models=("complex",))
    assert len({trial.candidate for trial in record.trials}) > 10
    assert record.best_trial.settings == planner.defaults()[0]


def test_what_fails_on_one_worker_is_tried_on_another():
    record, _ = simulate(graph(2000, 30_000), 600, lambda trial: 0.5 * (trial.worker != "0"))
    assert {t.settings.family for t in record.ranked if t.kind == "default"} == set(FAMILIES)


def test_with_every_setting_fixed_one_trial_is_enough():
    fixed = Settings(model="complex", epochs=7).in_use()
    record, planner = simulate(graph(2000, 30_000), 600, lambda _: 0.5, 2, ("complex",), fixed)
    assert {trial.candidate for trial in record.trials} == {1}
    assert planner.winner_settings(100).epochs == 7


def test_a_familys_variants_are_searched_and_fixed_settings_are_not():
    fixed = {"learning_rate": 0.002, "acre": {"channels": 5}}
    record, _ = simulate(
        graph(2000, 30_000),
        600,
        lambda t: 0.5,
        models=("acre-parallel", "acre-serial"),
        fixed=fixed,
    )
    settings = [trial.settings for trial in record.trials]
    assert {s.model for s in settings} == {"acre-parallel", "acre-serial"}
    assert {s.acre.combine for s in settings} == {"concat", "add"}
    assert {(s.learning_rate, s.acre.channels) for s in settings} == {(0.002, 5)}


@pytest.mark.parametrize(
    "fixed",
    [
        {"interstellar": {"cell": {"output_combinator": "add"}}},
        {"interstellar.cell.output_combinator": "add"},
        {"interstellar": {"cell": {}}},
    ],
)
def test_a_fixed_cell_is_not_searched_for_however_it_is_written(fixed):
    record, _ = simulate(graph(2000, 30_000), 120, lambda _: 0.5, 1, ("interstellar",), fixed)
    cells = {trial.settings.interstellar.cell for trial in record.trials}
    assert cells == {Settings().updated(fixed).interstellar.cell}
    assert "cell" not in {trial.kind for trial in record.trials}
