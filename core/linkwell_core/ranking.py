"""Filtered ranks, and the metrics that summarise them."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask, Ranks
from linkwell_core.errors import ModelError

_CALIBRATION_BINS = 10


def filtered_rank(scores: Floats, answers: Ids, skipped: tuple[Ids, Ids]) -> Ranks:
    """Rank [B] of `answers` [B] in `scores` [B, E], passing over `skipped` (rows, entities).

    Overwrites the skipped scores.
    """
    if not np.isfinite(scores).all():
        raise ModelError("the model gave a NaN or infinite score, so it cannot be measured")
    rows = np.arange(len(answers))
    target = scores[rows, answers][:, None]  # [B, 1], from the same product as its rivals
    scores[skipped] = -np.inf
    scores[rows, answers] = -np.inf
    better = np.count_nonzero(scores > target, axis=1)
    tied = np.count_nonzero(scores == target, axis=1)
    scores[rows, answers] = target[:, 0]
    # Ties count half, or a constant scorer would earn a perfect MRR.
    ranks: Ranks = 1 + better + tied / 2
    return ranks


def calibration_error(probabilities: Ranks, outcomes: Mask) -> float:
    """The mean gap between probability and frequency, over bins of equal width."""
    bins = (probabilities * _CALIBRATION_BINS).astype(np.int64).clip(max=_CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, probabilities - outcomes)).sum() / len(outcomes))


@dataclass(frozen=True)
class Metrics:
    queries: int
    mrr: float
    hits_at_1: float
    hits_at_3: float
    hits_at_10: float

    @classmethod
    def of(cls, ranks: Ranks) -> Self:
        """Summarise at least one rank; a miss has an infinite rank."""
        hits = (float(np.mean(ranks <= k)) for k in (1, 3, 10))
        return cls(len(ranks), math.fsum(1 / ranks) / len(ranks), *hits)
