"""Starts or resumes a search: runs its trials, then trains the winner as an ordinary run."""

import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from linkwell_core.errors import InputError, ModelError
from linkwell_core.graph.facts import counted
from linkwell_core.io.opening.inputs import Input
from linkwell_core.io.options import DataOptions
from linkwell_core.system.clock import Clock
from linkwell_core.system.durations import format_duration
from linkwell_core.system.files import FolderKind
from linkwell_core.system.printing import Printable
from linkwell_core.system.progress import Progress
from linkwell_training.data.dataset import Dataset, announce_data, load_dataset
from linkwell_training.fit.hardware import check_memory, free_memory, memory_needed, outline
from linkwell_training.fit.validation import can_validate
from linkwell_training.phases.trainer import train_run
from linkwell_training.runs.job import Job
from linkwell_training.runs.options import SearchOptions
from linkwell_training.runs.results import TrainingResult
from linkwell_training.runs.settings import SETTINGS_FILE, Settings, write_settings_file
from linkwell_training.runs.storage import FILES, MANIFEST, SEARCH, Run
from linkwell_training.search import leaderboard
from linkwell_training.search.planner import Planner
from linkwell_training.search.record import BEST_WEIGHTS, Record, digest_of, plan_for
from linkwell_training.search.summary import trial_lines
from linkwell_training.search.timetable import Timetable
from linkwell_training.search.trial import Trial, TrialData
from linkwell_training.search.workers import ClusterWorkers, LocalWorkers, Workers

_POLL_SECONDS = 0.02
_SAVE_SECONDS = 60
_REPORTING_SECONDS = 1.0
_TABLE, _PLOT = "leaderboard.tsv", "search.png"
_FILES = (SEARCH, BEST_WEIGHTS, _TABLE, _PLOT, SETTINGS_FILE, *FILES)
_SEARCH = FolderKind("search", _FILES, [SEARCH, MANIFEST])

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class SearchResult(Printable):
    trials: list[Trial]  # best first, then those that failed
    descriptions: dict[int, str]  # of each trial's settings, by its number
    winner: Settings
    training: TrainingResult  # the winner's
    seconds: float
    leaderboard: Path
    plot: Path

    def lines(self) -> Iterator[str]:
        if any(trial.status == "complete" for trial in self.trials):
            yield from trial_lines(self)
        yield from self.training.lines()


def search(job: Job, data: Input, asked: SearchOptions) -> SearchResult:
    with job.opened(_SEARCH):
        earlier = Record.open(job.path) if job.resumes else None
        plan = plan_for(job, asked, earlier.plan if earlier else None)
        labels = asked.labels or (Path(plan.labels) if plan.labels else None)
        read = DataOptions(
            columns=plan.columns,
            relation=asked.relation,
            encoding=asked.encoding,
            labels=labels,
            target_relation=plan.target_relation,
        )
        dataset = load_dataset(data, plan.seed, read)
        if earlier and digest_of(dataset) != earlier.data:  # format 4 held out no lone facts
            dataset = load_dataset(data, plan.seed, read, lone=False)
        if earlier and digest_of(dataset) != earlier.data:
            raise job.cannot_resume(f"the data in {data} has changed")
        announce_data(dataset)
        if not can_validate(dataset):
            raise InputError(
                f"{data} can spare only {counted(len(dataset.measured('valid')), 'fact')} for "
                "validation, too few to compare models; use linkwell train"
            )
        search = _Search(job, earlier or Record(plan, digest_of(dataset), job.clock.used), dataset)
        if earlier and (job.path / MANIFEST).is_file():
            return search.train_winner(Run.open(job.path))
        if asked.strategy and not search.planner.searches_cells(plan.models):
            log.warning("--strategy has no effect, since no Interstellar cell is searched for")
        with closing(search.workers(asked.cluster)) as workers, job.stoppable():
            search.run_trials(workers)
        return search.train_winner(search.new_run())


class _Search:
    def __init__(self, job: Job, record: Record, dataset: Dataset) -> None:
        self._job, self._record, self._dataset = job, record, dataset
        self._clock = job.clock.having_used(record.seconds).limited_to(record.plan.time_limit)
        self._timetable = Timetable(record.loaded_at, self._clock.limit, dataset, record.plan.fixed)
        self.planner = Planner(record, self._timetable)

    def workers(self, cluster: str | None) -> Workers:
        job, dataset = self._job, replace(self._dataset, test=self._dataset.test[:0])
        models = [(own, outline(own, dataset.vocabulary)) for own in self.planner.defaults()]
        needs = [sum(memory_needed(*model)) for model in models]
        # The winner trains here, wherever the trials run.
        check_memory(*models[needs.index(min(needs))], job.device)
        data = TrialData(dataset, self._timetable.validation_facts, job.options.device)
        if cluster is not None:
            return ClusterWorkers(data, cluster)
        if job.device.type == "cuda":
            return LocalWorkers(data, 1)
        return LocalWorkers(data, LocalWorkers.count_for(max(needs), free_memory()))

    def run_trials(self, workers: Workers) -> None:
        job, record, clock = self._job, self._record, self._clock
        record.save(job.path, clock.used)
        log.info(
            "%s %s on %s: time limit %s.",
            "Resuming the search of" if record.trials else "Searching",
            ", ".join(record.plan.models),
            counted(len(workers.threads()), "worker"),
            format_duration(clock.limit),
        )
        has_time, cut_off = True, self._timetable.cut_off
        while (has_time or workers.running) and clock.used < cut_off(record.best_trial):
            has_time = has_time and self._start_trials(workers)
            is_stopping = job.stop_requested.wait(_POLL_SECONDS)
            if is_stopping or clock.used - record.seconds >= _SAVE_SECONDS:
                record.save(job.path, clock.used)
            if is_stopping:
                raise KeyboardInterrupt
            for trial, weights in workers.collect():
                record.add(job.path, replace(trial, ended_at=clock.used), weights)
            self._show_progress()
            if workers.threads() and not workers.usable():
                if record.best_trial is None:
                    raise ModelError(f"every trial failed; the last: {record.trials[-1].error}")
                return
        if workers.running:
            log.info("Out of time for trials: %s given up.", counted(len(workers.running), "trial"))

    def new_run(self) -> Run:
        """The winner's, which has the time that is left on a clock of its own."""
        job, record = self._job, self._record
        if not record.trials and self._clock.limit < (least := self._timetable.least_limit):
            log.warning(
                "the defaults need all of this time, so they are trained with no trial; a search "
                "of this graph needs a --time-limit above %s",
                format_duration(least),
            )
        elif record.best_trial is None:
            log.warning("no trial ended in time, so the first family's defaults are trained")
        elif self.planner.winner is None:
            log.warning("the trials were too short to tell, so the defaults are trained")
        record.save(job.path, self._clock.used)
        seconds = max(self._clock.left - _REPORTING_SECONDS, _REPORTING_SECONDS)
        settings, job.clock = self.planner.winner_settings(seconds), Clock()
        log.info("Training the winner, %s: %s.", settings.model, self._describe(settings))
        return job.new_run(settings, self._dataset, record.plan.columns)

    def train_winner(self, run: Run) -> SearchResult:
        job, record = self._job, self._record
        trials = [*record.ranked, *(t for t in record.trials if t.status != "complete")]
        descriptions = {trial.number: self._describe(trial.settings) for trial in trials}
        leaderboard.write_leaderboard(job.path / _TABLE, trials, descriptions)
        write_settings_file(job.path / SETTINGS_FILE, run.settings)
        best = record.best_weights(job.path) if self.planner.winner else None
        training = train_run(job, run, best)
        complete = [trial for trial in record.trials if trial.status == "complete"]
        leaderboard.write_plot(job.path / _PLOT, complete, training.history, record.seconds)
        (job.path / BEST_WEIGHTS).unlink(missing_ok=True)
        seconds, files = record.seconds + training.seconds, (job.out / _TABLE, job.out / _PLOT)
        return SearchResult(trials, descriptions, run.settings, training, seconds, *files)

    def _start_trials(self, workers: Workers) -> bool:
        """Give each idle worker a trial. Returns False once there is no time for another."""
        best = self._record.best_trial
        for worker in workers.idle():
            count = max(1, len(workers.usable()))
            trial = self.planner.next_trial(self._clock.used, worker, count, workers.running)
            if trial is None:
                return False
            workers.start(trial, best.merit if best else -1.0)
        return True

    def _describe(self, settings: Settings) -> str:
        return leaderboard.describe(settings, self.planner.usual(settings.model))

    def _show_progress(self) -> None:
        clock, detail = self._clock, counted(len(self._record.trials), "trial")
        if best := self._record.best_trial:
            detail += f", highest validation MRR so far {best.mrr:.3f} ({best.settings.model})"
        self._job.on_progress(Progress("searching", clock.used / clock.limit, clock.left, detail))
