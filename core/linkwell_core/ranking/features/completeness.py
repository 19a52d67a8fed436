"""Whether a query, and the reverse query of its best answer, look as if they lack an answer."""

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.graph.habits import Counted, growth_of, shares_of
from linkwell_core.graph.links import Links, answers_of, reciprocal_of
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
        graphs, habits = (self.links, self.knowledge.unwalked), self.knowledge.base.habits.counted
        _rate(*graphs, habits, candidates.entities, candidates.relations, candidates.ids, found)


@compiled
def _rate(
    links: Links,
    unwalked: Links,
    habits: Counted,
    entities: Ids,
    relations: Ids,
    ids: Ids,
    found: Floats,
) -> None:
    for row in range(len(ids)):
        entity, relation = entities[row], relations[row]
        for end in range(2):
            own = found[end::2, row, 0]
            for one, share in enumerate(shares_of(links, habits, entity, relation)):
                own[one] = np.log((share + _SLACK) / (1 + _SLACK - share))
            count = len(answers_of(links, entity, relation))
            count += len(answers_of(unwalked, entity, relation))
            own[3] = np.log(growth_of(habits, relation, count) + _SLACK)
            own[4], own[5] = count, count == 0
            entity, relation = max(ids[row, 0], 0), reciprocal_of(links, relation)
