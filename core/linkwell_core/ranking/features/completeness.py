"""Whether a query, and the reverse query of its best answer, look as if they lack an answer."""

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.graph.links import Links, reciprocal_of
from linkwell_core.ranking.candidates import Candidates
from linkwell_core.ranking.features.block import COUNT, FeatureBlock
from linkwell_core.system.compiling import compiled

_OF_AN_END = ("highest_habit", "mean_habit", "lowest_habit", "log_growth", "log_count", "has_none")
_SLACK = np.float32(0.003)  # keeps the logarithms finite


class Completeness(FeatureBlock):
    """It counts every known answer, also those that the model has not learnt from."""

    names = tuple(f"{end}_{name}" for name in _OF_AN_END for end in ("asked", "answer"))
    logged = dict.fromkeys(("asked_log_count", "answer_log_count"), COUNT)

    def fill(self, candidates: Candidates, found: Floats) -> None:
        queries = np.empty((2, 2 * len(candidates.ids)), np.int64)
        _both_ends(self.links, candidates.entities, candidates.relations, candidates.ids, queries)
        entities, relations, habits = queries[0], queries[1], self.knowledge.base.habits
        counts = self.knowledge.answer_counts(entities, relations)
        shares, growth = (
            habits.shares(self.links, entities, relations),
            habits.growth(relations, counts),
        )
        _rate(shares, growth, counts, found.reshape(len(_OF_AN_END), -1))


@compiled
def _both_ends(links: Links, entities: Ids, relations: Ids, ids: Ids, queries: Ids) -> None:
    for row in range(len(ids)):
        asked, reverse = queries[:, row], queries[:, len(ids) + row]
        asked[0], asked[1] = entities[row], relations[row]
        reverse[0], reverse[1] = max(ids[row, 0], 0), reciprocal_of(links, relations[row])


@compiled
def _rate(shares: Floats, growth: Floats, counts: Ids, found: Floats) -> None:
    for end in range(len(counts)):
        for one, share in enumerate(shares[:, end]):
            found[one, end] = np.log((share + _SLACK) / (1 + _SLACK - share))
        found[3, end] = np.log(growth[end] + _SLACK)
        found[4, end], found[5, end] = counts[end], counts[end] == 0
