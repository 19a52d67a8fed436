"""Starts or resumes a search: runs its trials, then trains the winner as an ordinary run."""

import logging
import threading
import time
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from linkwell_core.errors import InputError, ModelError
from linkwell_core.graph.facts import counted
from linkwell_core.system.durations import format_duration
from linkwell_core.system.files import FolderKind
from linkwell_core.system.interrupts import deferred_interrupts
from linkwell_core.system.progress import OnProgress, Progress, ignore_progress
from linkwell_training.data.dataset import Dataset, load_dataset
from linkwell_training.fit.hardware import check_memory, choose_device, free_memory, memory_needed
from linkwell_training.fit.trainer import Surroundings
from linkwell_training.fit.validation import can_steer
from linkwell_training.runs import storage as run_files
from linkwell_training.runs.budget import Clock
from linkwell_training.runs.folder import Place, run_folder
from linkwell_training.runs.settings import SETTINGS_FILE, Settings, write_settings_file
from linkwell_training.runs.storage import Run, TrainingResult
from linkwell_training.search import leaderboard
from linkwell_training.search import record as search_files
from linkwell_training.search.cluster import ClusterWorkers
from linkwell_training.search.job import SearchJob, check_same_data, plan_for
from linkwell_training.search.planner import Planner
from linkwell_training.search.record import Record, digest_of
from linkwell_training.search.timetable import Timetable
from linkwell_training.search.trial import Bench, Trial
from linkwell_training.search.workers import LocalWorkers, Workers
from linkwell_training.train import announce_data, train_run

_POLL_SECONDS = 0.02
_SAVE_SECONDS = 60
_REPORTING_SECONDS = 1.0
_SEARCH = FolderKind(
    "search", (*search_files.FILES, *run_files.FILES), [run_files.SEARCH, run_files.MANIFEST]
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SearchResult:
    trials: list[Trial]  # best first, then those that failed
    descriptions: dict[int, str]  # of each trial's settings, by its number
    winner: Settings
    training: TrainingResult  # the winner's
    seconds: float
    leaderboard: Path
    plot: Path


def search(job: SearchJob, on_progress: OnProgress = ignore_progress) -> SearchResult:
    with run_folder(job.out, _SEARCH, job.resume, job.force) as place:
        result = _search_in(place, job, on_progress)
    table, plot = job.out / result.leaderboard.name, job.out / result.plot.name
    return replace(result, leaderboard=table, plot=plot)


def _search_in(place: Place, job: SearchJob, on_progress: OnProgress) -> SearchResult:
    device = choose_device(job.device)
    earlier = Record.open(place.path) if place.resumes else None
    plan = plan_for(job, earlier)
    labels = job.labels or (Path(plan.labels) if plan.labels else None)
    dataset = load_dataset(job.data, plan.seed, plan.columns, labels, plan.target_relation)
    for note in dataset.notes:
        log.warning("%s", note)
    if earlier:
        check_same_data(job, earlier, dataset)
    if not can_steer(dataset):
        raise InputError(
            f"{job.data} can spare only {counted(len(dataset.measured('valid')), 'fact')} for "
            "validation, too few to compare models; use linkwell train"
        )
    announce_data(dataset)

    clock = Clock(job.started, earlier.seconds if earlier else 0.0)
    record = earlier or Record(place.path, plan, digest_of(dataset), clock())
    stop = threading.Event()
    search = _Search(record, dataset, clock, Surroundings(device, job.started, on_progress, stop))
    is_choosing = not earlier or not (place.path / run_files.MANIFEST).is_file()
    with (
        search.workers(job) if is_choosing else nullcontext() as workers,
        deferred_interrupts(stop.set),
    ):
        if not earlier:
            record.save(clock())
        try:
            if workers:
                search.run_trials(workers)
                workers.close()
                search.begin_winner()
            return search.train_winner()
        except KeyboardInterrupt:
            log.info("Stopped. Continue the search in %s with --resume.", job.out)
            raise


class _Search:
    def __init__(
        self, record: Record, dataset: Dataset, clock: Clock, around: Surroundings
    ) -> None:
        self._record, self._dataset, self._clock, self._around = record, dataset, clock, around
        self._limit = record.plan.time_limit
        self._timetable = Timetable(record.loaded_at, self._limit, dataset)
        self._planner = Planner(record, self._timetable)

    def workers(self, job: SearchJob) -> Workers:
        dataset = replace(self._dataset, test=self._dataset.test[:0])
        needs = {s: memory_needed(s, dataset.vocabulary) for s in self._planner.defaults()}
        # The winner trains here, wherever the trials run.
        check_memory(min(needs, key=needs.__getitem__), dataset.vocabulary, self._around.device)
        if job.strategy and not self._planner.searches_cells():
            log.warning("--strategy has no effect, since no Interstellar cell is searched for")
        bench = Bench(dataset, self._timetable.validation_facts, job.device)
        if job.cluster is not None:
            return ClusterWorkers(bench, job.cluster)
        if self._around.device.type == "cuda":
            return LocalWorkers(bench, 1)
        return LocalWorkers(bench, LocalWorkers.count_for(max(needs.values()), free_memory()))

    def run_trials(self, workers: Workers) -> None:
        record, plan = self._record, self._record.plan
        log.info(
            "%s %s on %s: time limit %s.",
            "Resuming the search of" if record.trials else "Searching",
            ", ".join(plan.models),
            counted(len(workers.threads()), "worker"),
            format_duration(self._limit),
        )
        has_time = True
        while (has_time or workers.running) and self._clock() < self._timetable.cut_off(
            record.leader
        ):
            has_time = has_time and self._start_trials(workers)
            is_stopping = self._around.stop_requested.wait(_POLL_SECONDS)
            if is_stopping or self._clock() - record.seconds >= _SAVE_SECONDS:
                record.save(self._clock())
            if is_stopping:
                raise KeyboardInterrupt
            for outcome in workers.collect():
                record.add(replace(outcome, trial=replace(outcome.trial, ended_at=self._clock())))
            self._show_progress()
            if workers.threads() and not workers.usable():
                if record.leader is None:
                    raise ModelError(f"every trial failed; the last: {record.trials[-1].error}")
                return
        if workers.running:
            log.info("Out of time for trials: %s given up.", counted(len(workers.running), "trial"))

    def begin_winner(self) -> None:
        record = self._record
        if record.leader is None:
            log.warning("no trial ended in time, so the first family's defaults are trained")
        record.save(self._clock())
        seconds = max(self._limit - record.seconds - _REPORTING_SECONDS, _REPORTING_SECONDS)
        settings = self._planner.winner_settings(seconds)
        self._around = replace(self._around, started=time.monotonic())
        Run.create(record.path, settings, self._dataset, record.plan.columns)
        log.info("Training the winner, %s: %s.", settings.model, self._describe(settings))

    def train_winner(self) -> SearchResult:
        record, run = self._record, Run.open(self._record.path)
        trials = [*record.ranked, *(t for t in record.trials if t.status != "complete")]
        descriptions = {trial.number: self._describe(trial.settings) for trial in trials}
        table, plot = record.path / search_files.LEADERBOARD, record.path / search_files.PLOT
        leaderboard.write_leaderboard(table, trials, descriptions)
        write_settings_file(record.path / SETTINGS_FILE, run.settings)
        if (training := run.result()).status != "complete":
            check_memory(run.settings, self._dataset.vocabulary, self._around.device)
            training = train_run(run, self._around, record.rival())
        complete = [trial for trial in record.trials if trial.status == "complete"]
        leaderboard.write_plot(plot, complete, training.history, record.seconds)
        (record.path / search_files.LEADER).unlink(missing_ok=True)
        seconds = record.seconds + training.seconds
        return SearchResult(trials, descriptions, run.settings, training, seconds, table, plot)

    def _start_trials(self, workers: Workers) -> bool:
        """Give each idle worker a trial. Returns False once there is no time for another."""
        leader = self._record.leader
        for worker in workers.idle():
            count = max(1, len(workers.usable()))
            trial = self._planner.next_trial(self._clock(), worker, count, workers.running)
            if trial is None:
                return False
            workers.start(trial, leader.merit if leader else -1.0)
        return True

    def _describe(self, settings: Settings) -> str:
        return leaderboard.describe(settings, self._planner.usual(settings.model))

    def _show_progress(self) -> None:
        now, detail = self._clock(), counted(len(self._record.trials), "trial")
        if leader := self._record.leader:
            detail += f", best validation MRR {leader.mrr:.3f} ({leader.settings.model})"
        self._around.on_progress(
            Progress("searching", now / self._limit, self._limit - now, detail)
        )
