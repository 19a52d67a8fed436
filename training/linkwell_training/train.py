"""Starts or resumes a training run."""

import logging
import threading
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch

from linkwell_core.errors import InputError
from linkwell_core.graph.facts import counted
from linkwell_core.io.records import Input
from linkwell_core.system.durations import format_duration
from linkwell_core.system.files import writing
from linkwell_core.system.interrupts import deferred_interrupts
from linkwell_core.system.progress import OnProgress, ignore_progress
from linkwell_training.data.dataset import Dataset, load_dataset
from linkwell_training.fit.distributed import Team
from linkwell_training.fit.following import as_team
from linkwell_training.fit.hardware import check_memory, choose_device, training_on
from linkwell_training.fit.trainer import Rival, Start, Surroundings, Trainer
from linkwell_training.runs.defaults import Shape, settings_for
from linkwell_training.runs.folder import Place, run_folder
from linkwell_training.runs.settings import Settings
from linkwell_training.runs.storage import RUN, SEARCH, Run, TrainingResult

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingJob:
    data: Input
    out: Path
    # The settings that the user chose, shaped like a settings file.
    chosen: dict[str, Any] = field(default_factory=dict)
    columns: str | None = None
    device: str = "auto"
    resume: bool = False
    force: bool = False
    started: float = field(default_factory=time.monotonic)
    labels: Input | None = None
    target_relation: str | None = None


def train(job: TrainingJob, on_progress: OnProgress = ignore_progress) -> TrainingResult:
    device = choose_device(job.device)
    return as_team(device, partial(_lead, job, device, on_progress))


def _lead(
    job: TrainingJob, device: torch.device, on_progress: OnProgress, team: Team
) -> TrainingResult:
    with writing(job.out):
        if (job.out / SEARCH).is_file():
            raise InputError(
                f"{job.out} holds a search; use linkwell search, or choose another name"
            )
    with run_folder(job.out, RUN, job.resume, job.force) as place:
        return _train_in(place, job, device, on_progress, team)


def _train_in(
    place: Place, job: TrainingJob, device: torch.device, on_progress: OnProgress, team: Team
) -> TrainingResult:
    earlier = Run.open(place.path) if place.resumes else None
    seed = (earlier.settings if earlier else Settings()).updated(job.chosen).seed
    columns = earlier.columns if earlier and job.columns is None else job.columns
    target = job.target_relation
    if earlier and target is None and earlier.dataset.target is not None:
        target = earlier.dataset.vocabulary.relations.names[earlier.dataset.target]
    dataset = load_dataset(job.data, seed, columns, job.labels, target)
    for note in dataset.notes:
        log.warning("%s", note)
    if earlier:
        _check_resumable(earlier, job, dataset)
        if (result := earlier.result()).status == "complete":
            log.info("%s is complete already", job.out)
            return result
        dataset = earlier.dataset
    settings = earlier.settings if earlier else settings_for(Shape.of(dataset), job.chosen)
    check_memory(settings, dataset.vocabulary, device)
    announce_data(dataset)
    _announce(settings, device, earlier, team)

    stop = threading.Event()
    with deferred_interrupts(stop.set):
        run = earlier or Run.create(place.path, settings, dataset, columns)
        try:
            return train_run(run, Surroundings(device, job.started, on_progress, stop, team))
        except KeyboardInterrupt:
            if run.result().best_epoch is not None:
                log.info("Stopped. Continue %s with --resume, or export it as it is.", job.out)
            raise


def train_run(
    run: Run, around: Surroundings, rival: Rival | None = None, start: Start | None = None
) -> TrainingResult:
    with training_on(around.device, run.settings):
        return Trainer(run, around, rival, start).train()


def _check_resumable(run: Run, job: TrainingJob, dataset: Dataset) -> None:
    before, after = run.settings.flat(), run.settings.updated(job.chosen).flat()
    changes = [
        f"{name} was {_shown(name, value)} and is now {_shown(name, after[name])}"
        for name, value in before.items()
        if value != after.get(name, value)
    ]
    if not changes and (parts := run.dataset.as_given().differences(dataset.as_given())):
        changes.append(f"the data in {job.data} has different {', '.join(parts)}")
    if changes:
        raise InputError(
            f"cannot resume {job.out}: {'; '.join(changes)}. Undo the change, or start a new run"
        )
    if run.result().status == "diverged":
        raise InputError(
            f"cannot resume {job.out}: it diverged; train again with a lower learning_rate"
        )


def _shown(name: str, value: Any) -> str:
    if value is None:
        return "not set"
    return format_duration(value) if name == "time_limit" else str(value)


def announce_data(dataset: Dataset) -> None:
    sizes = ", ".join(f"{len(facts):,} {split}" for split, facts in dataset.splits.items())
    entities, relations = len(dataset.vocabulary.entities), len(dataset.vocabulary.relations)
    log.info("Facts: %s. Entities: %s. Relations: %s.", sizes, f"{entities:,}", f"{relations:,}")
    labels, types = dataset.vocabulary.entities.labels, dataset.vocabulary.types.members
    if labels or types:
        log.info("Entities with a label: %s. Types: %s.", f"{len(labels):,}", f"{len(types):,}")


def _announce(settings: Settings, device: torch.device, earlier: Run | None, team: Team) -> None:
    bounds = [f"time limit {format_duration(settings.time_limit)}"] if settings.time_limit else []
    bounds += [f"at most {counted(settings.epochs, 'epoch')}"] if settings.epochs else []
    verb = "Resuming" if earlier else "Training"
    place = device.type + f", in {team.size} processes" * (team.size > 1)
    log.info("%s %s on %s: %s.", verb, settings.model, place, ", ".join(bounds))
    if settings.family == "interstellar":
        log.info("Cell: %s", settings.interstellar.cell)
