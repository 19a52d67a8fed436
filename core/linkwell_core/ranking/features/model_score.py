"""Where the model itself puts a candidate."""

import numpy as np

from linkwell_core.ranking.candidates import Candidates
from linkwell_core.ranking.features.block import Columns, FeatureBlock, log_count

SCORE_GAP = "score_gap"  # a network starts as the softmax of this


class ModelScore(FeatureBlock):
    names = ("is_from_rules", "log_rank", "score_share", "score", SCORE_GAP)

    def __call__(self, candidates: Candidates) -> Columns:
        places = np.minimum(np.arange(candidates.ids.shape[1]), candidates.from_model)
        weights = np.exp(candidates.gaps) * candidates.is_present
        return (
            places == candidates.from_model,
            log_count(places),
            weights / np.maximum(weights.sum(axis=1, keepdims=True), 1),
            candidates.scores,
            candidates.gaps,
        )
