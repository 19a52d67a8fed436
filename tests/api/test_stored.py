"""Runs and bundles that released versions wrote. Never regenerate them; add a folder instead."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import linkwell
from linkwell_training.runs.storage import Run
from support import contents_of, scored, write_facts

STORED = Path(__file__).parents[1] / "stored"
FAMILIES = sorted((STORED / "format-4-families").iterdir())


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED / "format-4", tmp_path / "stored")


def test_a_stored_bundle_and_a_stored_run_give_the_answers_they_gave(stored):
    expected = json.loads((stored / "answers.json").read_bytes())
    answers = [linkwell.load(stored / "bundle", exact=True).predict_tail("Łódź", "next")]
    linkwell.export(stored / "run", stored / "bundle", force=True)
    answers.append(linkwell.load(stored / "bundle", exact=True).predict_tail("Łódź", "next"))
    assert [dict(scored(own)) for own in answers] == [pytest.approx(expected, abs=1e-4)] * 2


@pytest.mark.parametrize("folder", FAMILIES, ids=lambda path: path.name)
@pytest.mark.parametrize("rerank", [True, False])
def test_each_familys_stored_bundle_gives_the_same_scores_and_no_probability(folder, rerank):
    model = linkwell.load(folder / "bundle", rerank=rerank)
    for query, expected in json.loads((folder / "answers.json").read_bytes())[str(rerank)]:
        [(predictions, _)] = model.predict_batch([query], len(expected))
        assert [[*p[:3]] for p in predictions] == [
            pytest.approx([*p[:2], None], abs=1e-4) for p in expected
        ]


def test_a_run_with_no_calibrator_gets_one_at_export_and_keeps_its_order(reranked, tmp_path):
    with pytest.raises(linkwell.InputError, match="export its run again"):
        linkwell.suggest(FAMILIES[0] / "bundle", out=tmp_path / "new.csv")
    run = Run.open(shutil.copytree(reranked / "run", tmp_path / "run"))
    run.save_reranking(replace(run.load_reranking(), calibrators={}))  # as format 4 is opened
    bundles = linkwell.export(run.path, tmp_path / "bundle").bundle, reranked / "bundle"
    again, first = (linkwell.load(own).predict_tail("person700", "lives_in") for own in bundles)
    assert scored(again) == scored(first)
    assert again[0].probability == pytest.approx(first[0].probability, abs=0.05)


def test_a_stored_bundle_is_served_without_torch_and_is_left_as_it_was(stored):
    before = contents_of(stored)
    code = (
        "import sys; sys.modules.update(torch=None, onnx=None); import linkwell;"
        "print(linkwell.load(sys.argv[1]).predict_tail('Łódź', 'next')[0].entity)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, stored / "bundle"], text=True)
    assert printed.split() == [*json.loads((stored / "answers.json").read_bytes())][:1]
    assert contents_of(stored) == before


def test_stored_labels_types_and_retractions_hold(stored):
    new = write_facts(stored / "new.tsv", [("e7", "next", "Lyon")])
    linkwell.update(stored / "updated-run", new, out=stored / "updated", epochs=1)
    updated = linkwell.load(linkwell.export(stored / "updated", stored / "new").bundle)
    assert updated.get_entity("Lyon").entity.fact_count == 1
    for model in (linkwell.load(stored / "updated-bundle"), updated):
        assert model.get_entity("Lodz").entity[:3] == ("Łódź", "Lodz", ["city"])
        assert model.score_triples([("Łódź", "next", "e2")])[0].rank is None


def test_stored_approximations_are_used_and_stay_close(stored):
    expected = json.loads((stored / "answers.json").read_bytes())
    model = linkwell.load(stored / "bundle")
    assert (model.scorer.approximation.int8_encoder, model.scorer.shortlist.probes) == (True, 6)
    found = dict(scored(model.predict_tail("Łódź", "next", 20)))
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=0.05)


def test_a_stored_unfinished_run_resumes(stored):
    seen = []
    data, run = stored / "facts.tsv", stored / "unfinished-run"
    result = linkwell.train(data, run, resume=True, on_progress=seen.append)
    assert (result.status, seen[0].fraction > 0.5) == ("complete", True)
