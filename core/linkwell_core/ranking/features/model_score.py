"""Where the model itself puts a candidate."""

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.ranking.candidates import Candidates, gap_of
from linkwell_core.ranking.features.block import COUNT, FeatureBlock
from linkwell_core.ranking.top_k import NO_ENTITY
from linkwell_core.system.compiling import compiled

SCORE_GAP = "score_gap"  # a network starts as the softmax of this


class ModelScore(FeatureBlock):
    names = ("is_from_rules", "log_rank", "score_share", "score", SCORE_GAP)
    logged = dict.fromkeys(["log_rank"], COUNT)

    def fill(self, candidates: Candidates, found: Floats) -> None:
        _place(candidates.ids, candidates.scores, candidates.from_model, found)


@compiled
def _place(ids: Ids, scores: Floats, from_model: int, found: Floats) -> None:
    for row in range(len(ids)):
        total = np.float32(0)
        for place in range(ids.shape[1]):
            found[0, row, place], found[1, row, place] = place >= from_model, min(place, from_model)
            if ids[row, place] != NO_ENTITY:
                found[3, row, place] = scores[row, place]
                found[4, row, place] = gap = gap_of(scores[row], place)
                found[2, row, place] = weight = np.exp(gap)
                total += weight
        for place in range(ids.shape[1]):
            found[2, row, place] /= max(total, np.float32(1))
