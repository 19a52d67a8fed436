"""Takes a run through its phases: train, join, re-rank, measure, and train on all facts."""

import logging
from dataclasses import replace
from functools import cached_property

from linkwell_core.system.clock import Clock
from linkwell_core.system.progress import reporter
from linkwell_core.system.shortfalls import collected
from linkwell_training.fit.hardware import check_memory, outline, training_on
from linkwell_training.fit.loop import Position
from linkwell_training.fit.schedule import Schedule
from linkwell_training.fit.validation import (
    Validator,
    can_validate,
    evaluator_for,
    measure_held_out,
)
from linkwell_training.fit.warm_start import WarmStart
from linkwell_training.models.building import model_from
from linkwell_training.models.joined import by_member
from linkwell_training.models.model import Model
from linkwell_training.models.scorer import TorchScorer
from linkwell_training.newcomers.measuring import measure_newcomers
from linkwell_training.newcomers.pretending import Pretender
from linkwell_training.phases.final import train_on_all_facts
from linkwell_training.phases.first import FirstTraining
from linkwell_training.phases.joining import try_member
from linkwell_training.phases.tracking import BestTrial, Tracker, starting_model
from linkwell_training.report.doubts import doubts
from linkwell_training.report.leaks import leaks
from linkwell_training.report.page import write_report
from linkwell_training.report.samples import sample_answers
from linkwell_training.reranking.building import Plan, build_reranking
from linkwell_training.runs.budget import Budget
from linkwell_training.runs.checkpoint import Checkpoint, Phase
from linkwell_training.runs.job import Job
from linkwell_training.runs.results import TrainingResult
from linkwell_training.runs.storage import CHECKPOINT, Run
from linkwell_training.side.describing import Description
from linkwell_training.side.restating import restatements

log = logging.getLogger(__name__)


def train_run(
    job: Job, run: Run, best_trial: BestTrial | None = None, start: WarmStart | None = None
) -> TrainingResult:
    """Continue to the end. On an interrupt, leaves a usable run and raises it again."""
    if (result := run.result()).status == "complete":
        log.info("%s is complete already.", job.out)
        return result
    check_memory(run.settings, outline(run.settings, run.dataset.vocabulary), job.device)
    with (
        job.stoppable(),
        job.sharing_cores(),
        training_on(job.device, run.settings),
        collected() as shortfalls,
    ):
        return Trainer(job, run, best_trial, start, shortfalls).complete()


class Trainer:
    def __init__(
        self,
        job: Job,
        run: Run,
        best_trial: BestTrial | None,
        start: WarmStart | None,
        shortfalls: list[str],
    ) -> None:
        self._run, self._start, self._dataset = run, start, run.dataset
        self._description = Description(run.dataset)
        model, self._examples = starting_model(run, 0, start)
        model.to(job.device)
        resumed = Checkpoint.load(run) if run.has(CHECKPOINT) else None
        clock = job.clock.having_used(resumed.result.seconds if resumed else 0.0)
        self._state = resumed or self._first_state(model, clock)
        self._validator = Validator(run.dataset, self._state.budget.validation_facts)
        if best_trial and self._state.phase is Phase.TRAINING:
            rival = model_from(best_trial.weights, run.settings, run.dataset.vocabulary)
            best_trial = best_trial._replace(mrr=self._validator.metrics(rival.to(job.device)).mrr)
        self._tracker = Tracker(job, run, clock, self._state, model, start, shortfalls, best_trial)

    def complete(self) -> TrainingResult:
        tracker, state = self._tracker, self._state
        if state.phase is Phase.TRAINING:
            FirstTraining(tracker, self._examples, self._validator).complete()
            self._on_to_next_member()
        while state.phase is Phase.JOINING:
            try_member(tracker, self._validator, sum(own >= state.member for own in self._to_join))
            self._on_to_next_member()
        if state.phase is Phase.MEASURING:
            self._measure()
        if self._dataset.has_final_training:
            train_on_all_facts(tracker)
        tracker.note(status="complete", seconds=tracker.clock.used)
        write_report(self._run, state.result)
        self._run.save_result(state.result)
        (self._run.path / CHECKPOINT).unlink()
        return state.result

    @cached_property
    def _plan(self) -> Plan:
        reader = self._start.reader if self._start else None
        return Plan.of(self._dataset, self._run.settings, self._description, reader)

    @property
    def _to_join(self) -> list[int]:
        """An update keeps the models that its run has, and tries no other."""
        if self._start:
            return [*by_member(self._start.weights)][1:]
        return [*range(1, 1 + len(self._run.settings.join) * can_validate(self._dataset))]

    def _first_state(self, model: Model, clock: Clock) -> Checkpoint:
        settings, result = self._run.settings, TrainingResult()
        if self._start and self._start.reranking:
            reranking, found = self._start.reranking
            self._run.save_reranking(reranking)
            result = TrainingResult(reranking=replace(found, seconds=0.0))
        plan = None if result.reranking else self._plan
        budget = Budget.plan(settings, clock, model, self._dataset, plan)
        steps = settings.epochs and settings.epochs * self._examples.steps_per_epoch
        # Further models get the time that the first does not need, but in an update all need some.
        now, share = clock.used, 1 / (1 + len(self._to_join)) if self._start else 1
        schedule = Schedule(steps, now, budget.training_until(now, share))
        return Checkpoint(budget, Position(schedule, settings.learning_rate), result)

    def _on_to_next_member(self) -> None:
        state = self._state
        state.member = next((own for own in self._to_join if own > state.member), 0)
        state.phase = Phase.JOINING if state.member else Phase.MEASURING
        state.member_position, state.weights, state.optimiser = None, {}, {}
        self._tracker.save()

    def _measure(self) -> None:
        """Fit what goes with the chosen weights, and then measure them together."""
        tracker, state, dataset = self._tracker, self._state, self._dataset
        model, report = TorchScorer(tracker.validated()), tracker.report_or_stop
        pretender = Pretender(model, dataset)
        if state.result.reranking is None or (reranking := self._run.load_reranking()) is None:
            seconds = state.budget.reranking_seconds(tracker.clock.used)
            reranking, result = build_reranking(pretender, self._plan, seconds, report)
            self._run.save_reranking(reranking)
            tracker.note(reranking=result)
            tracker.save()
        share = state.budget.share_to_measure(tracker.clock.used, dataset.has_final_training)
        if share < 1:
            log.warning(
                "to keep the time limit, only a sample is measured; linkwell evaluate uses all"
            )
        evaluations = measure_held_out(
            model, reranking, dataset, share, reporter(report, "measuring")
        )
        tracker.note(evaluations=evaluations)
        if main := state.result.main_evaluation:
            ranker = evaluator_for(model, reranking, dataset, main.split).ranker
            tracker.note(samples=sample_answers(ranker, dataset.measured(main.split)))
        if main and reranking.for_new_entities and not (self._start and self._start.reranking):
            found = measure_newcomers(
                pretender, reranking, main, reporter(report, "measuring new entities")
            )
            tracker.note(newcomers=found)
        restated = restatements(dataset, self._description) if reranking.side else []
        tracker.note(warnings=[*doubts(dataset, main), *leaks(dataset, main), *restated])
