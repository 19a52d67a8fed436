"""Alignment by propagation: entities match when their neighbours do.

Each round gathers evidence from the matches so far, weighs it, and balances the result. Likely
matches then join the seeds, each by its chance.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np

from linkwell_core.arrays import Ids
from linkwell_training.alignment.evidence import Vectors, gather_evidence
from linkwell_training.alignment.graphs import NO_PAIRS, Sides, unpaired
from linkwell_training.alignment.matching import Matching, OnChunk
from linkwell_training.alignment.neighbourhoods import Neighbourhoods, sparse_of
from linkwell_training.alignment.ranker import Ranker

_MIN_CHANCE = 0.03
# Neighbours correct each other in turn, and without a memory they would swing back and forth.
_MEMORY = 0.3


class Propagation:
    """The first pass fits a ranker for each round, and later passes use them."""

    def __init__(self, sides: Sides, seed: int) -> None:
        self._sides, self._seed = sides, seed
        self._graphs = Neighbourhoods(sides[0]), Neighbourhoods(sides[1])
        self.rankers: list[Ranker] = []

    def rounds(
        self, seeds: Ids, cell: Vectors | None, on_chunk: OnChunk, fitting: Ids = NO_PAIRS
    ) -> Iterator[Matching]:
        """The matching after each round, without end. `fitting` pairs are not among `seeds`."""
        shape = len(self._sides[0]), len(self._sides[1])
        free, rng = unpaired(self._sides, seeds), np.random.default_rng(self._seed)
        given = sparse_of(1, seeds[:, 0], seeds[:, 1], shape)
        found = given * 0
        for done in count():
            evidence = gather_evidence(self._graphs, given + found, free, cell, rng, on_chunk)
            if done == len(self.rankers):
                self.rankers.append(Ranker(evidence, fitting))
            scores = self.rankers[done].scores(evidence)
            matching = Matching.balanced(evidence.left, evidence.candidates, scores)
            yield matching
            likely = np.nonzero(matching.chances > _MIN_CHANCE)
            pairs = matching.left[likely[0]], matching.candidates[likely]
            new = sparse_of(matching.chances[likely], *pairs, shape)
            found = _MEMORY * found + (1 - _MEMORY) * new if done else new
