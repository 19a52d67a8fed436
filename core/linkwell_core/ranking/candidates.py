"""The entities that a network gets to order: the model's best, and then the rules' best others."""

from typing import NamedTuple, Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask
from linkwell_core.graph.links import Links
from linkwell_core.ranking.scorer import Scorer
from linkwell_core.ranking.top_k import NO_ENTITY, TopK
from linkwell_core.rules.support import QueryRules, walk_rules
from linkwell_core.rules.walking import Records


class Candidates(NamedTuple):
    """P of them for each of B queries. Where a query has fewer, the rest is padding."""

    entities: Ids  # [B]: the entity that each query gives
    relations: Ids  # [B]
    vectors: Floats  # [B, D]: the queries, encoded
    from_model: int  # how many of the P are the model's, in its order
    ids: Ids  # [B, P]
    is_present: Mask  # [B, P]: false for padding
    scores: Floats  # [B, P]: the model's; 0 for padding
    gaps: Floats  # [B, P]: each score less the best; 0 for padding
    rule_support: Records | None  # [B, P], if rules were walked

    @classmethod
    def of_model(cls, top: TopK, count: int) -> Self:
        return cls._of(top, count, top.ids[:, :count].copy(), top.scores[:, :count], None)

    def with_rules(
        self, top: TopK, count: int, scorer: Scorer, links: Links, rules: QueryRules
    ) -> Self:
        ids = np.hstack([self.ids, np.full((len(self.ids), count), NO_ENTITY)])
        support = walk_rules(links, rules, (top.entities, top.relations), top.excluded, ids)
        scores = np.hstack([self.scores, scorer.score(top.vectors, ids[:, self.from_model :])])
        return self._of(top, self.from_model, ids, scores, support)

    @classmethod
    def _of(
        cls, top: TopK, from_model: int, ids: Ids, scores: Floats, support: Records | None
    ) -> Self:
        is_present = ids != NO_ENTITY
        scores = np.where(is_present, scores, 0)
        gaps = np.minimum(scores - scores[:, :1], 0) * is_present
        queries = top.entities, top.relations, top.vectors
        return cls(*queries, from_model, ids, is_present, scores, gaps, support)
