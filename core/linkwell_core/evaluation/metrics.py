"""Filtered ranks, and the metrics that summarise them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask, Pairs, Ranks
from linkwell_core.errors import ModelError
from linkwell_core.ranking.top_k import count_rivals

_CALIBRATION_BINS = 10


def filtered_rank(scores: Floats, answers: Ids, skipped: Pairs) -> Ranks:
    """Rank [B] of `answers` [B] in `scores` [B, E]. A `skipped` entity is no rival, and a skipped
    answer is a miss. Sets the skipped scores to minus infinity.
    """
    scores[skipped] = -np.inf
    target = scores[np.arange(len(answers)), answers]  # from the same product as its rivals
    return np.where(target > -np.inf, count_rivals(scores, target) + 0.5, np.inf)


def shows_gain(before: Ranks, after: Ranks) -> bool:
    """Whether MRR rose by more than the standard error of the rise."""
    gains = 1 / after - 1 / before
    return bool(gains.mean() > gains.std() / np.sqrt(len(gains)))


def check_finite(scores: Floats) -> Floats:
    if not np.isfinite(scores).all():
        raise ModelError("the model gave a NaN or infinite score, so it cannot be measured")
    return scores


@dataclass(frozen=True)
class Bin:
    """Suggestions of like probability: how many, their mean, and the share that were held out."""

    answers: int
    predicted: float
    right: float


def calibration_bins(probabilities: Floats, outcomes: Mask) -> list[Bin]:
    """Of equal width; an empty one is left out."""
    bins = (probabilities * _CALIBRATION_BINS).astype(np.int64).clip(max=_CALIBRATION_BINS - 1)
    return [
        Bin(int(own.sum()), float(probabilities[own].mean()), float(outcomes[own].mean()))
        for own in (bins == at for at in np.unique(bins))
    ]


def calibration_error(bins: list[Bin]) -> float | None:
    """The mean gap between probability and frequency."""
    gaps = sum(b.answers * abs(b.predicted - b.right) for b in bins)
    return gaps / sum(b.answers for b in bins) if bins else None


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


def metric_lines(rows: dict[str, Metrics], title: str = "") -> Iterator[str]:
    """Names go last, so that long ones cannot push the numbers out of line."""
    yield ""
    yield f"   MRR  Hits@1  Hits@3  Hits@10  queries  {title}".rstrip()
    for name, m in rows.items():
        hits = f"{m.hits_at_1:6.3f}  {m.hits_at_3:6.3f}  {m.hits_at_10:7.3f}"
        yield f"{m.mrr:6.3f}  {hits}  {m.queries:7,}  {name}"
