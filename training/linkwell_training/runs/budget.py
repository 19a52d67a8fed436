"""Divides a time limit among training, re-ranking, measuring and training on all facts."""

import logging
import math
from typing import Self

import msgspec

from linkwell_core.evaluation.evaluator import Evaluator
from linkwell_core.ranking.ranker import Ranker
from linkwell_core.system.clock import Clock
from linkwell_core.system.durations import format_duration
from linkwell_training.data.dataset import MAX_VALIDATION_FACTS, Dataset
from linkwell_training.models.model import Model
from linkwell_training.models.scorer import TorchScorer
from linkwell_training.reranking.building import SECONDS_PER_QUERY, indexing_seconds, seconds_wanted
from linkwell_training.runs.settings import Settings

# Training on all facts gets this many steps, or seconds, for each one before it.
FINAL_SHARE = 0.15
_MAX_MEASURING_SHARE = 0.15
MAX_RERANKING_SHARE = 0.3
_MAX_SHARE_WITHOUT_RERANKER = 0.05  # for rules and probabilities
# A test fact is scored for its ranks, for its candidates, for calibration, and for new entities.
_SCORINGS, _RERANKINGS = 2.8, 3.8
_MIN_TRAINING_SHARE = 0.25
_MAX_CHECK_SHARE = 0.02
_TIMED_FACTS = 128
_MIN_VALIDATION_FACTS = 100
_PACE_MARGIN = 0.9
_SAFETY = 1.3
_SAVED_PARAMETERS_PER_SECOND = 5e6
_EXIT_SECONDS = 1.5

log = logging.getLogger(__name__)


class Budget(msgspec.Struct, frozen=True):
    """Deadlines on the run's clock, and how much evaluation fits beside them."""

    training_deadline: float | None = msgspec.field(name="fitting_deadline")
    final_deadline: float | None = msgspec.field(name="finishing_deadline")
    validation_facts: int = msgspec.field(name="steering_facts")
    measured_share: float
    reranking_reserve: float = math.inf  # seconds

    @classmethod
    def plan(
        cls, settings: Settings, clock: Clock, model: Model, dataset: Dataset, *, mines: bool
    ) -> Self:
        if (limit := settings.time_limit) is None:
            return cls(None, None, len(dataset.valid), 1.0)
        per_fact = _seconds_per_fact(model, dataset) * _SAFETY
        most = MAX_RERANKING_SHARE if settings.rerank else _MAX_SHARE_WITHOUT_RERANKER
        reranking = min(seconds_wanted(dataset, settings, per_fact), most * limit) if mines else 0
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
            log.warning(
                "loading left little of the time limit; this run will take about %s",
                format_duration(limit + shortfall),
            )
            training, end = training + shortfall, end + shortfall
        if dataset.has_final_training:
            training /= 1 + FINAL_SHARE
        share = measuring / full_measuring if full_measuring else 1.0
        return cls(clock.used + training, end, validation_facts, share, reranking + indexing / 2)

    def reranking_seconds(self, now: float) -> float:
        """Its reserve and what training left; after an interrupt, half the reserve at least."""
        if self.training_deadline is None:
            return math.inf
        return max(
            self.training_deadline + self.reranking_reserve - now, self.reranking_reserve / 2
        )

    def final_steps(self, wanted: int, now: float, steps_per_second: float) -> int:
        """As many of the `wanted` steps as should end before the deadline."""
        if self.final_deadline is None:
            return wanted
        affordable = _PACE_MARGIN * (self.final_deadline - now) * steps_per_second
        return max(1, min(wanted, int(affordable)))


def _seconds_per_fact(model: Model, dataset: Dataset) -> float:
    ranker = Ranker(TorchScorer(model, as_exported=False), dataset.knowledge)
    evaluator, facts = Evaluator(ranker, dataset.joined("valid")), dataset.train[:_TIMED_FACTS]
    evaluator.model_ranks(facts[:8])  # the first call pays for start-up
    clock = Clock()
    evaluator.model_ranks(facts)
    return max(clock.used, 1e-6) / len(facts)
