"""Trains on from the validated weights, with the automatically held-out facts given back."""

import math

import numpy as np

from linkwell_core.system.shortfalls import fell_short
from linkwell_training.data.batches import Examples
from linkwell_training.fit.loop import Position
from linkwell_training.models.building import build_examples
from linkwell_training.models.joined import by_member, members_of
from linkwell_training.phases.tracking import Tracker
from linkwell_training.runs.budget import FINAL_SHARE
from linkwell_training.runs.checkpoint import Phase
from linkwell_training.runs.storage import FINAL

_FINAL_RATE = 0.3


def train_on_all_facts(tracker: Tracker) -> None:
    state, dataset, members = tracker.state, tracker.run.dataset, members_of(tracker.validated())
    unseen, taught = dataset.joined(*dataset.auto_held_out), 1.0
    for member in (own for own in members if own.number not in by_member(state.final)):
        settings = tracker.settings_of(member.number)
        examples = build_examples(dataset, settings, dataset.final_splits)
        if not state.weights:
            share = 1 / sum(own.number >= member.number for own in members)
            state.member_position = _first_position(tracker, member.number, examples, share)
        state.phase, state.member = Phase.FINAL_TRAINING, member.number
        position = state.member_position or state.position  # which format 4 used here
        # When time is short, the facts that the model has not seen come before the others.
        steps = position.schedule.max_steps or 1
        examples.narrow_to(unseen, steps, np.random.default_rng(settings.seed))
        position.schedule.max_steps = max(steps, examples.steps_per_epoch)
        loop = tracker.loop(member.model, examples, position)
        tracker.step_to_end(loop)
        state.final |= member.copy_weights()
        taught = min(taught, loop.epochs)
    if taught < 1:
        fell_short(
            f"time ran out when the final weights had learnt from {taught:.0%} of the held-out "
            "facts; a longer --time-limit would teach them all"
        )
    tracker.run.save_tensors(FINAL, state.final)
    tracker.note(finished_on_facts=len(dataset.train) + len(unseen))


def _first_position(tracker: Tracker, member: int, examples: Examples, share: float) -> Position:
    result = tracker.state.result
    epochs, pace = result.best_epoch or 1, result.epochs / tracker.first_seconds
    if own := result.joining.get(member):
        epochs, pace = own.epochs, own.epochs / max(own.seconds, 1e-9)
    steps = math.ceil(FINAL_SHARE * epochs) * examples.steps_per_epoch
    pace *= examples.steps_per_epoch
    schedule = tracker.state.budget.final_schedule(steps, pace, tracker.clock.used, share)
    return Position(schedule, _FINAL_RATE * tracker.settings_of(member).learning_rate)
