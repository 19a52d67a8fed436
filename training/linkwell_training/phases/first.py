"""Trains a run's first model, and keeps the weights that validate best."""

import math
from dataclasses import replace

from linkwell_core.errors import ModelError
from linkwell_core.system.shortfalls import fell_short
from linkwell_training.data.batches import Examples
from linkwell_training.fit.validation import Validator
from linkwell_training.phases.tracking import Tracker
from linkwell_training.runs.results import Validation

# Validation runs every few epochs, so that it takes about this share of the work or less.
_VALIDATION_SHARE = 0.05
_COST_OF_TRAINING_OVER_SCORING = 3
_COOL_DOWN_SHARE = 0.3  # of the epochs that the best weights took


class FirstTraining:
    def __init__(self, tracker: Tracker, examples: Examples, validator: Validator) -> None:
        self._tracker, self._state, self._validator = tracker, tracker.state, validator
        self._settings = tracker.run.settings
        self._loop = tracker.loop(tracker.first, examples, tracker.state.position)

    def complete(self) -> None:
        tracker, state, loop = self._tracker, self._state, self._loop
        if tracker.best_trial:
            tracker.publish(state.best, state.result)  # so the run is usable from its first step
        try:
            self._train_and_validate()
        except ModelError:
            if not tracker.best_trial:
                raise
            fell_short("the longer training diverged, so the best weights before that are kept")
            tracker.note(status="unfinished", epochs=loop.epochs)
        except KeyboardInterrupt:
            # The latest weights may be the best. The checkpoint does not learn of this
            # validation, so a resumed run still ends as an unbroken one would.
            if tracker.has_stopped and self._is_best(mrr := self._current_mrr()):
                result = replace(state.result, best_epoch=loop.epochs, valid_mrr=mrr)
                tracker.publish(loop.model.copy_weights(), result)
            raise
        state.best, state.result = tracker.or_best_trial(state.best, state.result)

    def _train_and_validate(self) -> None:
        tracker, loop = self._tracker, self._loop
        work = len(loop.examples) * _COST_OF_TRAINING_OVER_SCORING * _VALIDATION_SHARE
        epochs_apart = max(1, math.floor(2 * len(self._validator.facts) / work))

        def validate_when_due() -> None:
            if loop.position.steps % (epochs_apart * loop.examples.steps_per_epoch) == 0:
                self._validate()

        tracker.step_to_end(loop, validate_when_due)
        if loop.position.loss_count:
            self._validate()
            tracker.show(loop)
        is_early = loop.position.schedule.has_wound_down(loop.position.steps)
        is_cut = not is_early and loop.position.steps < (
            loop.position.schedule.max_steps or math.inf
        )
        tracker.note(epochs=loop.epochs, stopped_early=is_early, ran_out_of_time=is_cut)
        if loop.epochs < 1 and not tracker.run.lineage:  # an update needs no whole epoch
            fell_short(
                "the time limit ended training in its first epoch; allow more for a good model"
            )

    def _validate(self) -> None:
        tracker, state, loop, mrr = self._tracker, self._state, self._loop, self._current_mrr()
        loss = loop.take_mean_loss()
        if mrr is not None:
            check = Validation(loop.epochs, tracker.clock.used, loss, mrr)
            tracker.note(history=[*state.result.history, check])
        if self._is_best(mrr):
            state.best = loop.model.copy_weights()
            tracker.note(best_epoch=loop.epochs, valid_mrr=mrr)
        if loop.position.schedule.stalled_at is None and self._has_stalled():
            # Later weights have begun to overfit, and the best were taken at a high rate.
            # Lowering the rate from the best gains more than either.
            loop.model.load_state_dict(state.best)
            loop.broadcast_state()
            epochs = math.ceil(_COOL_DOWN_SHARE * (state.result.best_epoch or 1))
            loop.position.schedule.stall(
                loop.position.steps, epochs * loop.examples.steps_per_epoch
            )

    def _has_stalled(self) -> bool:
        """A tie is no gain, though the later weights win it."""
        scores = [check.mrr for check in self._state.result.history]
        return bool(scores) and len(scores) - scores.index(max(scores)) > self._settings.patience

    def _current_mrr(self) -> float | None:
        """None when there is too little to validate on."""
        loop, validator = self._loop, self._validator
        self._tracker.check_finite(loop)
        try:
            return validator.metrics(loop.model).mrr if validator.is_trusted else None
        except ModelError:
            self._tracker.diverge(math.ceil(loop.epochs))

    def _is_best(self, mrr: float | None) -> bool:
        best = max((check.mrr for check in self._state.result.history), default=0.0)
        return mrr is None or mrr >= best - self._settings.tolerance
