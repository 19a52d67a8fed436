from typing import get_args

import numpy as np
import pytest
import torch

from linkwell_training.data.dataset import load_dataset
from linkwell_training.data.shape import Shape
from linkwell_training.fit.loop import TrainingLoop
from linkwell_training.models.cell import MICRO_SIZES, Cell
from linkwell_training.runs.settings import settings_for
from linkwell_training.search import cells
from linkwell_training.search.cells import CellTrial, Draw, draw_cell, score_cell, try_cell
from linkwell_training.search.natural_gradient import uniform
from linkwell_training.search.trial import LinkPrediction, TrialData

UNIFORM = uniform(MICRO_SIZES)
FIRST, SECOND = (((p, 0.8 - p, 0.2), *UNIFORM[1:]) for p in (0.1, 0.7))


def task_on(data, **chosen):
    dataset = load_dataset(data, 0)
    small = {"model": "interstellar", "interstellar": {"width": 8}}
    settings = settings_for(Shape.of(dataset), small, chosen)
    return LinkPrediction(TrialData(dataset, 100, "cpu"), settings, torch.device("cpu"))


@pytest.mark.parametrize(
    ("strategy", "start"), [("warm", FIRST), ("cold", UNIFORM), ("random", None)]
)
def test_only_warm_starts_from_the_better_cell_of_the_last_whole_round(strategy, start):
    ends = [(SECOND, 0.9), (SECOND, 0.1), (FIRST, 0.5), (SECOND, 0.4), (SECOND, 1.0)]
    earlier = [CellTrial(Draw(Cell(), micro), score) for micro, score in ends]
    assert draw_cell(strategy, earlier, np.random.default_rng(0)).micro == start


@pytest.mark.parametrize("strategy", get_args(cells.Strategy))
def test_the_macro_level_learns_what_scores_well_unless_it_is_random(strategy):
    rng, trials = np.random.default_rng(0), []
    for _ in range(80):
        draw = draw_cell(strategy, trials, rng)
        trials.append(CellTrial(draw, draw.cell.entity_combinator == "gated"))
    share = np.mean([trial.hits_at_1 for trial in trials[40:]])
    assert share < 0.45 if strategy == "random" else share > 0.55  # chance is 0.25


def test_the_supernet_finds_the_micro_level_with_the_lowest_validation_loss(cities, monkeypatch):
    task, loss, validation = task_on(cities), TrainingLoop.loss, []
    best = Cell(entity_activation="sigmoid", relation_activation="tanh", matrices=("W2", "W6"))
    draw_batch = task.validation_batch

    def validation_batch(rng):
        validation[:] = [draw_batch(rng)]
        return validation[0]

    def planted_loss(loop, batch):
        if not validation or batch is not validation[0]:
            return loss(loop, batch)
        cell = loop.model.recurrence.cell
        wrong = len({*cell.matrices} ^ {*best.matrices}) + (cell.entity_activation != "sigmoid")
        return torch.tensor(wrong + float(cell.relation_activation != "tanh"))

    monkeypatch.setattr(task, "validation_batch", validation_batch)
    monkeypatch.setattr(TrainingLoop, "loss", planted_loss)
    monkeypatch.setattr(cells, "_SUPERNET_EPOCHS", 20)
    monkeypatch.setattr(cells, "_STAND_ALONE_EPOCHS", 1)
    draw, loop = try_cell(task, Draw(Cell(), UNIFORM), 1e6, np.random.default_rng(0))
    assert draw.cell == best
    assert sorted(loop.model.recurrence.matrices) == ["W2", "W6"]


def test_a_cell_that_diverges_scores_0(cities):
    task = task_on(cities, learning_rate=1e30)
    draw = Draw(Cell(output_combinator="multiply", matrices=("W4", "W5", "W6")), None)
    assert score_cell(task, draw, 1e6, np.random.default_rng(0)).hits_at_1 == 0
