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


@dataclass(frozen=True)
class Bin:
    """Top answers of like probability: how many, their mean probability, and the share right."""

    answers: int
    predicted: float
    right: float


def calibration_bins(probabilities: Ranks, outcomes: Mask) -> list[Bin]:
    """Of equal width; an empty one is left out."""
    bins = (probabilities * _CALIBRATION_BINS).astype(np.int64).clip(max=_CALIBRATION_BINS - 1)
    return [
        Bin(int(own.sum()), float(probabilities[own].mean()), float(outcomes[own].mean()))
        for own in (bins == at for at in np.unique(bins))
    ]


def calibration_error(bins: list[Bin]) -> float:
    """The mean gap between probability and frequency."""
    gaps = sum(b.answers * abs(b.predicted - b.right) for b in bins)
    return gaps / sum(b.answers for b in bins)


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
