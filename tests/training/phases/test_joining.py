"""Further models: which are joined, and that a joined model lives through every later step."""

import signal

import numpy as np
import pytest
import torch

import linkwell
from linkwell_training.data.dataset import load_dataset
from linkwell_training.data.shape import Shape
from linkwell_training.fit.validation import Validator
from linkwell_training.models.joined import Member, members_of
from linkwell_training.phases import joining
from linkwell_training.runs.settings import (
    Settings,
    read_settings_file,
    settings_for,
    write_settings_file,
)
from linkwell_training.runs.storage import FINAL, VALIDATED, Run
from support import SMALL_MODEL, served_scores, trained_scores, write_facts
from trainings import learnt, when

POOR = {"model": "complex", "epochs": 2, "rerank": False, "complex": {"width": 2}}
GOOD = {"model": "complex", "epochs": 12, "complex": {"width": 32}}
JOINED = POOR | {"join": [GOOD, {"model": "acre-parallel", "epochs": 2} | SMALL_MODEL]}


@pytest.fixture
def always_joined(monkeypatch):
    monkeypatch.setattr(joining, "judge", lambda *_: joining.Verdict(0.5, 0.1, 0.1))


def models_of(shape, chosen):
    settings = settings_for(shape, chosen)
    return [settings.model, *(own["model"] for own in settings.join)]


@pytest.mark.parametrize(
    ("entities", "facts", "chosen", "models"),
    [
        (1000, 9000, {}, "complex complex interstellar acre-parallel"),
        (
            1000,
            9000,
            {"model": "auto", "acre": {"width": 8}},
            "complex complex interstellar acre-parallel",
        ),
        (9000, 200_000, {}, "complex complex acre-parallel"),
        (9000, 20_000, {}, "complex complex interstellar"),
        (90_000, 900_000, {}, "complex"),
        (1000, 9000, {"epochs": 3}, "complex"),
        (1000, 9000, {"model": "complex"}, "complex"),
        (1000, 9000, {"acre": {"width": 8}}, "acre-parallel"),
    ],
)
def test_auto_follows_the_shape_and_what_was_chosen(entities, facts, chosen, models):
    assert models_of(Shape(entities, facts, facts, 500), chosen) == models.split()


def test_joined_settings_survive_a_settings_file(tmp_path):
    shape = Shape(1000, 9000, 9000, 500)
    settings = settings_for(shape, {"model": "auto", "acre": {"width": 8}})
    assert settings.of_member(3).acre.width == 8
    assert len({settings.of_member(number).seed for number in range(4)}) == 4
    write_settings_file(tmp_path / "settings.toml", settings)
    again = settings_for(
        shape, read_settings_file(tmp_path / "settings.toml"), {"time_limit": "20m"}
    )
    assert [again.of_member(n) for n in (1, 2, 3)] == [settings.of_member(n) for n in (1, 2, 3)]
    with pytest.raises(linkwell.InputError, match="time_limit is a setting of the run"):
        Settings().updated({"join": [{"time_limit": 3}]})


def test_a_model_is_joined_only_for_a_gain_that_pays_for_its_work(cities, monkeypatch):
    poor, good = (learnt(cities, own, own["epochs"])[0] for own in (POOR, GOOD))
    validator = Validator(load_dataset(cities, 0))
    assert joining.judge([Member(0, poor)], Member(1, good), validator).say > 0
    assert joining.judge([Member(0, good)], Member(1, poor), validator).say == 0
    monkeypatch.setattr(joining, "_OTHER_WORK", 0)
    monkeypatch.setattr(joining, "_GAIN_PER_DOUBLING", 0.3)
    verdict = joining.judge([Member(0, poor)], Member(1, good), validator)
    assert (verdict.say, verdict.cost) == (0, 15 + 1) and verdict.gain > 0.1


@pytest.mark.usefixtures("always_joined")
def test_a_bundle_serves_the_weighted_mean_of_its_models_also_after_an_update(cities, tmp_path):
    linkwell.train(cities, tmp_path / "old", config=JOINED)
    new = write_facts(tmp_path / "new.tsv", [("Kobe", "country", "Japan")])
    linkwell.update(tmp_path / "old", new, out=tmp_path / "run", epochs=1)
    linkwell.export(tmp_path / "run", tmp_path / "bundle")
    model, ids = (
        linkwell.load(tmp_path / "bundle", exact=True),
        (np.arange(100), np.arange(100) % 10),
    )
    assert model.model_info().model == "complex + complex + acre-parallel"
    own, second, third = (
        trained_scores(member.model, *ids)
        for member in members_of(Run.open(tmp_path / "run").load_model(FINAL))
    )
    np.testing.assert_allclose(
        served_scores(model, *ids), own / 2 + second / 4 + third / 4, atol=1e-3
    )
    assert model.predict_tail("Kobe", "currency", 1)


@pytest.mark.usefixtures("always_joined", "embeddings_only")
@pytest.mark.parametrize("stop", ["training complex too", "the second's final training"])
def test_a_resumed_run_ends_as_an_unbroken_one(cities, tmp_path, stop):
    linkwell.train(cities, tmp_path / "whole", config=JOINED)
    fractions = []

    def in_second_final_training(progress):
        if progress.task == "training on all facts":
            if fractions[-1:] == [1]:
                signal.raise_signal(signal.SIGINT)
            fractions.append(progress.fraction)

    stopping = when(stop, 0.4) if stop.startswith("training") else in_second_final_training
    with pytest.raises(KeyboardInterrupt):
        linkwell.train(cities, tmp_path / "run", config=JOINED, on_progress=stopping)
    linkwell.train(cities, tmp_path / "run", config=JOINED, resume=True)
    for name in (VALIDATED, FINAL):
        whole, resumed = (
            Run.open(tmp_path / own).load_tensors(name)[0] for own in ("whole", "run")
        )
        assert "joined.2.bias" in whole
        torch.testing.assert_close(resumed, whole, rtol=0, atol=0)


@pytest.mark.usefixtures("embeddings_only")
def test_a_further_model_that_diverges_costs_only_itself(cities, tmp_path, caplog):
    result = linkwell.train(
        cities, tmp_path, config=POOR | {"join": [GOOD | {"learning_rate": 1e30}, GOOD]}
    )
    assert "complex is left out: it diverged" in caplog.text
    assert {number: own.is_joined for number, own in result.joining.items()} == {2: True}
    assert result.evaluations["valid"].overall.mrr > result.valid_mrr + 0.1
