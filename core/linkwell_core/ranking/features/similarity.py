"""How like a candidate's vector is to that of the query's entity, and to its known answers."""

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.graph.links import Links, answers_of
from linkwell_core.ranking.candidates import Candidates
from linkwell_core.ranking.features.block import FeatureBlock
from linkwell_core.ranking.top_k import NO_ENTITY
from linkwell_core.system.compiling import compiled

_COMPARED = 8  # known answers, evenly spaced, and repeated if there are fewer


class Similarity(FeatureBlock):
    """Where a query has no known answer, the three that compare with those are 0."""

    names = ("cosine", "mean_cosine_to_known", "best_cosine_to_known", "score_over_known", "norm")

    def fill(self, candidates: Candidates, found: Floats) -> None:
        ids = candidates.ids
        others = np.empty((len(ids), 1 + _COMPARED), np.int64)
        _space_answers(self.links, candidates.entities, candidates.relations, others)
        cosines = self.scorer.cosines(ids, others)
        known = self.scorer.score(candidates.vectors, others[:, 1:])
        _compare(cosines, known, candidates.scores, found)
        found[4] = self.scorer.norms(ids)


@compiled
def _space_answers(links: Links, entities: Ids, relations: Ids, others: Ids) -> None:
    """Each query's entity, and then its known answers."""
    for row in range(len(entities)):
        answers, own = answers_of(links, entities[row], relations[row]), others[row]
        own[0] = entities[row]
        for one in range(_COMPARED):
            own[1 + one] = answers[one * len(answers) // _COMPARED] if len(answers) else NO_ENTITY


@compiled
def _compare(cosines: Floats, known: Floats, scores: Floats, found: Floats) -> None:
    for row in range(len(scores)):
        usual = np.float32(0)
        for score in known[row]:
            usual += score / np.float32(_COMPARED)
        for place in range(scores.shape[1]):
            own, total, best = found[:, row, place], np.float32(0), cosines[1, row, place]
            for cosine in cosines[1:, row, place]:
                total, best = total + cosine, max(best, cosine)
            own[0], own[1], own[2] = cosines[0, row, place], total / _COMPARED, best
            if min(usual, scores[row, place]) > -np.inf:
                own[3] = scores[row, place] - usual
