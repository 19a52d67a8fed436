"""Takes a run through its phases: train, join, re-rank, measure, and train on all facts."""

import copy
import logging
import math
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np
import torch

from linkwell_core.errors import ModelError, SetupError
from linkwell_core.system.clock import Clock
from linkwell_core.system.progress import Progress
from linkwell_training.data.batches import Examples
from linkwell_training.fit.hardware import check_memory, outline, training_on
from linkwell_training.fit.joining import Verdict, judge
from linkwell_training.fit.loop import Position, TrainingLoop
from linkwell_training.fit.schedule import Schedule
from linkwell_training.fit.validation import (
    Validator,
    can_validate,
    evaluator_for,
    measure_held_out,
)
from linkwell_training.fit.warm_start import WarmStart
from linkwell_training.models.building import build_examples, model_from, new_model
from linkwell_training.models.joined import AnyModel, Member, by_member, members_of
from linkwell_training.models.model import Model, Weights
from linkwell_training.models.scorer import TorchScorer
from linkwell_training.newcomers.measuring import measure_newcomers
from linkwell_training.newcomers.pretending import Pretender
from linkwell_training.report.doubts import doubts
from linkwell_training.report.page import write_report
from linkwell_training.report.samples import sample_answers
from linkwell_training.reranking.building import Plan, build_reranking
from linkwell_training.runs.budget import FINAL_SHARE, Budget
from linkwell_training.runs.checkpoint import Checkpoint, Phase
from linkwell_training.runs.job import Job
from linkwell_training.runs.results import JoiningResult, TrainingResult, Validation
from linkwell_training.runs.settings import Settings
from linkwell_training.runs.storage import CHECKPOINT, FINAL, VALIDATED, Run
from linkwell_training.side.describing import Description
from linkwell_training.side.restating import restatements

_CHECKPOINT_SECONDS = 60
_MAX_SAVING_SHARE = 0.03  # a large model is saved less often
# Validation runs every few epochs, so that it takes about this share of the work or less.
_VALIDATION_SHARE = 0.05
_COST_OF_TRAINING_OVER_SCORING = 3
_COOL_DOWN_SHARE = 0.3  # of the epochs that the best weights took
_FINAL_RATE = 0.3
_LEAST_MEMBER_SHARE = 0.25  # of the first model's time, that a further one needs
_EXTRA_VISITS = 1  # to a new fact, in each epoch of an update

log = logging.getLogger(__name__)


class BestTrial(NamedTuple):
    """A search's weights for the same model, kept unless this training beats them."""

    weights: Weights
    epochs: float


def train_run(
    job: Job, run: Run, best_trial: BestTrial | None = None, start: WarmStart | None = None
) -> TrainingResult:
    """Continue to the end. On an interrupt, leaves a usable run and raises it again."""
    if (result := run.result()).status == "complete":
        log.info("%s is complete already.", job.out)
        return result
    check_memory(run.settings, outline(run.settings, run.dataset.vocabulary), job.device)
    with job.stoppable(), job.sharing_cores(), training_on(job.device, run.settings):
        return Trainer(job, run, best_trial, start).complete()


class Trainer:
    def __init__(
        self, job: Job, run: Run, best_trial: BestTrial | None, start: WarmStart | None
    ) -> None:
        self._job, self._run, self._best_trial, self._start = job, run, best_trial, start
        self._settings, self._dataset = run.settings, run.dataset
        self._examples = build_examples(run.dataset, run.settings, ("train",))
        self._model = new_model(run.settings, run.dataset.vocabulary, self._examples)
        if start:
            self._model.load_state_dict(by_member(start.weights)[0][0])
            self._examples.favour(start.unseen, _EXTRA_VISITS)
        self._model.to(job.device)

        resumed = Checkpoint.load(run) if run.has(CHECKPOINT) else None
        self._clock = job.clock.having_used(resumed.result.seconds if resumed else 0.0)
        self._state = resumed or self._first_state()
        self._validator = Validator(run.dataset, self._state.budget.validation_facts)
        self._until_saving = Clock(_CHECKPOINT_SECONDS)
        self._trial_mrr = -math.inf
        if best_trial and self._is_validating:
            model = model_from(best_trial.weights, run.settings, run.dataset.vocabulary)
            self._trial_mrr = self._validator.metrics(model.to(job.device)).mrr

    def complete(self) -> TrainingResult:
        state = self._state
        if state.phase is Phase.TRAINING:
            self._train()
        while state.phase is Phase.JOINING:
            self._join_next()
        if state.phase is Phase.MEASURING:
            self._measure()
        if self._dataset.has_final_training:
            self._train_on_all_facts()
        self._note(status="complete", seconds=self._clock.used)
        write_report(self._run, state.result)
        self._run.save_result(state.result)
        (self._run.path / CHECKPOINT).unlink()
        return state.result

    @property
    def _is_validating(self) -> bool:
        return self._state.phase is Phase.TRAINING

    @property
    def _task(self) -> str:
        if self._state.phase is Phase.JOINING:
            return f"training {self._settings.of_member(self._state.member).model} too"
        return "training" if self._is_validating else "training on all facts"

    @cached_property
    def _plan(self) -> Plan:
        return Plan.of(self._dataset, self._settings)

    @property
    def _to_join(self) -> list[int]:
        """An update keeps the models that its run has, and tries no other."""
        if self._start:
            return [*by_member(self._start.weights)][1:]
        return [*range(1, 1 + len(self._settings.join) * can_validate(self._dataset))]

    def _first_state(self) -> Checkpoint:
        settings, result = self._settings, TrainingResult()
        if self._start and self._start.reranking:
            reranking, found = self._start.reranking
            self._run.save_reranking(reranking)
            result = TrainingResult(reranking=replace(found, seconds=0.0))
        plan = None if result.reranking else self._plan
        budget = Budget.plan(settings, self._clock, self._model, self._dataset, plan)
        steps = settings.epochs and settings.epochs * self._examples.steps_per_epoch
        # Further models get the time that the first does not need, but in an update all need some.
        now, share = self._clock.used, 1 / (1 + len(self._to_join)) if self._start else 1
        schedule = Schedule(steps, now, budget.training_until(now, share))
        return Checkpoint(budget, Position(schedule, settings.learning_rate), result)

    def _or_best_trial(
        self, weights: Weights, result: TrainingResult
    ) -> tuple[Weights, TrainingResult]:
        if (trial := self._best_trial) and self._trial_mrr > (result.valid_mrr or -1):
            return trial.weights, replace(
                result, best_epoch=trial.epochs, valid_mrr=self._trial_mrr
            )
        return weights, result

    def _train(self) -> None:
        """The first phase, which leaves the validated weights in the run."""
        state = self._state
        if self._best_trial:
            self._publish(state.best, state.result)  # so the run is usable from its first step
        loop = self._loop(self._model, self._examples, state.position)
        try:
            self._train_and_validate(loop)
        except ModelError:
            if not self._best_trial:
                raise
            log.warning("the longer training diverged, so the best weights before that are kept")
            self._note(status="unfinished", epochs=loop.epochs)
        state.best, state.result = self._or_best_trial(state.best, state.result)
        self._on_to_member_after(0)

    def _on_to_member_after(self, number: int) -> None:
        state = self._state
        state.member = next((own for own in self._to_join if own > number), 0)
        state.phase, state.member_position = (
            Phase.JOINING if state.member else Phase.MEASURING,
            None,
        )
        self._save()

    def _join_next(self) -> None:
        state, number = self._state, self._state.member
        settings, started = self._settings_of(number), self._clock.used
        try:
            if loop := self._member_loop(number, settings):
                self._run_loop(loop)
                self._check_finite(loop)
                member, seconds = Member(number, loop.model), self._clock.used - started
                if self._start:
                    verdict = Verdict(by_member(self._start.weights)[number][1], 0.0, 0.0)
                else:
                    verdict = judge(members_of(self._validated()), member, self._validator)
                if verdict.say:
                    state.best |= member._replace(say=verdict.say).copy_weights()
                found = JoiningResult(
                    settings.model, loop.epochs, seconds, *verdict[1:], verdict.say > 0
                )
                self._note(joining=state.result.joining | {number: found})
        except (ModelError, SetupError) as error:  # the models so far are still good
            log.warning("%s is left out: %s", settings.model, error)
        self._on_to_member_after(number)

    def _settings_of(self, member: int) -> Settings:
        settings = self._settings.of_member(member)
        if self._start and member:
            rate, epochs = settings.learning_rate / self._start.new_rate, self._settings.epochs
            return settings.updated({"learning_rate": rate, "epochs": epochs})
        return settings

    def _member_loop(self, number: int, settings: Settings) -> TrainingLoop | None:
        """None if too little time is left for it to learn anything."""
        state, now, vocabulary = self._state, self._clock.used, self._dataset.vocabulary
        deadline = state.budget.training_until(now, 1 / sum(own >= number for own in self._to_join))
        least = _LEAST_MEMBER_SHARE * self._first_seconds
        if deadline and deadline - now < least and not (self._start or state.weights):
            return None
        check_memory(settings, outline(settings, vocabulary), self._job.device)
        examples = build_examples(self._dataset, settings, ("train",))
        model = new_model(settings, vocabulary, examples)
        if self._start:
            model.load_state_dict(by_member(self._start.weights)[number][0])
            examples.favour(self._start.unseen, _EXTRA_VISITS)
        if not state.member_position:
            schedule = Schedule((settings.epochs or 1) * examples.steps_per_epoch, now, deadline)
            state.member_position = Position(schedule, settings.learning_rate)
        return self._loop(model.to(self._job.device), examples, state.member_position)

    @property
    def _first_seconds(self) -> float:
        """That the first model trained for."""
        result, start = self._state.result, self._state.position.schedule.start
        return max((result.history[-1].seconds if result.history else result.seconds) - start, 1e-9)

    def _validated(self) -> AnyModel:
        """A lone model is not copied again, since a large one takes much memory."""
        if len(by_member(self._state.best)) == 1:
            self._model.load_state_dict(self._state.best)
            return self._model
        model = model_from(self._state.best, self._settings, self._dataset.vocabulary)
        return copy.deepcopy(model).to(self._job.device)

    def _train_and_validate(self, loop: TrainingLoop) -> None:
        work = len(self._examples) * _COST_OF_TRAINING_OVER_SCORING * _VALIDATION_SHARE
        epochs_apart = max(1, math.floor(2 * len(self._validator.facts) / work))
        self._run_loop(loop, epochs_apart * self._examples.steps_per_epoch)
        if loop.position.loss_count:
            self._validate(loop)
            self._show(loop)
        is_early = loop.position.schedule.has_wound_down(loop.position.steps)
        self._note(epochs=loop.epochs, stopped_early=is_early)
        if loop.epochs < 1 and not self._run.lineage:  # an update needs no whole epoch
            log.warning(
                "the time limit ended training in its first epoch; allow more for a good model"
            )

    def _validate(self, loop: TrainingLoop) -> None:
        state, mrr = self._state, self._current_mrr(loop)
        loss = loop.take_mean_loss()
        if mrr is not None:
            check = Validation(loop.epochs, self._clock.used, loss, mrr)
            self._note(history=[*state.result.history, check])
        if self._is_best(mrr):
            state.best = self._model.copy_weights()
            self._note(best_epoch=loop.epochs, valid_mrr=mrr)
        if loop.position.schedule.stalled_at is None and self._has_stalled():
            # Later weights have begun to overfit, and the best were taken at a high rate.
            # Lowering the rate from the best gains more than either.
            self._model.load_state_dict(state.best)
            loop.broadcast_state()
            epochs = math.ceil(_COOL_DOWN_SHARE * (state.result.best_epoch or 1))
            loop.position.schedule.stall(
                loop.position.steps, epochs * loop.examples.steps_per_epoch
            )

    def _has_stalled(self) -> bool:
        """A tie is no gain, though the later weights win it."""
        scores = [check.mrr for check in self._state.result.history]
        return bool(scores) and len(scores) - scores.index(max(scores)) > self._settings.patience

    def _current_mrr(self, loop: TrainingLoop) -> float | None:
        """None when there is too little to validate on."""
        self._check_finite(loop)
        try:
            return self._validator.metrics(self._model).mrr if self._validator.is_trusted else None
        except ModelError:
            self._diverge(math.ceil(loop.epochs))

    def _is_best(self, mrr: float | None) -> bool:
        best = max((check.mrr for check in self._state.result.history), default=0.0)
        return mrr is None or mrr >= best - self._settings.tolerance

    def _measure(self) -> None:
        """Fit what goes with the chosen weights, and then measure them together."""
        state = self._state
        model = TorchScorer(self._validated())
        pretender = Pretender(model, self._dataset)
        if state.result.reranking is None or (reranking := self._run.load_reranking()) is None:
            seconds = state.budget.reranking_seconds(self._clock.used)
            reranking, result = build_reranking(
                pretender, self._plan, seconds, self._report_or_stop
            )
            self._run.save_reranking(reranking)
            self._note(reranking=result)
            self._save()
        share = state.budget.share_to_measure(self._clock.used, self._dataset.has_final_training)
        if share < 1:
            log.warning(
                "to keep the time limit, only a sample is measured; linkwell evaluate uses all"
            )
        evaluations = measure_held_out(
            model,
            reranking,
            self._dataset,
            share,
            lambda fraction: self._report_or_stop(Progress("measuring", fraction)),
        )
        self._note(evaluations=evaluations)
        if main := state.result.main_evaluation:
            ranker = evaluator_for(model, reranking, self._dataset, main.split).ranker
            self._note(samples=sample_answers(ranker, self._dataset.measured(main.split)))
        if main and reranking.for_new_entities and not (self._start and self._start.reranking):
            report = lambda part: self._report_or_stop(Progress("measuring new entities", part))  # noqa: E731
            self._note(newcomers=measure_newcomers(pretender, reranking, main, report))
        restated = restatements(self._dataset, Description(self._dataset)) if reranking.side else []
        self._note(warnings=[*doubts(self._dataset, main), *restated])

    def _report_or_stop(self, progress: Progress) -> None:
        self._job.on_progress(progress)
        if self._job.stop_requested.is_set():
            self._save()
            raise KeyboardInterrupt

    def _train_on_all_facts(self) -> None:
        """On from the validated weights, with the automatically held-out facts given back."""
        state, dataset, members = self._state, self._dataset, members_of(self._validated())
        unseen, taught = dataset.joined(*dataset.auto_held_out), 1.0
        for member in (own for own in members if own.number not in by_member(state.final)):
            settings, model = self._settings_of(member.number), member.model
            examples = build_examples(dataset, settings, dataset.final_splits)
            if not state.weights:
                share = 1 / sum(own.number >= member.number for own in members)
                state.member_position = self._final_position(member.number, examples, share)
            state.phase, state.member = Phase.FINAL_TRAINING, member.number
            position = state.member_position or state.position  # which format 4 used here
            # When time is short, the facts that the model has not seen come before the others.
            steps = position.schedule.max_steps or 1
            examples.narrow_to(unseen, steps, np.random.default_rng(settings.seed))
            position.schedule.max_steps = max(steps, examples.steps_per_epoch)
            loop = self._loop(model, examples, position)
            self._run_loop(loop)
            self._check_finite(loop)
            state.final |= member.copy_weights()
            taught = min(taught, loop.epochs)
        if taught < 1:
            log.warning(
                "time ran out when the final weights had learnt from %.0f%% of the held-out facts; "
                "a longer --time-limit would teach them all",
                100 * taught,
            )
        self._run.save_tensors(FINAL, state.final)
        self._note(finished_on_facts=len(dataset.train) + len(unseen))

    def _final_position(self, member: int, examples: Examples, share: float) -> Position:
        result = self._state.result
        epochs, pace = result.best_epoch or 1, result.epochs / self._first_seconds
        if own := result.joining.get(member):
            epochs, pace = own.epochs, own.epochs / max(own.seconds, 1e-9)
        steps = math.ceil(FINAL_SHARE * epochs) * examples.steps_per_epoch
        pace *= examples.steps_per_epoch
        schedule = self._state.budget.final_schedule(steps, pace, self._clock.used, share)
        return Position(schedule, _FINAL_RATE * self._settings_of(member).learning_rate)

    def _loop(self, model: Model, examples: Examples, position: Position) -> TrainingLoop:
        state, settings = self._state, self._settings_of(self._state.member)
        loop = TrainingLoop(model, examples, settings, position, self._job.group, self._clock)
        if state.weights:
            model.load_state_dict(state.weights)
            loop.optimiser.load_state(state.optimiser)
            state.weights, state.optimiser = {}, {}
        if start := self._start:
            for name, table in model.named_parameters():
                if name in start.new_rows:
                    loop.optimiser.hasten(table, start.new_rows[name], start.new_rate)
        loop.broadcast_state()
        return loop

    def _run_loop(self, loop: TrainingLoop, steps_between_validations: int | None = None) -> None:
        while not loop.is_over:
            if not loop.step():
                self._diverge(math.floor(loop.epochs) + 1)
            if steps_between_validations and loop.position.steps % steps_between_validations == 0:
                self._validate(loop)
            self._show(loop)
            self._save_or_stop(loop)

    def _show(self, loop: TrainingLoop) -> None:
        done, spent = loop.progress, self._clock.used - loop.position.schedule.start
        total, detail = spent / max(done, 1e-9), f"epoch {math.ceil(loop.epochs)}"
        if self._is_validating and self._dataset.has_final_training:
            total *= 1 + FINAL_SHARE
        if self._is_validating and (mrr := self._state.result.valid_mrr) is not None:
            detail += f", validation MRR {mrr:.3f}"
        self._job.on_progress(Progress(self._task, done, total - spent, detail))

    def _save_or_stop(self, loop: TrainingLoop) -> None:
        """Between steps: save now and then, and stop if asked to."""
        is_stopping = self._job.stop_requested.is_set()
        if is_stopping or self._until_saving.left <= 0:
            self._check_finite(loop)
            if self._is_validating:
                self._note(epochs=loop.epochs)
            self._save(loop)
        if is_stopping:
            # The latest weights may be the best. The checkpoint does not learn of this
            # validation, so a resumed run still ends as an unbroken one would.
            if self._is_validating and self._is_best(mrr := self._current_mrr(loop)):
                result = replace(self._state.result, best_epoch=loop.epochs, valid_mrr=mrr)
                self._publish(self._model.copy_weights(), result)
            raise KeyboardInterrupt

    def _save(self, loop: TrainingLoop | None = None) -> None:
        self._note(seconds=self._clock.used)
        state = self._state
        if loop:
            weights = {name: tensor.cpu() for name, tensor in loop.model.state_dict().items()}
            state = replace(state, weights=weights, optimiser=loop.optimiser.state())
        state.save(self._run)
        self._publish(state.best, state.result)
        took = self._clock.used - state.result.seconds
        self._until_saving = Clock(max(_CHECKPOINT_SECONDS, took / _MAX_SAVING_SHARE))

    def _publish(self, weights: Weights, result: TrainingResult) -> None:
        weights, result = self._or_best_trial(weights, result)
        if weights:
            self._run.save_tensors(VALIDATED, weights)
        else:  # an interrupt may have left weights before the first validation
            stored = self._run.result()
            result = replace(result, best_epoch=stored.best_epoch, valid_mrr=stored.valid_mrr)
        self._run.save_result(result)

    def _check_finite(self, loop: TrainingLoop) -> None:
        extremes = (torch.stack(tensor.aminmax()) for tensor in loop.model.state_dict().values())
        if not all(pair.isfinite().all() for pair in extremes):
            self._diverge(math.ceil(loop.epochs))

    def _diverge(self, epoch: int) -> NoReturn:
        state = self._state
        if state.phase is Phase.JOINING:
            raise ModelError(f"it diverged in epoch {epoch}")
        self._note(status="diverged", seconds=self._clock.used)
        self._publish(state.best, state.result)
        best_epoch = self._run.result().best_epoch
        kept = (
            f"the weights of epoch {math.ceil(best_epoch)} are kept for export"
            if best_epoch
            else "no earlier weights had passed validation"
        )
        raise ModelError(
            f"{self._task} diverged in epoch {epoch}: the loss or the weights are no longer "
            f"finite, and {kept}. Train again with a learning_rate below "
            f"{self._settings.learning_rate:g} in a --config file"
        )

    def _note(self, **changes: Any) -> None:
        self._state.result = replace(self._state.result, **changes)
