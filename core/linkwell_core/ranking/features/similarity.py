"""How like a candidate's vector is to that of the query's entity, and to its known answers."""

import numpy as np

from linkwell_core.ranking.candidates import Candidates
from linkwell_core.ranking.features.block import Columns, FeatureBlock
from linkwell_core.ranking.top_k import NO_ENTITY

_COMPARED = 8  # known answers, evenly spaced, and repeated if there are fewer


class Similarity(FeatureBlock):
    """Where a query has no known answer, the three that compare with those are 0."""

    names = ("cosine", "mean_cosine_to_known", "best_cosine_to_known", "score_over_known", "norm")

    def __call__(self, candidates: Candidates) -> Columns:
        starts, counts = self.graph.spans(candidates.entities, candidates.relations)
        spaced = starts[:, None] + np.arange(_COMPARED) * counts[:, None] // _COMPARED
        known, has_known = self.graph.all_answers[spaced].astype(np.int64), counts[:, None] > 0
        usual = self.scorer.score(candidates.vectors, known).sum(axis=1, keepdims=True) / _COMPARED
        others = np.hstack([candidates.entities[:, None], np.where(has_known, known, NO_ENTITY)])
        cosines = self.scorer.cosines(candidates.ids, others)
        return (
            cosines[0],
            cosines[1:].sum(axis=0) / _COMPARED,
            cosines[1:].max(axis=0),
            (candidates.scores - usual) * has_known,
            self.scorer.norms(candidates.ids),
        )
