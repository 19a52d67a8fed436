"""Draws a few items to stand for many."""

import numpy as np

from linkwell_core.arrays import Floats, Ids


def drawn(weights: Floats, count: int, rng: np.random.Generator) -> tuple[Ids, Floats]:
    """Places by their weight, in a random order, and how many each stands for."""
    marks = (np.arange(count) + rng.random()) * weights.sum() / count
    places = rng.permutation(weights.cumsum().searchsorted(marks).clip(max=len(weights) - 1))
    return places, (weights.sum() / (count * weights[places])).astype(np.float32)
