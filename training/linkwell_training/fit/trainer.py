"""Takes a run through its phases: fit, re-rank, measure, and finish on all the facts."""

import logging
import math
import threading
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np
import torch

from linkwell_core.arrays import Ids
from linkwell_core.errors import ModelError
from linkwell_core.system.progress import OnProgress, Progress
from linkwell_training.data.batches import Examples
from linkwell_training.fit.distributed import Team
from linkwell_training.fit.loop import Position, Stage
from linkwell_training.fit.schedule import Schedule
from linkwell_training.fit.validation import Steering, evaluator_for, measure_held_out
from linkwell_training.models.families import (
    Weights,
    build_examples,
    copy_weights,
    model_from,
    new_model,
)
from linkwell_training.models.scorer import TorchScorer
from linkwell_training.report.doubts import doubts
from linkwell_training.report.page import write_report
from linkwell_training.report.samples import sample_answers
from linkwell_training.reranking.building import build_reranking
from linkwell_training.reranking.stored import Reranking
from linkwell_training.runs.budget import FINISHING_SHARE, Budget, Clock
from linkwell_training.runs.checkpoint import Checkpoint
from linkwell_training.runs.storage import (
    CHECKPOINT,
    FINISHED,
    MEASURED,
    Check,
    RerankingResult,
    Run,
    TrainingResult,
)

_CHECKPOINT_SECONDS = 60
_MAX_SAVING_SHARE = 0.03  # a large model is saved less often
# Validation runs every few epochs, so that it takes about this share of the work or less.
_VALIDATION_SHARE = 0.05
_COST_OF_TRAINING_OVER_SCORING = 3
_COOL_DOWN_SHARE = 0.3  # of the epochs that the best weights took
_FINISHING_RATE = 0.3
_EXTRA_VISITS = 1  # to a new fact, in each epoch of an update

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Surroundings:
    device: torch.device
    started: float  # on `time.monotonic`
    on_progress: OnProgress
    stop_requested: threading.Event
    team: Team = field(default_factory=Team)


@dataclass(frozen=True)
class Rival:
    """The same model's weights from an earlier training, kept unless this one beats them."""

    weights: Weights
    epochs: float


@dataclass(frozen=True)
class Start:
    """What an update takes over: weights, and perhaps the rules and networks that go with them."""

    weights: Weights
    unseen: Ids  # the training facts that the weights have not learnt from
    new_rows: dict[str, torch.Tensor]  # by the name of their table
    new_rate: float  # theirs, as a multiple of the others'
    reranking: Reranking | None = None
    reranking_result: RerankingResult | None = None


class Trainer:
    def __init__(
        self,
        run: Run,
        surroundings: Surroundings,
        rival: Rival | None = None,
        start: Start | None = None,
    ) -> None:
        self._run = run
        self._settings, self._dataset = run.settings, run.dataset
        self._around, self._rival, self._start = surroundings, rival, start
        self._examples = self._examples_of("train")
        self._model = new_model(self._settings, self._dataset.vocabulary, self._examples)
        if start:
            self._model.load_state_dict(start.weights)
            self._examples.favour(start.unseen, _EXTRA_VISITS)
        self._model.to(surroundings.device)

        resumed = Checkpoint.load(run) if run.has(CHECKPOINT) else None
        self._clock = Clock(surroundings.started, resumed.result.seconds if resumed else 0.0)
        self._state = resumed or self._first_state(start)
        self._steering = Steering(self._dataset, self._state.budget.steering_facts)
        self._save_at = self._clock() + _CHECKPOINT_SECONDS
        self._rival_mrr = self._score(rival) if rival and self._state.phase == "fitting" else None

    def train(self) -> TrainingResult:
        """Continue to the end. On an interrupt, leaves a usable run and raises it again."""
        state = self._state
        if state.phase == "fitting":
            self._fit()
        if state.phase == "measuring":
            self._measure()
        if self._dataset.needs_finishing:
            self._finish()
        self._note(status="complete", seconds=self._clock())
        write_report(self._run, state.result)
        self._run.save_result(state.result)
        (self._run.path / CHECKPOINT).unlink()
        return state.result

    def _first_state(self, start: Start | None) -> Checkpoint:
        settings = self._settings
        result = TrainingResult()
        if start and start.reranking and start.reranking_result:
            self._run.save_reranking(start.reranking)
            result = TrainingResult(reranking=replace(start.reranking_result, seconds=0.0))
        budget = Budget.plan(
            settings, self._clock, self._model, self._dataset, not result.reranking
        )
        steps = settings.epochs and settings.epochs * self._examples.steps_per_epoch
        schedule = Schedule(steps, self._clock(), budget.fitting_deadline)
        return Checkpoint(budget, Position(schedule, settings.learning_rate), result)

    def _score(self, rival: Rival) -> float:
        model = model_from(rival.weights, self._settings, self._dataset.vocabulary)
        return self._steering.metrics(model.to(self._around.device)).mrr

    def _or_rival(self, weights: Weights, result: TrainingResult) -> tuple[Weights, TrainingResult]:
        rival, mrr = self._rival, self._rival_mrr
        if rival and mrr is not None and (result.valid_mrr is None or mrr > result.valid_mrr):
            return rival.weights, replace(result, best_epoch=rival.epochs, valid_mrr=mrr)
        return weights, result

    def _fit(self) -> None:
        state = self._state
        if self._rival:
            self._publish(state.best, state.result)  # so the run is usable from its first step
        stage = self._stage(self._examples)
        try:
            self._fit_to_the_end(stage)
        except ModelError:
            if not self._rival:
                raise
            log.warning("the longer training diverged, so the best weights before that are kept")
            self._note(status="unfinished", epochs=stage.epochs)
        state.best, state.result = self._or_rival(state.best, state.result)
        if self._rival and state.best is self._rival.weights:
            log.info("The best trial's own weights validate better, and are kept.")
        state.phase = "measuring"
        self._save()

    def _fit_to_the_end(self, stage: Stage) -> None:
        work = len(self._examples) * _COST_OF_TRAINING_OVER_SCORING * _VALIDATION_SHARE
        epochs_apart = max(1, math.floor(2 * len(self._steering.facts) / work))
        steps_apart = epochs_apart * self._examples.steps_per_epoch
        while not stage.is_over(self._clock()):
            self._step(stage, "training")
            if stage.position.steps % steps_apart == 0:
                self._validate(stage)
            self._pause_point(stage)
        if stage.position.loss_count:
            self._validate(stage)
        is_early = stage.position.schedule.has_wound_down(stage.position.steps)
        self._note(epochs=stage.epochs, stopped_early=is_early)
        if stage.epochs < 1 and not self._run.lineage:  # an update needs no whole epoch
            log.warning(
                "the time limit ended training in its first epoch; allow more for a good model"
            )

    def _validate(self, stage: Stage) -> None:
        state, mrr = self._state, self._current_mrr(stage)
        loss = stage.take_mean_loss()
        if mrr is not None:
            check = Check(stage.epochs, self._clock(), loss, mrr)
            self._note(history=[*state.result.history, check])
        if self._is_best(mrr):
            state.best = copy_weights(self._model)
            self._note(best_epoch=stage.epochs, valid_mrr=mrr)
        if stage.position.schedule.stalled_at is None and self._has_stalled():
            # Later weights have begun to overfit, and the best were taken at a high rate.
            # Lowering the rate from the best gains more than either.
            self._model.load_state_dict(state.best)
            stage.brief_team()
            epochs = math.ceil(_COOL_DOWN_SHARE * (state.result.best_epoch or 1))
            stage.position.schedule.stall(
                stage.position.steps, epochs * stage.examples.steps_per_epoch
            )

    def _has_stalled(self) -> bool:
        """A tie is no gain, though the later weights win it."""
        scores = [check.mrr for check in self._state.result.history]
        return bool(scores) and len(scores) - scores.index(max(scores)) > self._settings.patience

    def _current_mrr(self, stage: Stage) -> float | None:
        """None when there is too little to validate on."""
        self._check_finite(stage)
        try:
            return self._steering.metrics(self._model).mrr if self._steering.is_trusted else None
        except ModelError:
            self._diverge(math.ceil(stage.epochs))

    def _is_best(self, mrr: float | None) -> bool:
        best = max((check.mrr for check in self._state.result.history), default=0.0)
        return mrr is None or mrr >= best - self._settings.tolerance

    def _measure(self) -> None:
        """Fit what goes with the chosen weights, and then measure them together."""
        state = self._state
        self._model.load_state_dict(state.best)
        model = TorchScorer(self._model)
        if state.result.reranking is None or (reranking := self._run.load_reranking()) is None:
            seconds = state.budget.reranking_seconds(self._clock())
            reranking, result = build_reranking(
                model, self._dataset, self._settings, seconds, self._report_or_stop
            )
            self._run.save_reranking(reranking)
            self._note(reranking=result)
            self._save()
        if (share := state.budget.measured_share) < 1:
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
        self._note(warnings=doubts(self._dataset, main))

    def _report_or_stop(self, progress: Progress) -> None:
        self._around.on_progress(progress)
        if self._around.stop_requested.is_set():
            self._save()
            raise KeyboardInterrupt

    def _finish(self) -> None:
        """Train on from the measured weights, with the held-out facts given back."""
        state, splits = self._state, self._dataset.finishing_splits
        examples = self._examples_of(*splits)
        if state.phase != "finishing":
            state.position, state.phase = self._plan_finishing(examples), "finishing"
        # When time is short, the facts that the model has not seen come before the others.
        schedule = state.position.schedule
        assert schedule.max_steps is not None
        unseen = self._dataset.joined(*self._dataset.borrowed)
        examples.narrow_to(unseen, schedule.max_steps, np.random.default_rng(self._settings.seed))
        schedule.max_steps = max(schedule.max_steps, examples.steps_per_epoch)
        stage = self._stage(examples)
        while not stage.is_over(self._clock()):
            self._step(stage, "finishing on all facts")
            self._pause_point(stage)
        self._check_finite(stage)
        if stage.epochs < 1:
            log.warning(
                "time ran out when finishing had seen %.0f%% of the held-out facts; "
                "a longer --time-limit would teach the model all of them",
                100 * stage.epochs,
            )
        self._run.save_tensors(FINISHED, copy_weights(self._model))
        self._note(finished_on_facts=len(self._dataset.joined(*splits)))

    def _plan_finishing(self, examples: Examples) -> Position:
        state, now = self._state, self._clock()
        epochs = math.ceil(FINISHING_SHARE * (state.result.best_epoch or 1))
        reranking = state.result.reranking.seconds if state.result.reranking else 0
        fitting_seconds = max(
            state.result.seconds - reranking - state.position.schedule.start, 1e-9
        )
        pace = state.position.steps / fitting_seconds
        steps = state.budget.finishing_steps(epochs * examples.steps_per_epoch, now, pace)
        schedule = Schedule(steps, now, state.budget.finishing_deadline)
        return Position(schedule, _FINISHING_RATE * self._settings.learning_rate)

    def _examples_of(self, *splits: str) -> Examples:
        return build_examples(self._dataset, self._settings, splits)

    def _stage(self, examples: Examples) -> Stage:
        state = self._state
        stage = Stage(self._model, examples, self._settings, state.position, self._around.team)
        if state.weights:
            self._model.load_state_dict(state.weights)
            stage.optimiser.load_state(state.optimiser)
            state.weights, state.optimiser = {}, {}
        if start := self._start:
            for name, rows in start.new_rows.items():
                stage.optimiser.hasten(self._model.get_parameter(name), rows, start.new_rate)
        stage.brief_team()
        return stage

    def _step(self, stage: Stage, task: str) -> None:
        if not stage.step(self._clock()):
            self._diverge(math.floor(stage.epochs) + 1)
        now, schedule = self._clock(), stage.position.schedule
        done = schedule.progress(stage.position.steps, now)
        left = (now - schedule.start) * (1 - done) / max(done, 1e-9)
        if self._state.phase == "fitting" and self._dataset.needs_finishing:
            left += FINISHING_SHARE * (now - schedule.start + left)
        detail = f"epoch {math.ceil(stage.epochs)}"
        if self._state.phase == "fitting" and self._state.result.valid_mrr is not None:
            detail += f", best validation MRR {self._state.result.valid_mrr:.3f}"
        self._around.on_progress(Progress(task, done, left, detail))

    def _pause_point(self, stage: Stage) -> None:
        """Between steps: save now and then, and stop if asked to."""
        is_stopping = self._around.stop_requested.is_set()
        if is_stopping or self._clock() >= self._save_at:
            self._check_finite(stage)
            if self._state.phase == "fitting":
                self._note(epochs=stage.epochs)
            self._save(stage)
        if is_stopping:
            # The latest weights may be the best. The checkpoint does not learn of this
            # validation, so a resumed run still ends as an unbroken one would.
            if self._state.phase == "fitting" and self._is_best(mrr := self._current_mrr(stage)):
                result = replace(self._state.result, best_epoch=stage.epochs, valid_mrr=mrr)
                self._publish(copy_weights(self._model), result)
            raise KeyboardInterrupt

    def _save(self, stage: Stage | None = None) -> None:
        self._note(seconds=self._clock())
        state = self._state
        if stage:
            weights = {name: tensor.cpu() for name, tensor in self._model.state_dict().items()}
            state = replace(state, weights=weights, optimiser=stage.optimiser.state())
        state.save(self._run)
        self._publish(state.best, state.result)
        took = self._clock() - state.result.seconds
        self._save_at = self._clock() + max(_CHECKPOINT_SECONDS, took / _MAX_SAVING_SHARE)

    def _publish(self, weights: Weights, result: TrainingResult) -> None:
        weights, result = self._or_rival(weights, result)
        if weights:
            self._run.save_tensors(MEASURED, weights)
        else:  # an interrupt may have left weights before the first validation
            stored = self._run.result()
            result = replace(result, best_epoch=stored.best_epoch, valid_mrr=stored.valid_mrr)
        self._run.save_result(result)

    def _check_finite(self, stage: Stage) -> None:
        extremes = (torch.stack(tensor.aminmax()) for tensor in self._model.state_dict().values())
        if not all(pair.isfinite().all() for pair in extremes):
            self._diverge(math.ceil(stage.epochs))

    def _diverge(self, epoch: int) -> NoReturn:
        state = self._state
        self._note(status="diverged", seconds=self._clock())
        self._publish(state.best, state.result)
        best_epoch = self._run.result().best_epoch
        kept = (
            f"the weights of epoch {math.ceil(best_epoch)} are kept for export"
            if best_epoch
            else "no earlier weights had passed validation"
        )
        raise ModelError(
            f"training diverged in {'finishing ' * (state.phase == 'finishing')}epoch {epoch}: the "
            f"loss or the weights are no longer finite, and {kept}. Train again with a "
            f"learning_rate below {self._settings.learning_rate:g} in a --config file"
        )

    def _note(self, **changes: Any) -> None:
        self._state.result = replace(self._state.result, **changes)
