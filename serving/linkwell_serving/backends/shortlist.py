"""What the approximate searches share: the promises that they keep in spite of a miss."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from linkwell_core.arrays import Floats, Ids, Pairs
from linkwell_core.graph.adjacency import merged
from linkwell_core.ranking.top_k import NO_ENTITY, rows_of

WholeSearch = Callable[[Floats, int, Pairs], tuple[Ids, Floats]]


class Shortlist(ABC):
    """It always finds the same number of a query's best, so that no answer depends on k. The other
    entities follow by a search of the `whole` table, and any that it missed score just below
    its last.
    """

    def __init__(self, depth: int, whole: WholeSearch) -> None:
        self.depth, self._whole = depth, whole

    @abstractmethod
    def _find(self, vectors: Floats, excluded: Pairs) -> tuple[Ids, Floats]:
        """The top [B, depth]. A query that gets fewer is left to the search of the whole table."""

    def search(self, vectors: Floats, k: int, excluded: Pairs) -> tuple[Ids, Floats]:
        (ids, scores), depth = self._find(vectors, excluded), self.depth
        if NO_ENTITY in ids[:, -1].tolist():
            short = np.flatnonzero(ids[:, -1] == NO_ENTITY)
            own = rows_of(excluded, short, len(ids))
            ids[short], scores[short] = self._whole(vectors[short], depth, own)
        if k <= depth:
            return ids[:, :k], scores[:, :k]
        rows, places = np.nonzero(ids != NO_ENTITY)
        later, lower = self._whole(vectors, k - depth, merged(excluded, (rows, ids[rows, places])))
        lower = _below(lower, scores[:, -1:], np.arange(k - depth))
        return np.hstack([ids, later]), np.hstack([scores, lower])

    def search_among(
        self, scores: Floats, vectors: Floats, k: int, excluded: Pairs
    ) -> tuple[Ids, Floats]:
        """`search`, which also lowers the `scores` [B, E] of the entities that it missed."""
        ids, best = self.search(vectors, max(k, self.depth), excluded)
        for row, (own, floor) in enumerate(zip(scores, best[:, self.depth - 1], strict=True)):
            listed = np.append(ids[row, : self.depth], excluded[1][excluded[0] == row])
            missed = np.setdiff1d(np.flatnonzero(own >= floor), listed)
            missed = missed[np.argsort(-own[missed], kind="stable")]
            own[missed] = _below(own[missed], floor, np.arange(len(missed)))
        return ids[:, :k], best[:, :k]


def _below(scores: Floats, floor: Floats, places: Ids) -> Floats:
    """Falling `scores`, with those that reach `floor` put the least steps below it, in order."""
    steps = np.spacing(2 * np.abs(np.nan_to_num(floor, neginf=0)).clip(1e-6))
    lowered: Floats = np.minimum(scores, floor - steps * (1 + places.astype(np.float32)))
    return lowered
