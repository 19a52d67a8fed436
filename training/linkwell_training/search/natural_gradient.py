"""Adaptive stochastic natural gradient (Akimoto et al., 2019) over categorical variables."""

import math
from collections.abc import Sequence

import numpy as np

# For each variable, the probability of each of its choices.
Probabilities = tuple[tuple[float, ...], ...]
Choices = Sequence[int]

_SIGNAL_THRESHOLD = 1.5
_MAX_DAMPING = 10


def uniform(sizes: Sequence[int]) -> Probabilities:
    return tuple((1 / size,) * size for size in sizes)


class Distribution:
    """Independent variables, moved toward the better of two samples.

    Steps have a fixed length in the Fisher metric, which shrinks while they point all ways.
    """

    def __init__(self, start: Probabilities) -> None:
        self._theta = [np.array(row) for row in start]
        free = sum(len(row) - 1 for row in start)
        self._decay = 1 / math.sqrt(free)
        self._drift = np.zeros(free)  # a running mean of the steps' directions
        self._noise = 0.0  # the squared length that the drift would have by chance
        self._damping = 1.0

    @property
    def probabilities(self) -> Probabilities:
        return tuple(tuple(row.tolist()) for row in self._theta)

    def sample(self, rng: np.random.Generator) -> Choices:
        points = rng.random(len(self._theta))
        return [
            int((row.cumsum()[:-1] <= p).sum()) for row, p in zip(self._theta, points, strict=True)
        ]

    def most_likely(self, rng: np.random.Generator) -> Choices:
        """A tie is broken at random, so that no choice is favoured for its place in the list."""
        return [int(rng.choice(np.flatnonzero(row == row.max()))) for row in self._theta]

    def update(self, samples: Sequence[Choices], scores: Sequence[float]) -> None:
        """Learn from two samples; the higher score is the better."""
        (first, second), lead = samples, scores[0] - scores[1]
        if not abs(lead) > 0 or list(first) == list(second):  # a tie, or NaN
            return
        better, worse = (first, second) if lead > 0 else (second, first)
        # The utilities are +1 and -1, so theta cancels from the mean of u (onehot - theta).
        gradients = [np.zeros_like(row) for row in self._theta]
        for gradient, up, down in zip(gradients, better, worse, strict=True):
            gradient[up] += 0.5
            gradient[down] -= 0.5
        whitened = np.concatenate(list(map(_whiten, gradients, self._theta)))
        length = np.linalg.norm(whitened)
        for row, gradient in zip(self._theta, gradients, strict=True):
            row += gradient / (length * self._damping)
            _keep_above(row, 1 / (len(self._theta) * (len(row) - 1)))
        self._adapt(whitened / length)

    def _adapt(self, direction: np.ndarray) -> None:
        decay = self._decay
        self._drift = (1 - decay) * self._drift + math.sqrt(decay * (2 - decay)) * direction
        self._noise = (1 - decay) ** 2 * self._noise + decay * (2 - decay)
        excess = self._noise - self._drift @ self._drift / _SIGNAL_THRESHOLD
        # Steps longer than the first would throw away a settled choice on one bad comparison.
        self._damping = min(_MAX_DAMPING, max(1.0, self._damping * math.exp(decay * excess)))


def _whiten(gradient: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """The gradient, but for its last entry, times a square root of the Fisher matrix."""
    roots, free = np.sqrt(theta[:-1]), gradient[:-1]
    whitened: np.ndarray = free / roots + roots * free.sum() / (theta[-1] + math.sqrt(theta[-1]))
    return whitened


def _keep_above(row: np.ndarray, floor: float) -> None:
    """Raise `row` to `floor`, and take the difference from what lies above it."""
    spare = np.maximum(row - floor, 0)
    row[:] = floor + spare * (1 - floor * len(row)) / spare.sum()
