"""The answer to beat: whatever has answered the relation most often, whoever asks."""

import numpy as np

from linkwell_core.arrays import Ids, Pairs, Ranks
from linkwell_core.graph.adjacency import Graph


class MostFrequent:
    def __init__(self, learnt: Graph, entity_count: int) -> None:
        self._learnt, self._entity_count = learnt, entity_count
        # An entity answers a relation as often as it has answers to the reciprocal.
        _, reciprocals, counts = learnt.queries()
        self._span = counts.max(initial=0) + 1
        self._sorted = np.sort(reciprocals * self._span + counts)

    def ranks(self, relations: Ids, answers: Ids, excluded: Pairs) -> Ranks:
        """Ranks [B] of `answers` among the entities that are not `excluded`. Ties count half."""
        reciprocals = self._learnt.reciprocals(relations)
        own, first = (
            self._learnt.links.answer_counts(answers, reciprocals),
            reciprocals * self._span,
        )
        find = self._sorted.searchsorted
        end, above, level = find(first + self._span), find(first + own + 1), find(first + own)
        tied = np.where(own > 0, above - level, self._entity_count - (end - level))
        rows, others = excluded
        signs = np.sign(self._learnt.links.answer_counts(others, reciprocals[rows]) - own[rows])
        passed_over = np.bincount(rows, (1 + signs) / 2, len(answers))
        ranks: Ranks = 1 + (end - above) + (tied - 1) / 2 - passed_over
        return ranks
