"""What every block of features is."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, ClassVar

from numpy.typing import NDArray

from linkwell_core.arrays import Floats
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.ranking.candidates import Candidates
from linkwell_core.ranking.scorer import Scorer
from linkwell_core.side.information import SideInformation

# Scales for `logged`. The second spreads the small values of a share, which are most of them.
COUNT, SHARE = 1, 1000


class FeatureBlock(ABC):
    """Features that are computed together, by the same code in fitting and in serving."""

    names: ClassVar[tuple[str, ...]] = ()
    prefix: ClassVar[str | None] = None  # of its names, where those depend on the graph
    # A network reads these as log(1 + scale · value). One call takes the logarithms of all blocks.
    logged: ClassVar[Mapping[str, int]] = {}

    def __init__(self, scorer: Scorer, knowledge: Knowledge, side: SideInformation) -> None:
        self.scorer, self.knowledge, self.side = scorer, knowledge, side
        self.links = knowledge.links

    @classmethod
    def gives(cls, name: str) -> bool:
        return name.startswith(cls.prefix) if cls.prefix else name in cls.names

    @cached_property
    def own_names(self) -> tuple[str, ...]:
        return self.names

    @abstractmethod
    def fill(self, candidates: Candidates, found: Floats) -> None:
        """`found` has zeros for each of `own_names`: [B, P] for candidates, or [B, 1] for queries.

        Padding may get any finite value. Threads may call this at the same time.
        """


def put(found: Floats, columns: Iterable[NDArray[Any]]) -> None:
    for own, values in zip(found, columns, strict=True):
        own[:] = values
