"""One trial: a short training from scratch, scored on validation facts. It runs in a worker."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import safetensors.torch
import torch

from linkwell_core.errors import ModelError, SetupError
from linkwell_core.evaluation.metrics import Metrics
from linkwell_core.system.clock import Clock
from linkwell_training.data.batches import Batch, Queries
from linkwell_training.data.dataset import Dataset
from linkwell_training.fit.hardware import check_memory, choose_device, outline, training_on
from linkwell_training.fit.loop import TrainingLoop
from linkwell_training.fit.validation import Validator
from linkwell_training.models.building import build_examples, new_model
from linkwell_training.models.cell import Cell
from linkwell_training.models.model import Model
from linkwell_training.runs.settings import Settings
from linkwell_training.search.cells import Draw, try_cell
from linkwell_training.search.natural_gradient import Probabilities

Status = Literal["running", "complete", "diverged", "out of memory", "lost", "failed"]


@dataclass(frozen=True)
class Trial:
    """What a trial is to do and, once it has ended, how it went."""

    number: int
    kind: Literal["default", "tuned", "cell", "promoted"]
    candidate: int  # the number of the first trial of these settings
    rung: int
    settings: Settings
    max_epochs: int
    max_seconds: float
    # Of a cell's micro level: where its search starts and, afterwards, where it ended.
    micro: Probabilities | None = None
    head_start: float = 0.0  # added to its MRR when trials are ranked
    worker: str = ""

    status: Status = "running"
    mrr: float = 0.0
    hits_at_1: float = 0.0
    epochs: float = 0.0
    training_seconds: float = 0.0
    seconds: float = 0.0  # with set-up, the supernet and scoring
    ended_at: float = 0.0  # on the search's clock
    error: str = ""

    @property
    def merit(self) -> float:
        return self.mrr + self.head_start

    @property
    def is_informative(self) -> bool:
        """Whether it ended in a way that says something about its settings."""
        return self.status not in ("running", "lost", "failed")

    @property
    def draw(self) -> Draw:
        return Draw(self.settings.interstellar.cell, self.micro)


@dataclass(frozen=True)
class TrialData:
    """What all trials share. The dataset has no test facts."""

    dataset: Dataset
    validation_facts: int
    device: str


class Outcome(NamedTuple):
    trial: Trial
    weights: bytes | None = None  # safetensors


def run_trial(trial: Trial, data: TrialData, merit_to_beat: float, threads: int) -> Outcome:
    """Never raises for a bad candidate. Weights come back only if they beat `merit_to_beat`."""
    clock = Clock()
    torch.set_num_threads(threads)
    device = choose_device(data.device)
    try:
        with training_on(device, trial.settings):
            outcome = _train(trial, data, device, merit_to_beat)
    except ModelError as error:
        outcome = Outcome(replace(trial, status="diverged", error=str(error)))
    except SetupError as error:
        outcome = Outcome(replace(trial, status="out of memory", error=str(error)))
    return Outcome(replace(outcome.trial, seconds=clock.used), outcome.weights)


def _train(trial: Trial, data: TrialData, device: torch.device, merit_to_beat: float) -> Outcome:
    check_memory(trial.settings, outline(trial.settings, data.dataset.vocabulary), device)
    task = LinkPrediction(data, trial.settings, device)
    if trial.kind == "cell":
        rng = np.random.default_rng([trial.settings.seed, trial.number, 1])
        draw, loop = try_cell(task, trial.draw, trial.max_seconds, rng)
        trial = replace(
            trial, settings=trial.settings.updated(draw.cell.as_settings()), micro=draw.micro
        )
    else:
        loop = task.loop(trial.settings.interstellar.cell, trial.max_epochs, trial.max_seconds)
        loop.run()
    training_seconds = loop.clock.used
    metrics = task.metrics(loop.model)
    trial = replace(
        trial,
        status="complete",
        mrr=metrics.mrr,
        hits_at_1=metrics.hits_at_1,
        epochs=loop.epochs,
        training_seconds=training_seconds,
    )
    if trial.merit <= merit_to_beat:
        return Outcome(trial)
    return Outcome(trial, safetensors.torch.save(loop.model.copy_weights()))


class LinkPrediction:
    """Trains a candidate on a dataset, and is the task of its cell's search."""

    def __init__(self, data: TrialData, settings: Settings, device: torch.device) -> None:
        dataset = data.dataset
        self._validator = Validator(dataset, data.validation_facts)
        self._vocabulary, self._settings, self._device = dataset.vocabulary, settings, device
        self._examples = build_examples(dataset, settings, ("train",))
        self._validation = Queries(dataset.graph("valid"), self._examples.entity_count, settings)

    def loop(self, cell: Cell, epochs: int, seconds: float) -> TrainingLoop:
        settings = self._settings.updated(cell.as_settings())
        model = new_model(settings, self._vocabulary, self._examples).to(self._device)
        return TrainingLoop.lasting(model, self._examples, settings, epochs, seconds)

    def validation_batch(self, rng: np.random.Generator) -> Batch:
        return self._validation.random_batch(rng)

    def metrics(self, model: Model) -> Metrics:
        return self._validator.metrics(model)
