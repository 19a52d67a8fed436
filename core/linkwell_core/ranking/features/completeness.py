"""Whether a query, and the reverse query of its best answer, look as if they lack an answer."""

import numpy as np

from linkwell_core.ranking.candidates import Candidates
from linkwell_core.ranking.features.block import Columns, FeatureBlock, log_count

_OF_AN_END = ("highest_habit", "mean_habit", "lowest_habit", "log_growth", "log_count", "has_none")
_SLACK = np.float32(0.003)  # keeps the logarithms finite


class Completeness(FeatureBlock):
    """It counts every known answer, also those that the model has not learnt from."""

    names = tuple(f"{end}_{name}" for name in _OF_AN_END for end in ("asked", "answer"))

    def __call__(self, candidates: Candidates) -> Columns:
        entities = np.append(candidates.entities, candidates.ids[:, 0].clip(0))
        relations = np.append(
            candidates.relations, self.knowledge.reciprocals(candidates.relations)
        )
        habits = self.knowledge.base.habits
        counts = self.knowledge.answer_counts(entities, relations)
        shares = habits.shares(self.links, entities, relations)
        columns = np.vstack(
            [
                np.log((shares + _SLACK) / (1 + _SLACK - shares)),
                np.log(habits.growth(relations, counts) + _SLACK),
                log_count(counts),
                counts == 0,
            ]
        )
        return [*columns.reshape(len(self.names), -1)]
