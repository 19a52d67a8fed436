"""How like a candidate's vector is to that of the query's entity, and to its known answers."""

import numpy as np

from linkwell_core.arrays import Ids
from linkwell_core.graph.links import Links, answers_of
from linkwell_core.ranking.candidates import Candidates
from linkwell_core.ranking.features.block import Columns, FeatureBlock
from linkwell_core.ranking.top_k import NO_ENTITY
from linkwell_core.system.compiling import compiled

_COMPARED = 8  # known answers, evenly spaced, and repeated if there are fewer


class Similarity(FeatureBlock):
    """Where a query has no known answer, the three that compare with those are 0."""

    names = ("cosine", "mean_cosine_to_known", "best_cosine_to_known", "score_over_known", "norm")

    def __call__(self, candidates: Candidates) -> Columns:
        known = np.full((len(candidates.entities), _COMPARED), NO_ENTITY)
        _space_answers(self.links, candidates.entities, candidates.relations, known)
        has_known, scores = (
            known[:, :1] != NO_ENTITY,
            self.scorer.score(candidates.vectors, known.clip(0)),
        )
        usual = scores.sum(axis=1, keepdims=True) / _COMPARED
        cosines = self.scorer.cosines(
            candidates.ids, np.hstack([candidates.entities[:, None], known])
        )
        return (
            cosines[0],
            cosines[1:].sum(axis=0) / _COMPARED,
            cosines[1:].max(axis=0),
            (candidates.scores - usual) * has_known,
            self.scorer.norms(candidates.ids),
        )


@compiled
def _space_answers(links: Links, entities: Ids, relations: Ids, known: Ids) -> None:
    for row in range(len(entities)):
        answers = answers_of(links, entities[row], relations[row])
        for place in range(_COMPARED if len(answers) else 0):
            known[row, place] = answers[place * len(answers) // _COMPARED]
