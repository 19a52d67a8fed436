"""Each left entity's candidates, and the balancing that makes them compete for partners.

F is the number of left entities that are not seeds, and K the candidates of each.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from linkwell_core.arrays import Floats, Ids, Ranks
from linkwell_core.evaluation.metrics import Metrics

CANDIDATES = 40
_MAX_CHUNK_SCORES = 2**22
_BALANCING_STEPS = 50
# Staying unmatched is worth this much less, in log odds, than a weak best candidate.
_WEAK_QUANTILE = 0.25
_UNMATCHED = -3.5
_COSINE_SCALE = 30

Chances = NDArray[np.float64]
# Hears the share of a long step that is done.
OnChunk = Callable[[float], None]


@dataclass(frozen=True)
class Matching:
    left: Ids  # [F], in order
    candidates: Ids  # [F, K] of right entities
    scores: Floats  # [F, K], each pair's own log odds, up to a constant
    chances: Chances  # [F, K], after balancing

    @classmethod
    def balanced(cls, left: Ids, candidates: Ids, scores: Floats) -> Self:
        """Scale the odds until no entity on either side has more than one partner in all.

        This is Sinkhorn's method, but an entity may also stay unmatched.
        """
        level = np.quantile(scores.max(axis=1), _WEAK_QUANTILE)
        odds = np.exp((scores - level).astype(np.float64).clip(-200, 200))
        unmatched = np.exp(_UNMATCHED)
        columns = np.ones(candidates.max() + 1)
        for _ in range(_BALANCING_STEPS):
            rows = 1 / ((odds * columns[candidates]).sum(axis=1, keepdims=True) + unmatched)
            columns = 1 / (np.bincount(candidates.ravel(), (odds * rows).ravel()) + unmatched)
        odds *= columns[candidates]
        return cls(left, candidates, scores, odds / (odds.sum(axis=1, keepdims=True) + unmatched))

    def best(self) -> Ids:
        """The right entity [F] that each left one is matched to."""
        best: Ids = self.candidates[np.arange(len(self.left)), self.chances.argmax(axis=1)]
        return best

    def ranks(self, pairs: Ids, *, balanced: bool = True) -> Ranks:
        """Of the right entity of each of `pairs` [N, 2]; infinite if it is no candidate.

        Ties keep the order that `best` does, which is by chance.
        """
        rows = self.rows_of(pairs[:, 0])
        order = np.argsort(
            -(self.chances if balanced else self.scores)[rows], axis=1, kind="stable"
        )
        is_right = np.take_along_axis(self.candidates[rows], order, axis=1) == pairs[:, 1:]
        is_found = is_right.any(axis=1) & (self.left[rows] == pairs[:, 0])
        return np.where(is_found, is_right.argmax(axis=1) + 1, np.inf)

    def metrics(self, pairs: Ids, *, balanced: bool = True) -> Metrics:
        return Metrics.of(self.ranks(pairs, balanced=balanced))

    def rows_of(self, left: Ids) -> Ids:
        return self.left.searchsorted(left).clip(max=len(self.left) - 1)


def chunks(rows: int, columns: int, on_chunk: OnChunk) -> Iterator[slice]:
    """Slices of rows whose scores against all the columns fit in memory."""
    size = max(1, _MAX_CHUNK_SCORES // columns)
    for start in range(0, rows, size):
        yield slice(start, start + size)
        on_chunk(min(1.0, (start + size) / rows))


def best_columns(scores: torch.Tensor) -> torch.Tensor:
    return scores.topk(min(CANDIDATES, scores.shape[1])).indices


def match_by_cosine(
    vectors: tuple[Floats, Floats], free: tuple[Ids, Ids], on_chunk: OnChunk
) -> Matching:
    """Match the `free` entities of each side by their unit `vectors`."""
    left, right = (torch.from_numpy(v[ids]) for v, ids in zip(vectors, free, strict=True))
    candidates, scores = [], []
    for rows in chunks(len(left), len(right), on_chunk):
        cosines = left[rows] @ right.T
        candidates.append(best_columns(cosines))
        scores.append(cosines.gather(1, candidates[-1]) * _COSINE_SCALE)
    ids = free[1][torch.cat(candidates).numpy()]
    return Matching.balanced(free[0], ids, torch.cat(scores).numpy())
