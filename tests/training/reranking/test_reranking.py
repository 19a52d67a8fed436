import math
import os
import signal

import numpy as np
import pytest

import linkwell
from linkwell_core.evaluation.metrics import calibration_bins, calibration_error, shows_gain
from linkwell_training.runs.storage import Run
from support import SMALL_MODEL, WEAK_MODEL, read_facts, workplaces, write_facts, write_splits


def stored(run):
    tensors, layouts = Run.open(run).load_reranking().to_stored()
    return {name: tensor.numpy() for name, tensor in tensors.items()}, layouts


def test_paths_lift_a_weak_model_and_the_bundle_measures_as_its_run_did(reranked):
    result = Run.open(reranked / "run").result()
    test = result.evaluations["test"]
    assert result.reranking.is_on
    assert test.without_reranking.mrr < 0.2 < 0.6 < test.as_served.mrr
    assert result.reranking.after.mrr == pytest.approx(test.as_served.mrr, abs=0.1)
    assert test.calibration_error < 0.1
    for again in (
        linkwell.evaluate(reranked / "run"),
        linkwell.evaluate(reranked / "bundle", reranked / "data"),
    ):
        assert again.as_served.mrr == pytest.approx(test.as_served.mrr, abs=0.005)
        assert again.without_reranking.mrr == pytest.approx(test.without_reranking.mrr, abs=0.005)
        assert again.calibration_error == pytest.approx(test.calibration_error, abs=0.005)


def test_the_facts_that_fitted_the_reranker_do_not_measure_it(reranked, caplog):
    of_run = linkwell.evaluate(reranked / "run", split="valid")
    of_bundle = linkwell.evaluate(reranked / "bundle", reranked / "data", split="valid")
    for evaluation in (of_run, of_bundle):
        assert evaluation.as_served.mrr < 0.2
        assert evaluation.without_reranking is evaluation.calibration_error is None
    assert "fitted on validation facts" in caplog.text


def test_test_facts_reach_neither_the_rules_nor_the_networks(reranked, tmp_path):
    data = workplaces(tmp_path / "data", test_seed=1)
    assert read_facts(data / "test.tsv") != read_facts(reranked / "data" / "test.tsv")
    linkwell.train(data, tmp_path / "run", config=WEAK_MODEL, device="cpu")
    np.testing.assert_equal(stored(tmp_path / "run"), stored(reranked / "run"))


@pytest.mark.parametrize("is_one_file", [False, True])
def test_random_facts_stay_at_chance(tmp_path, monkeypatch, is_one_file):
    # A leak would make the re-ranker look good, so it is switched on whatever validation says.
    monkeypatch.setattr("linkwell_training.reranking.building.shows_gain", lambda *_: True)
    size, rng = 150, np.random.default_rng(0)
    ids = rng.permutation(np.unique(rng.integers([size, 3, size], size=(1500, 3)), axis=0))
    facts = [(f"e{h}", f"r{r}", f"e{t}") for h, r, t in ids if h != t]
    data = write_splits(tmp_path / "d", train=facts[300:], valid=facts[:150], test=facts[150:300])
    if is_one_file:
        data = write_facts(tmp_path / "facts.tsv", facts[150:])
    result = linkwell.train(data, tmp_path / "run", config=WEAK_MODEL | {"epochs": 6})
    evaluations = [result.evaluations["test"]]
    if is_one_file:  # then the bundle has other weights and facts than were measured
        bundle = linkwell.export(tmp_path / "run", tmp_path / "bundle").bundle
        evaluations.append(
            linkwell.evaluate(bundle, write_facts(tmp_path / "new.tsv", facts[:150]))
        )
    chance = sum(1 / rank for rank in range(1, size)) / size
    assert result.reranking.after.mrr < 2 * chance
    for evaluation in evaluations:
        assert evaluation.without_reranking is not None
        assert evaluation.as_served.mrr < 2 * chance
        assert sum(band.answers * band.predicted for band in evaluation.details.calibration) < 1


def test_a_gain_counts_only_beyond_its_standard_error():
    before = np.full(100, 2.0)
    assert shows_gain(before, np.where(np.arange(100) < 10, 1, before))
    assert not shows_gain(before, before)
    assert not shows_gain(before, before + 1)
    assert not shows_gain(before, np.where(np.arange(100) < 51, 1, math.inf))


def test_without_a_gain_the_bundle_keeps_the_models_order(reranked, tmp_path, monkeypatch):
    monkeypatch.setattr("linkwell_training.reranking.building.shows_gain", lambda *_: False)
    result = linkwell.train(reranked / "data", tmp_path / "run", config=WEAK_MODEL, device="cpu")
    predictor = linkwell.load(linkwell.export(tmp_path / "run", tmp_path / "bundle").bundle)
    plain = linkwell.load(reranked / "bundle", rerank=False)
    assert not result.reranking.is_on
    assert not predictor.model_info().reranks
    assert result.evaluations["test"].without_reranking is None
    query = "person700", "lives_in"
    assert predictor.predict_tail(*query, explain=True) == plain.predict_tail(*query, explain=True)


def test_export_prefers_the_run_that_serves_better(reranked, tmp_path):
    config = WEAK_MODEL | {"epochs": 4}
    result = linkwell.train(reranked / "data", tmp_path / "run", config=config, rerank=False)
    assert result.reranking.after is None
    assert result.evaluations["test"].calibration_error is not None
    runs = [tmp_path / "run", reranked / "run"]
    assert linkwell.export(runs, tmp_path / "bundle").run == reranked / "run"


def test_a_run_stopped_on_the_way_exports_and_resumes_to_the_same_reranker(reranked, tmp_path):
    data, run = reranked / "data", tmp_path / "run"
    for task in ("mining rules", "fitting the re-ranker", "measuring"):

        def stop(progress, task=task):
            if progress.task == task:
                os.kill(os.getpid(), signal.SIGINT)

        with pytest.raises(KeyboardInterrupt):
            linkwell.train(
                data, run, config=WEAK_MODEL, device="cpu", resume=True, on_progress=stop
            )
        if task == "mining rules":
            assert linkwell.load(linkwell.export(run, tmp_path / "b").bundle).model_info().reranks
    assert linkwell.train(data, run, device="cpu", resume=True).status == "complete"
    np.testing.assert_equal(stored(run), stored(reranked / "run"))


def test_the_final_bundle_quotes_the_counts_of_all_the_facts(trained_bundle, cities):
    facts = read_facts(cities)
    country = {h: t for h, r, t in facts if r == "country"}
    currencies = {(h, t) for h, r, t in facts if r == "currency"}
    cases = {(city, t) for city, at in country.items() for h, t in currencies if h == at}
    evidence = linkwell.load(trained_bundle).explain("Lyon", "currency", "euro", 100).evidence
    path = ("Lyon", "country", "France"), ("France", "currency", "euro")
    assert (path, len(cases & currencies), len(cases), False) in [own[:4] for own in evidence]


@pytest.mark.parametrize("seed", [0, 1])
def test_a_few_right_answers_make_it_sure_but_not_certain(tmp_path, seed):
    forward = [(f"e{n}", "next", f"e{n + 1}") for n in range(240)]
    backward = [(tail, "previous", head) for head, _, tail in forward]
    data = write_splits(tmp_path / "d", train=forward[25:] + backward, valid=forward[1:25])
    result = linkwell.train(data, tmp_path / "run", config=WEAK_MODEL, seed=seed)
    predictor = linkwell.load(linkwell.export(tmp_path / "run", tmp_path / "bundle").bundle)
    [best] = predictor.predict_tail("e0", "next", 1)
    assert (result.reranking.after.mrr, best.entity) == (1, "e1")
    assert 0.8 < best.probability < 0.999


def test_too_few_validation_facts_give_no_probability(tmp_path):
    data = write_facts(tmp_path / "f.tsv", [(f"e{n}", "next", f"e{n + 1}") for n in range(30)])
    result = linkwell.train(data, tmp_path / "run", epochs=2, config=SMALL_MODEL)
    predictor = linkwell.load(linkwell.export(tmp_path / "run", tmp_path / "bundle").bundle)
    assert result.reranking.fitting_facts == 0
    assert {p.probability for p in predictor.predict_tail("e1", "next")} == {None}


def test_calibration_error_weighs_each_bins_gap_by_its_size():
    probabilities = np.array([0.15, 0.15, 0.15, 1.0])
    outcomes = np.array([True, False, False, False])
    expected = 3 / 4 * abs(0.15 - 1 / 3) + 1 / 4 * 1
    assert calibration_error(calibration_bins(probabilities, outcomes)) == pytest.approx(expected)
