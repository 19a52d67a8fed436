"""The query as a whole: how sure the model is of it, and how much is known of its entity."""

import numpy as np

from linkwell_core.ranking.candidates import Candidates
from linkwell_core.ranking.features.block import Columns, FeatureBlock, log_count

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

    def __call__(self, candidates: Candidates) -> Columns:
        entities, gaps, links = candidates.entities, candidates.gaps[:, :_READ_SCORES], self.links
        answers = links.answer_counts(entities, candidates.relations)
        return (
            candidates.scores[:, 0],
            np.log1p(-gaps[:, 1]),
            np.log1p(-gaps.min(axis=1)),
            np.log(np.exp(gaps).sum(axis=1)),
            log_count(answers),
            answers == 0,
            log_count(links.degrees(entities)),
        )
