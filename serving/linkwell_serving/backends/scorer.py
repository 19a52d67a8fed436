"""Finds the table rows with the highest inner product, leaving out excluded ones."""

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.graph.adjacency import merged
from linkwell_core.ranking.top_k import NO_ENTITY, Excluded, Shortlist, rows_of
from linkwell_core.reranking.inputs import POOL_DEPTH
from linkwell_serving.backends.inverted import InvertedFile
from linkwell_serving.exact import exact_search


class Index:
    """Exact, unless it has an inverted file.

    That one always gives the same number of a query's best, so that no answer depends on k. The
    other entities follow by an exact search, and any that it missed score just below its last.
    """

    def __init__(self, table: Floats, device: str, threads: int) -> None:
        self.table, self.exact = table, exact_search(table, device, threads)
        self.inverted: InvertedFile | None = None

    @property
    def least_depth(self) -> int:
        """Of a shortlist for `demote`."""
        return POOL_DEPTH if self.inverted else 1

    def search(self, vectors: Floats, k: int, excluded: Excluded) -> tuple[Ids, Floats]:
        """The ids and scores [B, k] of a shortlist for `vectors` [B, D]."""
        if not self.inverted:
            return self.exact.search(vectors, k, excluded)
        ids, scores = self.inverted.search(vectors, POOL_DEPTH, excluded)
        if len(short := np.flatnonzero(ids[:, -1] == NO_ENTITY)):
            own = rows_of(excluded, short, len(ids))
            ids[short], scores[short] = self.exact.search(vectors[short], POOL_DEPTH, own)
        if k <= POOL_DEPTH:
            return ids[:, :k], scores[:, :k]
        rows, places = np.nonzero(ids != NO_ENTITY)
        taken = merged(excluded, (rows, ids[rows, places]))
        later, lower = self.exact.search(vectors, k - POOL_DEPTH, taken)
        lower = _below(lower, scores[:, -1:], np.arange(k - POOL_DEPTH))
        return np.hstack([ids, later]), np.hstack([scores, lower])

    def demote(self, scores: Floats, shortlist: Shortlist) -> None:
        """Turn the model's `scores` [B, E] into those that `search` gives."""
        if not self.inverted:
            return
        for row, (own, ids, floor) in enumerate(
            zip(scores, shortlist.ids, shortlist.scores[:, POOL_DEPTH - 1], strict=True)
        ):
            barred = shortlist.excluded[1][shortlist.excluded[0] == row]
            missed = np.setdiff1d(np.flatnonzero(own >= floor), np.append(ids[:POOL_DEPTH], barred))
            missed = missed[np.argsort(-own[missed], kind="stable")]
            own[missed] = _below(own[missed], floor, np.arange(len(missed)))


def _below(scores: Floats, floor: Floats, places: Ids) -> Floats:
    """Falling `scores`, with those that reach `floor` put the least steps below it, in order."""
    steps = np.spacing(2 * np.abs(np.nan_to_num(floor, neginf=0)).clip(1e-6))
    lowered: Floats = np.minimum(scores, floor - steps * (1 + places.astype(np.float32)))
    return lowered
