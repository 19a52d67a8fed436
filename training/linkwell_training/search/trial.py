"""One trial: a short training from scratch, scored on validation facts. It runs in a worker."""

import time
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import safetensors.torch
import torch

from linkwell_core.errors import ModelError, SetupError
from linkwell_core.evaluation.metrics import Metrics
from linkwell_training.data.batches import Batch, Queries
from linkwell_training.data.dataset import Dataset
from linkwell_training.fit.hardware import check_memory, choose_device, training_on
from linkwell_training.fit.loop import Stage
from linkwell_training.fit.validation import Steering
from linkwell_training.models.cell import Cell
from linkwell_training.models.families import build_examples, copy_weights, new_model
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
    mrr: float = 0.0  # as served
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
    def judges_candidate(self) -> bool:
        """Whether it ended in a way that says something about its settings."""
        return self.status not in ("running", "lost", "failed")

    @property
    def draw(self) -> Draw:
        return Draw(self.settings.interstellar.cell, self.micro)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"settings": self.settings.in_use()}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        settings = Settings().updated(stored["settings"])
        micro = stored["micro"] and tuple(map(tuple, stored["micro"]))
        return replace(cls(**stored), settings=settings, micro=micro)


@dataclass(frozen=True)
class Bench:
    """What all trials share. The dataset has no test facts."""

    dataset: Dataset
    validation_facts: int
    device: str


@dataclass(frozen=True)
class Outcome:
    trial: Trial
    weights: bytes | None = None  # safetensors


def run_trial(trial: Trial, bench: Bench, merit_to_beat: float, threads: int) -> Outcome:
    """Never raises for a bad candidate. Weights come back only if they beat `merit_to_beat`."""
    started = time.monotonic()
    torch.set_num_threads(threads)
    device = choose_device(bench.device)
    try:
        with training_on(device, trial.settings):
            outcome = _train(trial, bench, device, merit_to_beat)
    except ModelError as error:
        outcome = Outcome(replace(trial, status="diverged", error=str(error)))
    except SetupError as error:
        outcome = Outcome(replace(trial, status="out of memory", error=str(error)))
    return replace(outcome, trial=replace(outcome.trial, seconds=time.monotonic() - started))


def _train(trial: Trial, bench: Bench, device: torch.device, merit_to_beat: float) -> Outcome:
    check_memory(trial.settings, bench.dataset.vocabulary, device)
    task = LinkPrediction(bench, trial.settings, device)
    if trial.kind == "cell":
        rng = np.random.default_rng([trial.settings.seed, trial.number, 1])
        draw, stage = try_cell(task, trial.draw, trial.max_seconds, rng)
        trial = replace(trial, settings=trial.settings.with_cell(draw.cell), micro=draw.micro)
    else:
        stage = task.stage(trial.settings.interstellar.cell, trial.max_epochs, trial.max_seconds)
        stage.run()
    training_seconds = time.monotonic() - stage.position.schedule.start
    metrics = task.metrics(stage.model)
    trial = replace(
        trial,
        status="complete",
        mrr=metrics.mrr,
        hits_at_1=metrics.hits_at_1,
        epochs=stage.epochs,
        training_seconds=training_seconds,
    )
    if trial.merit <= merit_to_beat:
        return Outcome(trial)
    return Outcome(trial, safetensors.torch.save(copy_weights(stage.model)))


class LinkPrediction:
    """Trains a candidate on a dataset, and is the task of its cell's search."""

    def __init__(self, bench: Bench, settings: Settings, device: torch.device) -> None:
        dataset = bench.dataset
        self._steering = Steering(dataset, bench.validation_facts)
        self._vocabulary, self._settings, self._device = dataset.vocabulary, settings, device
        self._examples = build_examples(dataset, settings, ("train",))
        self._validation = Queries(dataset.graph("valid"), self._examples.entity_count, settings)

    def stage(self, cell: Cell, epochs: int, seconds: float) -> Stage:
        settings = self._settings.with_cell(cell)
        model = new_model(settings, self._vocabulary, self._examples).to(self._device)
        return Stage.starting_now(model, self._examples, settings, epochs, seconds)

    def validation_batch(self, rng: np.random.Generator) -> Batch:
        return self._validation.random_batch(rng)

    def metrics(self, model: Model) -> Metrics:
        return self._steering.metrics(model)
