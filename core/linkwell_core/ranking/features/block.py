"""What every block of features is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from linkwell_core.arrays import Floats
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.ranking.candidates import Candidates
from linkwell_core.ranking.scorer import Scorer

Columns = Sequence[NDArray[Any]]


class FeatureBlock(ABC):
    """Features that are computed together, by the same code in fitting and in serving."""

    names: ClassVar[tuple[str, ...]]

    def __init__(self, scorer: Scorer, knowledge: Knowledge) -> None:
        self.scorer, self.knowledge = scorer, knowledge
        self.links = knowledge.links

    @abstractmethod
    def __call__(self, candidates: Candidates) -> Columns:
        """An array for each of `names`: [B, P] of the candidates, or [B] of the queries.

        Padding may get any finite value. Threads may call this at the same time.
        """


def stretched(values: Floats) -> Floats:
    """Spreads the small values of a share, which are most of them."""
    return np.log(1 + 1000 * values)


def log_count(counts: NDArray[Any]) -> Floats:
    logs: Floats = np.log(np.add(1, counts, dtype=np.float32))
    return logs
