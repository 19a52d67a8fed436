"""Starts or resumes a training run."""

import logging
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from linkwell_core.graph.facts import counted
from linkwell_core.io.opening.inputs import Input
from linkwell_core.system.durations import format_duration
from linkwell_training.data.dataset import announce_data, load_dataset
from linkwell_training.data.shape import Shape
from linkwell_training.fit.replicas import on_rank_zero
from linkwell_training.phases.trainer import train_run
from linkwell_training.runs.job import Job
from linkwell_training.runs.options import TrainOptions
from linkwell_training.runs.results import TrainingResult
from linkwell_training.runs.settings import Settings, settings_for
from linkwell_training.runs.storage import Run
from linkwell_training.search.record import with_best_cell

log = logging.getLogger(__name__)


def train(job: Job, data: Input, options: TrainOptions) -> TrainingResult:
    if options.cell is not None:
        job.chosen = with_best_cell(job.chosen, Path(options.cell))
    return on_rank_zero(job, partial(_train, job, data, options))


def _train(job: Job, data: Input, options: TrainOptions) -> TrainingResult:
    with job.opened():
        if run := job.earlier_run():
            _check_same_data(job, run, data, options)
        else:
            dataset = load_dataset(data, Settings().updated(job.chosen).seed, options)
            announce_data(dataset)
            run = job.new_run(settings_for(Shape.of(dataset), job.chosen), dataset, options.columns)
        if run.result().status != "complete":
            _announce(job, run.settings)
        return train_run(job, run)


def _check_same_data(job: Job, run: Run, data: Input, options: TrainOptions) -> None:
    target = options.target_relation or run.dataset.target_relation
    options = replace(options, columns=options.columns or run.columns, target_relation=target)
    dataset = load_dataset(data, run.settings.seed, options)
    if parts := run.dataset.as_given().differences(dataset.as_given()):
        raise job.cannot_resume(f"the data in {data} has different {', '.join(parts)}")
    announce_data(run.dataset)


def _announce(job: Job, settings: Settings) -> None:
    place, bounds = job.device.type, []
    if job.group.size > 1:
        place += f", in {job.group.size} processes"
    if settings.time_limit:
        bounds.append(f"time limit {format_duration(settings.time_limit)}")
    if settings.epochs:
        bounds.append(f"at most {counted(settings.epochs, 'epoch')}")
    verb = "Resuming" if job.resumes else "Training"
    log.info("%s %s on %s: %s.", verb, settings.model, place, ", ".join(bounds))
    if settings.join:
        log.info("Time that it does not need goes to %s.", settings.flat()["join"])
    if settings.model == "interstellar":
        log.info("Cell: %s", settings.interstellar.cell)
