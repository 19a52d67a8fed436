import itertools
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import linkwell
from linkwell.demo.geography import geography
from linkwell_core.graph.adjacency import with_reciprocals
from linkwell_core.ranking.scorer import TableScorer
from linkwell_training.data.dataset import load_dataset
from linkwell_training.fit import hardware, loop, validation
from linkwell_training.fit.schedule import Schedule
from linkwell_training.models.scorer import TorchScorer
from linkwell_training.phases import final, tracking
from linkwell_training.runs import budget
from linkwell_training.runs.storage import CHECKPOINT, FINAL, VALIDATED, Run
from support import SMALL_MODEL, facts_of, trained_scores, write_facts, write_splits
from trainings import when

pytestmark = pytest.mark.usefixtures("embeddings_only")


def train(data, out, config=None, **options):
    return linkwell.train(
        data,
        out,
        config=SMALL_MODEL | {"batch_size": 200} | (config or {}),
        **{"device": "cpu"} | options,
    )


def weights(run, name=VALIDATED):
    return Run.open(run).load_tensors(name)[0]


def assert_same(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def script_validation(monkeypatch, scores):
    """Make validation give `scores`; returns the weights that each one saw."""
    scores, seen = iter(scores), []

    def metrics(_, model):
        seen.append(model.copy_weights())
        return SimpleNamespace(mrr=next(scores))

    monkeypatch.setattr(validation.Validator, "metrics", metrics)
    return seen


def test_random_facts_stay_at_chance(tmp_path):
    rows = np.random.default_rng(0).integers(100, size=(2000, 2))
    data = write_facts(tmp_path / "f.tsv", [(f"e{h}", "r", f"e{t}") for h, t in rows])
    train(data, tmp_path / "run", epochs=15)
    assert linkwell.evaluate(tmp_path / "run").overall.mrr < 0.12  # chance is 0.06


def test_a_seed_and_epochs_reproduce_a_run_and_leave_the_callers_random_state(cities, tmp_path):
    state = torch.get_rng_state()
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        train(cities, tmp_path / name, {"negatives": 30}, epochs=2, seed=seed)
    assert_same(weights(tmp_path / "a", FINAL), weights(tmp_path / "b", FINAL))
    assert not weights(tmp_path / "a")["entities"].equal(weights(tmp_path / "c")["entities"])
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize(
    ("task", "fraction"),
    [
        ("training", 0.5),
        ("training", 0.6),
        ("training", 1),
        ("measuring", 0),
        ("training on all facts", 0.4),
    ],
)
def test_ctrl_c_leaves_a_usable_run_that_resumes_to_the_unbroken_model(
    cities, shared, tmp_path, task, fraction
):
    whole, broken = shared("unbroken", lambda out: train(cities, out, epochs=4)), tmp_path
    unbroken = Run.open(whole).result()
    with pytest.raises(KeyboardInterrupt):
        train(cities, broken, epochs=4, on_progress=when(task, fraction))
    assert linkwell.evaluate(broken).overall.queries == 70
    resumed = linkwell.train(cities, broken, resume=True, device="cpu")
    for name in (VALIDATED, FINAL):
        assert_same(weights(broken, name), weights(whole, name))
    assert resumed.evaluations == unbroken.evaluations
    assert [check.loss for check in resumed.history] == [check.loss for check in unbroken.history]
    assert not (broken / CHECKPOINT).exists()


def test_a_crash_resumes_from_the_last_periodic_checkpoint(cities, tmp_path, monkeypatch):
    train(cities, tmp_path / "whole", epochs=3)
    monkeypatch.setattr(tracking, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(tracking, "_MAX_SAVING_SHARE", float("inf"))
    with pytest.raises(ZeroDivisionError):
        train(cities, tmp_path / "run", epochs=3, on_progress=when("training", 0.5, lambda: 1 / 0))
    seen = []
    train(cities, tmp_path / "run", resume=True, on_progress=seen.append)
    assert seen[0].fraction >= 0.5
    assert_same(weights(tmp_path / "run", FINAL), weights(tmp_path / "whole", FINAL))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"epochs": 50}, "epochs was 40 and is now 50"),
        ({"seed": 3}, "seed was 0 and is now 3"),
        ({"time_limit": "1m"}, "time_limit was not set and is now 1m"),
        ({"config": {"acre": {"width": 8}}}, "acre.width was 18 and is now 8"),
        ({"force": True}, "only one"),
    ],
)
def test_resuming_with_other_settings_is_refused_naming_them(cities, trained_run, change, message):
    with pytest.raises(linkwell.InputError, match=message):
        linkwell.train(cities, trained_run, resume=True, **change)


def test_resuming_remembers_the_columns_and_keeps_the_run_usable(tmp_path, monkeypatch):
    data = write_facts(tmp_path / "f.tsv", [("0", *fact) for fact in geography()])
    with pytest.raises(KeyboardInterrupt):
        train(data, tmp_path / "run", epochs=2, columns="2,3,4", on_progress=when("training", 0))
    monkeypatch.setattr(tracking, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(tracking, "_MAX_SAVING_SHARE", float("inf"))
    with pytest.raises(ZeroDivisionError):
        train(data, tmp_path / "run", resume=True, on_progress=when("training", 0.3, lambda: 1 / 0))
    assert linkwell.evaluate(tmp_path / "run").overall.queries == 70


def test_a_time_limit_that_loading_uses_up_is_overrun_and_says_so(cities, tmp_path, caplog):
    assert train(cities, tmp_path, time_limit=0.001).status == "complete"
    assert "loading left little of the time limit" in caplog.text
    assert "ended training in its first epoch" in caplog.text


def test_resuming_with_other_data_is_refused(trained_run, tmp_path):
    data = write_facts(tmp_path / "f.tsv", geography()[1:])
    with pytest.raises(linkwell.InputError, match="has different train facts"):
        linkwell.train(data, trained_run, resume=True)


def test_a_run_is_replaced_only_with_force_and_good_data(cities, trained_run, tmp_path):
    run = shutil.copytree(trained_run, tmp_path / "run")
    with pytest.raises(linkwell.InputError, match="--resume to continue it, --force"):
        train(cities, run, epochs=1)
    with pytest.raises(linkwell.InputError, match="no tail"):
        bad = write_facts(tmp_path / "bad.tsv", [("a", "r", "b"), ("b", "r", "c"), ("a", "r")])
        train(bad, run, epochs=1, force=True)
    assert linkwell.train(cities, run, resume=True) == Run.open(trained_run).result()
    assert train(cities, run, epochs=1, force=True).epochs == 1


def test_the_best_epoch_is_measured_and_the_final_training_starts_from_it(
    cities, tmp_path, monkeypatch
):
    seen = script_validation(monkeypatch, [0.1, 0.2, 0.9, 0.3, 0.2, 0.1])
    monkeypatch.setattr(final, "_FINAL_RATE", 0)
    result = train(cities, tmp_path, epochs=6)
    assert (result.epochs, result.best_epoch, result.valid_mrr) == (6, 3, 0.9)
    assert_same(weights(tmp_path), seen[2])
    assert_same(weights(tmp_path, FINAL)["entities"], seen[2]["entities"])
    assert result.evaluations["test"] == linkwell.evaluate(tmp_path, device="cpu")


def test_stalled_validation_winds_down_from_the_best_weights(cities, tmp_path, monkeypatch):
    seen = script_validation(monkeypatch, itertools.chain([0.1, 0.5], itertools.repeat(0.4)))
    rate = Schedule.rate
    monkeypatch.setattr(Schedule, "rate", lambda s, *now: 0 if s.stalled_at else rate(s, *now))
    result = train(cities, tmp_path, {"patience": 3}, epochs=100)
    assert (result.stopped_early, result.best_epoch, result.epochs) == (True, 2, 6)
    assert not seen[4]["entities"].equal(seen[1]["entities"])
    assert_same(seen[5]["entities"], seen[1]["entities"])


def test_a_handful_of_held_out_facts_does_not_pick_the_epoch(tmp_path, monkeypatch):
    script_validation(monkeypatch, itertools.chain([1.0], itertools.repeat(0.1)))
    result = train(write_facts(tmp_path / "f.tsv", geography()[:40]), tmp_path / "run", epochs=20)
    assert (result.best_epoch, result.evaluations["valid"].facts) == (20, 2)


def test_the_final_training_teaches_the_facts_that_were_held_out(trained_run):
    run = Run.open(trained_run)
    facts = run.dataset.joined("valid", "test")
    links = with_reciprocals(facts, len(run.dataset.vocabulary.relations))

    def likelihood(name):
        """Ranks are too coarse here, since nearly every answer is first already."""
        scores = run.load_model(name)(*torch.tensor(links.T[:2]))
        return scores.log_softmax(dim=1)[range(len(links)), links[:, 2]].mean()

    assert likelihood(FINAL) > likelihood(VALIDATED) + 0.1
    assert run.result().finished_on_facts == len(geography())


def test_test_facts_play_no_part_in_training(tmp_path):
    facts = geography()
    rest = [fact for at, fact in enumerate(facts) if at % 20 > 2]
    results = [
        train(
            write_splits(tmp_path / name, train=rest, valid=facts[::20], test=test),
            tmp_path / f"{name}-run",
            epochs=3,
        )
        for name, test in (("a", facts[1::20]), ("b", facts[2::20]))
    ]
    assert_same(weights(tmp_path / "a-run"), weights(tmp_path / "b-run"))
    assert [c.mrr for c in results[0].history] == [c.mrr for c in results[1].history]
    assert results[0].finished_on_facts is None


def test_all_three_splits_filter(tmp_path):
    write_splits(tmp_path / "data", train="a r b / c s d", valid="a r c", test="a r d")

    class Fixed(TableScorer):
        def encode_rows(self, rows, relations):
            return np.ones((len(rows), 1), np.float32)

    dataset = load_dataset(tmp_path / "data", 0)
    scorer = Fixed(np.float32([[0], [3], [2], [1]]), 1)  # b > c > d > a
    evaluator = validation.evaluator_for(scorer, None, dataset, "test")
    assert evaluator.evaluate("test", dataset.test).by_side["tail"].mrr == 1


def test_a_test_fact_with_a_new_name_is_a_miss_and_is_named(tmp_path, caplog):
    write_splits(tmp_path / "data", train="a r b", test="a r z")
    result = train(tmp_path / "data", tmp_path / "run", epochs=1)
    assert (result.evaluations["test"].overall.queries, result.evaluations["test"].overall.mrr) == (
        2,
        0,
    )
    assert "1 test fact with a name that is not in training ('z')" in caplog.text


def test_a_graph_that_can_spare_nothing_trains_without_metrics(tmp_path, caplog):
    data = write_facts(tmp_path / "f.tsv", facts_of("a r b / c r d / e r f"))
    result = train(data, tmp_path / "run", epochs=3)
    assert (result.status, result.evaluations, result.valid_mrr) == ("complete", {}, None)
    assert "nothing can be held out, because every fact" in caplog.text
    with pytest.raises(linkwell.InputError, match="no valid facts"):
        linkwell.evaluate(tmp_path / "run")


@pytest.mark.parametrize("epoch", [1, 2])
@pytest.mark.parametrize("bad", [float("nan"), float("inf")])
def test_divergence_stops_training_and_keeps_the_last_good_weights(
    cities, tmp_path, monkeypatch, epoch, bad
):
    seen = script_validation(monkeypatch, [0.5])
    loss = loop.batch_loss
    monkeypatch.setattr(
        loop, "batch_loss", lambda *a: loss(*a) * (bad if len(seen) == epoch - 1 else 1)
    )
    with pytest.raises(
        linkwell.ModelError, match=f"diverged in epoch {epoch}: .* learning_rate below"
    ):
        train(cities, tmp_path / "run", epochs=4)
    with pytest.raises(linkwell.InputError, match="it diverged"):
        train(cities, tmp_path / "run", resume=True)
    if epoch == 2:
        assert_same(weights(tmp_path / "run"), seen[0])
    else:
        with pytest.raises(linkwell.InputError, match="no usable weights"):
            linkwell.export(tmp_path / "run", tmp_path / "bundle")


def test_an_absurd_learning_rate_is_reported_as_divergence(cities, tmp_path):
    with pytest.raises(linkwell.ModelError, match="diverged"):
        train(cities, tmp_path, {"learning_rate": 1e30}, epochs=3)


def test_a_model_too_large_for_memory_is_refused_before_anything_is_written(
    cities, tmp_path, monkeypatch
):
    monkeypatch.setattr(hardware, "free_memory", lambda: 8 * 10**9)
    with pytest.raises(
        linkwell.SetupError, match=r"about [\d,.]+ GB .* 8.0 GB is free; lower acre.width"
    ):
        train(cities, tmp_path / "run", {"acre": {"width": 10_000}})
    assert not (tmp_path / "run").exists()


def test_weights_are_saved_before_the_final_evaluation(cities, tmp_path):
    def run_out_of_memory():
        torch.empty(2**58)

    with pytest.raises(linkwell.SetupError, match="out of memory"):
        train(cities, tmp_path, epochs=2, on_progress=when("measuring", 0, run_out_of_memory))
    assert linkwell.evaluate(tmp_path).overall.queries == 70


def test_the_time_limit_is_summed_over_resumes_and_the_schedule_fills_it(
    cities, tmp_path, monkeypatch, time
):
    """On a simulated clock, on which every step takes a second."""
    monkeypatch.setattr(budget, "_seconds_per_fact", lambda *_: 0.001)
    stop = when("training", 0.5)

    def tick(progress):
        time.now += progress.task.startswith("training")
        stop(progress)

    with pytest.raises(KeyboardInterrupt):
        train(cities, tmp_path, time_limit=100, on_progress=tick)
    first = time.now
    time.now = 5000
    result = train(cities, tmp_path, resume=True, on_progress=tick)
    assert 30 < first < 50
    assert 80 < result.seconds == first + time.now - 5000 <= 100
    assert result.finished_on_facts


@pytest.mark.parametrize("name", ["names.json", "splits.safetensors", VALIDATED])
def test_a_file_from_another_run_is_refused(trained_run, tmp_path, name):
    train(write_facts(tmp_path / "f.tsv", geography()[50:]), tmp_path / "run", epochs=1)
    shutil.copy(trained_run / name, tmp_path / "run")
    with pytest.raises(linkwell.DamagedError, match=name):
        linkwell.evaluate(tmp_path / "run")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_cuda_fails_with_the_reason(cities, tmp_path):
    with pytest.raises(linkwell.SetupError, match=r"cannot use --device cuda: .*PyTorch"):
        train(cities, tmp_path, device="cuda")


@pytest.mark.gpu
def test_a_model_trained_on_a_gpu_scores_alike_on_a_cpu(cities, tmp_path):
    train(cities, tmp_path, epochs=10, device="cuda")
    model, ids = Run.open(tmp_path).load_model(VALIDATED), (np.arange(100), np.arange(100) % 10)
    on_cpu = trained_scores(model, *ids)
    scorer = TorchScorer(model.cuda())
    np.testing.assert_allclose(scorer.score_all(scorer.encode(*ids)), on_cpu, atol=0.01)


def test_whoever_may_read_a_run_may_read_its_weights(trained_run):
    assert len({file.stat().st_mode for file in trained_run.glob("[!.]*")}) == 1
