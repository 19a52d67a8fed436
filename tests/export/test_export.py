import functools
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import linkwell
from linkwell.demo.geography import geography
from linkwell_core.bundle.storage import FILES
from linkwell_training.models.acre import FoldedEncoder
from linkwell_training.reranking.networks import Calibrator
from linkwell_training.runs.storage import FINAL, Run
from support import (
    SMALL_MODEL,
    run_cli,
    sample_cells,
    scored,
    served_scores,
    trained_scores,
    write_facts,
    write_splits,
)

FACTS = geography()
TEST, VALID = FACTS[::20], FACTS[1::20]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A split folder, a weak and a good serial run on it, and the bundle of the better."""
    root = tmp_path_factory.mktemp("folder")
    train = [fact for fact in FACTS if fact not in TEST + VALID]
    write_splits(root / "data", train=train, valid=VALID, test=TEST)
    for name, epochs in (("weak", 1), ("good", 20)):
        linkwell.train(
            root / "data",
            root / name,
            model="acre-serial",
            epochs=epochs,
            rerank=name == "good",
            config=SMALL_MODEL,
        )
    assert linkwell.export([root / "weak", root / "good"], root / "bundle").run == root / "good"
    return root


@pytest.mark.parametrize("batch_size", [1, 2, 5, 300])
def test_the_bundle_scores_as_the_finished_model_does_at_any_batch_size(
    trained_run, trained_bundle, batch_size
):
    ids = np.arange(batch_size) % 123, np.arange(batch_size) % 10
    expected = trained_scores(Run.open(trained_run).load_model(FINAL), *ids)
    np.testing.assert_allclose(
        served_scores(linkwell.load(trained_bundle), *ids), expected, atol=1e-4
    )


@pytest.mark.parametrize("cell", [None, *sample_cells(4)])
def test_complex_and_any_cell_serve_as_pytorch_scores(cities, tmp_path, cell):
    config = {"model": "interstellar", **cell.as_settings()} if cell else {"model": "complex"}
    config.setdefault(config["model"], {})["width"] = 8
    linkwell.train(
        cities, tmp_path / "run", epochs=1, rerank=False, config=config | {"batch_size": 512}
    )
    predictor = linkwell.load(linkwell.export(tmp_path / "run", tmp_path / "bundle").bundle)
    model = Run.open(tmp_path / "run").load_model(FINAL)
    for size in (1, 123):
        ids = np.arange(size), np.arange(size) % 10
        np.testing.assert_allclose(
            served_scores(predictor, *ids), trained_scores(model, *ids), atol=1e-4
        )


def test_a_bundle_measures_as_its_run_does(folder):
    ours, theirs = (
        linkwell.evaluate(folder / "bundle", folder / "data"),
        linkwell.evaluate(folder / "good"),
    )
    errors = dict.fromkeys(("calibration_error", "calibration_error_without_reranking"))
    assert replace(ours, **errors, details=None) == replace(theirs, **errors, details=None)
    assert replace(ours.details, calibration=[]) == replace(theirs.details, calibration=[])
    assert ours.calibration_error == pytest.approx(theirs.calibration_error, abs=1e-5)
    assert linkwell.load(folder / "bundle").model_info().metrics["test_mrr"] == theirs.overall.mrr


def test_known_facts_are_all_that_were_given_but_a_test_file(folder, trained_bundle):
    def hidden(bundle):
        answers = linkwell.load(bundle).predict_batch([fact[:2] for fact in FACTS], k=1000)
        return {
            f
            for f, (found, _) in zip(FACTS, answers, strict=True)
            if f.tail not in dict(scored(found))
        }

    assert hidden(trained_bundle) == set(FACTS)
    assert hidden(folder / "bundle") == set(FACTS) - set(TEST)


def test_a_bundle_is_not_measured_on_facts_that_it_learnt(trained_bundle, folder):
    with pytest.raises(linkwell.InputError, match="learnt from 35 of the 35 facts"):
        linkwell.evaluate(trained_bundle, folder / "data" / "test.tsv")


def test_runs_on_different_splits_are_refused(trained_run, folder, tmp_path):
    with pytest.raises(linkwell.InputError, match="different train facts"):
        linkwell.export([trained_run, folder / "good"], tmp_path / "bundle")


@pytest.mark.parametrize("module", [FoldedEncoder, Calibrator])
def test_an_export_that_differs_from_pytorch_is_not_published(
    trained_run, trained_bundle, tmp_path, monkeypatch, module
):
    out = shutil.copytree(trained_bundle, tmp_path / "bundle")
    with pytest.raises(linkwell.InputError, match="--force"):
        linkwell.export(trained_run, out)
    forward = module.forward

    @functools.wraps(forward)
    def wrong_in_onnx(*inputs):
        return forward(*inputs) * (1.01 if torch.compiler.is_exporting() else 1)

    monkeypatch.setattr(module, "forward", wrong_in_onnx)
    with pytest.raises(linkwell.ModelError, match=r"PyTorch|trained model"):
        linkwell.export(trained_run, out, force=True)
    assert list(tmp_path.iterdir()) == [out]
    assert linkwell.load(out).model_info() == linkwell.load(trained_bundle).model_info()


def test_a_moved_bundle_answers_alike_in_a_new_process_without_its_data(tmp_path):
    data = write_facts(tmp_path / "old" / "f.tsv", [("Łódź", "r", "東京"), ("007", "r", "NA")])
    linkwell.train(data, data.parent / "run", epochs=2, config=SMALL_MODEL)
    bundle = linkwell.export(data.parent / "run", data.parent / "bundle").bundle
    expected = [linkwell.load(bundle).predict_tail(head, "r") for head in ("Łódź", "007")]
    moved = bundle.rename(tmp_path / "moved")
    shutil.rmtree(data.parent)

    queries = write_facts(tmp_path / "q.tsv", [("Łódź", "r"), ("007", "r")])
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert (
        run_cli(
            "predict", moved, queries, "--out", tmp_path / "a.jsonl", env=ascii_locale
        ).returncode
        == 0
    )
    lines = (tmp_path / "a.jsonl").read_text(encoding="utf-8").splitlines()
    for line, predictions in zip(lines, expected, strict=True):
        found = {p["entity"]: p["score"] for p in json.loads(line)["predictions"]}
        assert found == pytest.approx(dict(scored(predictions)), abs=1e-5)
    assert (
        "東京"
        in run_cli("predict", moved, "--head", "007", "--relation", "r", env=ascii_locale).stdout
    )


def test_a_bundle_holds_only_its_files_and_no_local_path(trained_bundle):
    assert (
        {*FILES[:7], "calibrator.onnx"}
        <= {path.name for path in trained_bundle.iterdir()}
        <= {*FILES}
    )
    for folder in (Path(torch.__file__).parent, Path(linkwell.__file__).parents[2], trained_bundle):
        assert not any(bytes(folder) in file.read_bytes() for file in trained_bundle.iterdir())


def test_embeddings_are_the_entity_vectors_without_the_bias(trained_run, trained_bundle, tmp_path):
    linkwell.embeddings(trained_bundle, tmp_path / "v.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "v.jsonl").read_bytes().splitlines()]
    assert [row["vector"] for row in rows] == Run.open(trained_run).load_model(
        FINAL
    ).entities.tolist()
