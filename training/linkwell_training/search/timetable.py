"""Divides a search's time limit among three rungs of trials and the winner's training."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

from linkwell_training.data.dataset import Dataset
from linkwell_training.data.shape import Shape
from linkwell_training.reranking.building import Plan
from linkwell_training.runs.budget import most_share
from linkwell_training.runs.settings import settings_for
from linkwell_training.runs.values import Changes
from linkwell_training.search.trial import Trial
from linkwell_training.side.describing import Description

RUNGS = 3
# For each rung: its share of the trials' time, the trials that should fit in all and on each
# worker, and the most epochs, as a multiple of the family's default.
_SHARES = (0.4, 0.3, 0.3)
_TRIALS = (28, 6, 2)
_MIN_TRIALS_A_WORKER = (6, 2, 1)
_EPOCHS = (0.4, 0.7, 1)
_MIN_WINNER_SHARE, _USUAL_WINNER_SHARE, _MAX_WINNER_SHARE = 0.1, 0.4, 0.6
_MAX_LARGE_WINNER_SHARE = 0.8
_WINNER_SLACK = 1.4  # for validating, measuring and training on all facts
_WINNER_FIXED_SECONDS = 6
# Rough costs on one core. They size the trials, but the clock is what ends them.
_SET_UP_SECONDS_PER_FACT = 3e-6
_SECONDS_PER_SCORE = 4e-8
_SECONDS_PER_FACT_IN_AN_EPOCH = 5e-5
_FURTHER_COST = 1.5  # of a model to join, beside the first's
_SCORING_SHARE = 0.15
_MIN_VALIDATION_FACTS = 100
_MIN_TRIAL_SECONDS = 0.5


@dataclass(frozen=True)
class Timetable:
    """Times are on the search's clock."""

    start: float
    limit: float
    dataset: Dataset
    fixed: Changes = field(default_factory=dict)  # the settings that every candidate takes

    @property
    def validation_facts(self) -> int:
        """How many facts score a trial: the same ones for all, however many workers there are."""
        seconds = _SCORING_SHARE * self._nominal_seconds(0, workers=2)
        return max(_MIN_VALIDATION_FACTS, int(seconds / self._seconds_to_score(1)))

    @property
    def least_limit(self) -> float:
        """Below this, trials would only take time that the default training needs more."""
        return self.start + self._needed(None) / _MAX_LARGE_WINNER_SHARE * self._shape.is_large

    def end_of_trials(self, best: Trial | None) -> float:
        """Trials get the time that training the `best` of them in full will not need."""
        span = self.limit - self.start
        most = _MAX_LARGE_WINNER_SHARE if self._shape.is_large else _MAX_WINNER_SHARE
        least = _MIN_WINNER_SHARE if best else _USUAL_WINNER_SHARE
        return self.limit - min(max(self._needed(best), least * span), most * span)

    def cut_off(self, best: Trial | None) -> float:
        """When trials that are still running are given up."""
        end = self.end_of_trials(best)
        return end + (self.limit - end) / 5

    def rung_at(self, now: float, end: float, workers: int) -> int:
        """A trial belongs to the rung in whose time its middle falls."""
        for rung, share in enumerate(accumulate(_SHARES)):
            middle = now + self.trial_seconds(rung, workers) / 2
            if middle <= self.start + share * (end - self.start):
                return rung
        return RUNGS - 1

    def trial_seconds(self, rung: int, workers: int) -> float:
        """On a graph too large for its limit there are fewer trials, which each get somewhere."""
        return max(self._nominal_seconds(rung, workers), _MIN_TRIAL_SECONDS, 2 * self.overhead)

    def trial_epochs(self, rung: int, default: int) -> int:
        return math.ceil(_EPOCHS[rung] * default)

    @property
    def overhead(self) -> float:
        """The seconds that a trial spends beside training."""
        facts = min(self.validation_facts, len(self.dataset.measured("valid")))
        return _SET_UP_SECONDS_PER_FACT * len(self.dataset.train) + self._seconds_to_score(facts)

    def _nominal_seconds(self, rung: int, workers: int) -> float:
        in_turn = max(_TRIALS[rung] / workers, _MIN_TRIALS_A_WORKER[rung])
        return _SHARES[rung] * max(self.end_of_trials(None) - self.start, 0) / in_turn

    def _needed(self, best: Trial | None) -> float:
        """By the `best` trial's pace, or else by a guess at the default's."""
        if best and best.settings.epochs:
            training = best.settings.epochs * best.training_seconds / best.epochs
        else:
            epochs = self._plan.settings.epochs or 1
            training = epochs * len(self.dataset.train) * _SECONDS_PER_FACT_IN_AN_EPOCH
        training *= 1 + _FURTHER_COST * len(self._plan.settings.join)
        needed = _WINNER_SLACK * training + _WINNER_FIXED_SECONDS + self._reranking_seconds
        return max(needed, self._reranking_seconds / most_share(self._plan))

    @cached_property
    def _shape(self) -> Shape:
        return Shape.of(self.dataset)

    @cached_property
    def _plan(self) -> Plan:
        """Of `linkwell train`, but for its text."""
        settings = settings_for(self._shape, self.fixed)
        return Plan(self.dataset, settings, Description(self.dataset))

    @cached_property
    def _reranking_seconds(self) -> float:
        return sum(self._plan.wanted(self._seconds_to_score(1)).values())

    def _seconds_to_score(self, facts: int) -> float:
        return 2 * facts * len(self.dataset.vocabulary.entities) * _SECONDS_PER_SCORE
