"""Trains a further model, and decides whether it earns its cost in serving."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from linkwell_core.errors import ModelError, SetupError
from linkwell_core.evaluation.metrics import shows_gain
from linkwell_core.system.shortfalls import fell_short
from linkwell_training.fit.hardware import check_memory, outline
from linkwell_training.fit.loop import Position, TrainingLoop
from linkwell_training.fit.schedule import Schedule
from linkwell_training.fit.validation import Validator
from linkwell_training.models.joined import AnyModel, Member, by_member, joined, members_of
from linkwell_training.phases.tracking import Tracker, starting_model
from linkwell_training.runs.results import JoiningResult

_SHARES = (0.0, 0.15, 0.3, 0.5, 0.7, 0.9)  # of the joined score, that the new model may get
_GAIN_PER_DOUBLING = 0.008  # in validation MRR, that makes up for twice the work
_OTHER_WORK = 20e6  # of a query beside the model, in multiplications that would take as long
_LEAST_TIME = 0.25  # of the first model's, that a further one needs to learn anything


class Verdict(NamedTuple):
    say: float  # 0 if it is left out
    gain: float  # in validation MRR
    cost: float  # the share that it adds to a query's work


def try_member(tracker: Tracker, validator: Validator, waiting: int) -> None:
    """The state's member, which is the first of some that are `waiting`."""
    state, number = tracker.state, tracker.state.member
    name = tracker.settings_of(number).model
    try:
        if not (loop := _loop_of(tracker, waiting)):
            return
        tracker.step_to_end(loop)
        member, seconds = (
            Member(number, loop.model),
            tracker.clock.used - loop.position.schedule.start,
        )
        if tracker.start:
            verdict = Verdict(by_member(tracker.start.weights)[number][1], 0.0, 0.0)
        else:
            verdict = judge(members_of(tracker.validated()), member, validator)
    except (ModelError, SetupError) as error:  # the models so far are still good
        fell_short(f"{name} is left out: {error}")
        return
    if verdict.say:
        state.best |= member._replace(say=verdict.say).copy_weights()
    found = JoiningResult(name, loop.epochs, seconds, verdict.gain, verdict.cost, verdict.say > 0)
    tracker.note(joining=state.result.joining | {number: found})


def _loop_of(tracker: Tracker, waiting: int) -> TrainingLoop | None:
    """It gets an even share of the time, or as much as the first took. None if too little."""
    state, now, share = tracker.state, tracker.clock.used, 1 / waiting
    if (end := state.budget.training_deadline) and not (tracker.start or state.member_position):
        if end - now < _LEAST_TIME * tracker.first_seconds:
            return None
        share = min(1.0, max(share, tracker.first_seconds / (end - now)))
    settings, device = tracker.settings_of(state.member), tracker.job.device
    check_memory(settings, outline(settings, tracker.run.dataset.vocabulary), device)
    model, examples = starting_model(tracker.run, state.member, tracker.start)
    if not state.member_position:
        steps = (settings.epochs or 1) * examples.steps_per_epoch
        schedule = Schedule(steps, now, state.budget.training_until(now, share))
        state.member_position = Position(schedule, settings.learning_rate)
    return tracker.loop(model.to(device), examples, state.member_position)


def judge(members: Sequence[Member], new: Member, validator: Validator) -> Verdict:
    model = joined(members)
    ranks = validator.mixed_ranks(model, new.model, _SHARES)
    mrrs = (1 / ranks).mean(axis=1)
    best = 1 + int(np.argmax(mrrs[1:]))
    gain, cost = float(mrrs[best] - mrrs[0]), _work(new.model) / (_work(model) + _OTHER_WORK)
    if not shows_gain(ranks[0], ranks[best]) or gain < _GAIN_PER_DOUBLING * math.log2(1 + cost):
        return Verdict(0.0, gain, cost)
    share = _SHARES[best]
    return Verdict(sum(own.say for own in members) * share / (1 - share), gain, cost)


@torch.no_grad()
def _work(model: AnyModel) -> int:
    """The multiplications that encode one query, and score every entity."""
    table = model.table()
    with table.device:
        encoder, relation = model.exported_encoder(), torch.zeros(1, dtype=torch.int64)
    with FlopCounterMode(display=False) as counter:
        encoder(table[:1], relation)
    return table.numel() + int(counter.get_total_flops()) // 2
