"""Runs and bundles that earlier versions wrote. Never regenerate them; add a folder instead."""

import json
import shutil
from pathlib import Path

import pytest

import linkwell
from linkwell_training.runs.storage import Run
from support import scored

STORED = sorted((Path(__file__).parents[1] / "stored").iterdir())


@pytest.fixture(params=STORED, ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def test_a_stored_bundle_and_a_stored_run_give_the_answers_they_gave(stored):
    expected = json.loads((stored / "answers.json").read_bytes())
    linkwell.export(stored / "run", stored / "again")
    for bundle in ("bundle", "again"):
        answers = linkwell.load(stored / bundle, exact=True).predict_tail("Łódź", "next")
        assert dict(scored(answers)) == pytest.approx(expected, abs=1e-4)


def test_stored_labels_types_and_retractions_hold():
    model = linkwell.load(STORED[2] / "bundle")
    assert model.get_entity("Lodz").entity[:3] == ("Łódź", "Lodz", ["city"])
    assert model.score_triples([("Łódź", "next", "e2")])[0].rank is None
    assert Run.open(STORED[2] / "run").dataset.retracted == (("Łódź", "next", "e2"),)


def test_stored_shortcuts_are_used_and_stay_close():
    expected = json.loads((STORED[3] / "answers.json").read_bytes())
    model = linkwell.load(STORED[3] / "bundle")
    assert (model.approximation.int8_encoder, model.index.inverted.probes) == (True, 6)
    found = dict(scored(model.predict_tail("Łódź", "next", 20)))
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=0.05)


def test_a_stored_unfinished_run_resumes(stored):
    seen = []
    data, run = stored / "facts.tsv", stored / "unfinished-run"
    result = linkwell.train(data, run, resume=True, on_progress=seen.append)
    assert (result.status, seen[0].fraction > 0.5) == ("complete", True)
