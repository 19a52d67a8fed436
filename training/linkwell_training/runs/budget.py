"""Divides a time limit among training, re-ranking, measuring and training on all facts."""

import math
from typing import Self

import msgspec

from linkwell_core.system.clock import Clock
from linkwell_core.system.durations import format_duration
from linkwell_core.system.shortfalls import fell_short
from linkwell_training.data.dataset import MAX_VALIDATION_FACTS, Dataset
from linkwell_training.data.shape import Shape
from linkwell_training.fit.schedule import Schedule
from linkwell_training.models.model import Model
from linkwell_training.models.scorer import TorchScorer
from linkwell_training.newcomers.pretending import Pretender
from linkwell_training.reranking.building import SECONDS_PER_QUERY, Plan, indexing_seconds
from linkwell_training.runs.settings import Settings

# Training on all facts gets this many steps, or seconds, for each one before it.
FINAL_SHARE = 0.15
_MAX_MEASURING_SHARE = 0.15
# Of the time, for re-ranking: usually; where the model needs it more; and with text.
_MAX_SHARE, _MAX_HUGE_SHARE, _MAX_TEXT_SHARE = 0.5, 0.3, 0.68
_JOINED_SCORING = 0.25  # what a model that may be joined is expected to add to that of the first
_MAX_SHARE_WITHOUT_RERANKER = 0.05  # for rules and probabilities
# A test fact is scored for its ranks, for its candidates, for calibration, and for new entities.
_SCORINGS, _RERANKINGS = 2.8, 3.8
_MIN_TRAINING_SHARE = 0.15
_MAX_CHECK_SHARE = 0.02
_MIN_VALIDATION_FACTS = 100
_PACE_MARGIN = 0.9
_SAFETY = 1.3
_SAVED_PARAMETERS_PER_SECOND = 5e6
_EXIT_SECONDS = 1.5


class Budget(msgspec.Struct, frozen=True):
    """Deadlines on the run's clock, and how much evaluation fits beside them."""

    training_deadline: float | None = msgspec.field(name="fitting_deadline")
    final_deadline: float | None = msgspec.field(name="finishing_deadline")
    validation_facts: int = msgspec.field(name="steering_facts")
    measured_share: float
    reranking_reserve: float = math.inf  # seconds
    full_measuring: float = math.inf  # the seconds that all the held-out facts would take

    @classmethod
    def plan(
        cls, settings: Settings, clock: Clock, model: Model, dataset: Dataset, plan: Plan | None
    ) -> Self:
        """There is no `plan` if the rules and networks are there already."""
        if (limit := settings.time_limit) is None:
            return cls(None, None, len(dataset.valid), 1.0)
        per_fact = _seconds_per_fact(model, dataset) * _SAFETY
        reranking = (
            min(sum(plan.wanted(per_fact).values()), most_share(plan) * limit) if plan else 0
        )
        per_fact *= 1 + _JOINED_SCORING * len(settings.join)
        per_test_fact = _SCORINGS * per_fact
        if settings.rerank:
            per_test_fact += _RERANKINGS * SECONDS_PER_QUERY
        full_measuring = per_fact * len(dataset.valid) + per_test_fact * len(dataset.test)
        measuring = min(full_measuring, _MAX_MEASURING_SHARE * limit)
        validation_facts = max(_MIN_VALIDATION_FACTS, int(_MAX_CHECK_SHARE * limit / per_fact))
        last_check = per_fact * min(validation_facts, MAX_VALIDATION_FACTS, len(dataset.valid))
        saving = sum(p.numel() for p in model.parameters()) / _SAVED_PARAMETERS_PER_SECOND

        indexing = 2 * indexing_seconds(dataset)  # for re-ranking, and again for measuring

        end = limit - saving - _EXIT_SECONDS
        training = end - clock.used - reranking - measuring - last_check - saving - indexing
        # Re-ranking gives up half of its time before the limit is broken.
        given = min(reranking / 2, max(0.0, _MIN_TRAINING_SHARE * limit - training))
        reranking, training = reranking - given, training + given
        if (shortfall := _MIN_TRAINING_SHARE * limit - training) > 1e-6:
            fell_short(
                "loading left little of the time limit, so this run takes about "
                + format_duration(limit + shortfall)
            )
            training, end = training + shortfall, end + shortfall
        if dataset.has_final_training:
            training /= 1 + FINAL_SHARE
        share = measuring / full_measuring if full_measuring else 1.0
        reserve = reranking + indexing / 2
        return cls(clock.used + training, end, validation_facts, share, reserve, full_measuring)

    def reranking_seconds(self, now: float) -> float:
        """Its reserve and what training left; after an interrupt, half the reserve at least."""
        if self.training_deadline is None:
            return math.inf
        return max(
            self.training_deadline + self.reranking_reserve - now, self.reranking_reserve / 2
        )

    def share_to_measure(self, now: float, has_final_training: bool) -> float:
        """More than was planned, if the steps before have left time for it."""
        if self.final_deadline is None or self.training_deadline is None:
            return self.measured_share
        left = self.final_deadline - now - has_final_training * FINAL_SHARE * self.training_deadline
        return min(1.0, max(self.measured_share, left / max(self.full_measuring, 1e-9)))

    def training_until(self, now: float, share: float) -> float | None:
        """For a model that gets a `share` of the training time that is left."""
        return _part(now, self.training_deadline, share)

    def final_schedule(self, steps: int, pace: float, now: float, share: float) -> Schedule:
        """As many of the `steps` as should fit in a `share` of the time, at a `pace` a second."""
        if (deadline := _part(now, self.final_deadline, share)) is not None:
            steps = max(1, min(steps, int(_PACE_MARGIN * (deadline - now) * pace)))
        return Schedule(steps, now, deadline)


def _part(now: float, deadline: float | None, share: float) -> float | None:
    return None if deadline is None else now + share * (deadline - now)


def most_share(plan: Plan) -> float:
    """Of a time limit, that the rules and networks may take."""
    if not plan.settings.rerank:
        return _MAX_SHARE_WITHOUT_RERANKER
    if Shape.of(plan.dataset).is_huge:
        return _MAX_HUGE_SHARE
    return _MAX_TEXT_SHARE if plan.reader else _MAX_SHARE


def _seconds_per_fact(model: Model, dataset: Dataset) -> float:
    return Pretender(TorchScorer(model, as_exported=False), dataset).seconds_per_fact()
