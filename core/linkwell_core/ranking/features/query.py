"""The query as a whole: how sure the model is of it, and how much is known of its entity."""

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.graph.links import Links, answers_of, degree_of
from linkwell_core.ranking.candidates import Candidates, gap_of
from linkwell_core.ranking.features.block import COUNT, FeatureBlock
from linkwell_core.system.compiling import compiled

_READ_SCORES = 16


class QueryContext(FeatureBlock):
    names = (
        "best_score",
        "log_lead",
        "log_score_range",
        "log_close_rivals",
        "log_known_answers",
        "has_no_known_answer",
        "log_own_degree",
    )
    logged = dict.fromkeys((name for name in names if name.startswith("log_")), COUNT)

    def fill(self, candidates: Candidates, found: Floats) -> None:
        _sum_up(self.links, candidates.entities, candidates.relations, candidates.scores, found)


@compiled
def _sum_up(links: Links, entities: Ids, relations: Ids, scores: Floats, found: Floats) -> None:
    for row in range(len(entities)):
        own, lowest, rivals = found[:, row, 0], np.float32(0), np.float32(0)
        for place in range(1, min(_READ_SCORES, scores.shape[1])):
            gap = gap_of(scores[row], place)
            lowest, rivals = min(lowest, gap), rivals + np.exp(gap)
        own[0] = scores[row, 0] if scores[row, 0] > -np.inf else 0
        own[1], own[2], own[3] = -gap_of(scores[row], 1), -lowest, rivals
        answers = len(answers_of(links, entities[row], relations[row]))
        own[4], own[5], own[6] = answers, answers == 0, degree_of(links, entities[row])
