"""Divides a search's time limit among three rungs of trials and the winner's training."""

import math
from dataclasses import dataclass
from itertools import accumulate

from linkwell_training.data.dataset import Dataset
from linkwell_training.reranking.building import seconds_wanted
from linkwell_training.runs.budget import MAX_RERANKING_SHARE
from linkwell_training.search.trial import Trial

RUNGS = 3
# For each rung: its share of the trials' time, the trials that should fit in all and on each
# worker, and the most epochs, as a multiple of the family's default.
_SHARES = (0.4, 0.3, 0.3)
_TRIALS = (28, 6, 2)
_MIN_TRIALS_A_WORKER = (6, 2, 1)
_EPOCHS = (0.4, 0.7, 1)
WINNER_EPOCHS = 2
_WINNER_SHARE = 0.4
_MIN_WINNER_SHARE = 0.1
_WINNER_SLACK = 1.4  # for validating, measuring and training on all facts
_WINNER_FIXED_SECONDS = 6
# Rough costs on one core. They size the trials, but the clock is what ends them.
_SET_UP_SECONDS_PER_FACT = 3e-6
_SECONDS_PER_SCORE = 4e-8
_SCORING_SHARE = 0.15
_MIN_VALIDATION_FACTS = 100
_MIN_TRIAL_SECONDS = 0.5


@dataclass(frozen=True)
class Timetable:
    """Times are on the search's clock."""

    start: float
    limit: float
    dataset: Dataset

    @property
    def validation_facts(self) -> int:
        """How many facts score a trial: the same ones for all, however many workers there are."""
        seconds = _SCORING_SHARE * self._nominal_seconds(0, workers=2)
        return max(_MIN_VALIDATION_FACTS, int(seconds / self._seconds_to_score(1)))

    def end_of_trials(self, best: Trial | None) -> float:
        """Later, if the best trial's full training would not need its share of the time."""
        span = self.limit - self.start
        reserve = _WINNER_SHARE * span
        if best is not None and best.settings.epochs:
            epochs = WINNER_EPOCHS * best.settings.epochs
            training = epochs * best.training_seconds / best.epochs
            needed = _WINNER_SLACK * training + _WINNER_FIXED_SECONDS
            reranking = seconds_wanted(self.dataset, best.settings, self._seconds_to_score(1))
            needed = max(needed + reranking, reranking / MAX_RERANKING_SHARE)
            reserve = min(reserve, max(needed, _MIN_WINNER_SHARE * span))
        return self.limit - reserve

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
        return _SHARES[rung] * (1 - _WINNER_SHARE) * max(self.limit - self.start, 0) / in_turn

    def _seconds_to_score(self, facts: int) -> float:
        return 2 * facts * len(self.dataset.vocabulary.entities) * _SECONDS_PER_SCORE
