"""The entities that a network orders: the best by the model, by text or place, and by rules."""

from typing import NamedTuple, Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask
from linkwell_core.graph.links import Links
from linkwell_core.ranking.network import Layout
from linkwell_core.ranking.scorer import Scorer
from linkwell_core.ranking.top_k import NO_ENTITY, TopK
from linkwell_core.rules.support import QueryRules, walk_rules
from linkwell_core.rules.walking import Records
from linkwell_core.side.information import SideInformation
from linkwell_core.side.nearby import nearest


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
    text_vectors: Floats | None = None  # [B, W]: the queries, as the text model encodes them

    @classmethod
    def of_model(cls, top: TopK, count: int) -> Self:
        return cls._of(top, count, top.ids[:, :count].copy(), top.scores[:, :count], None)

    def with_others(
        self,
        top: TopK,
        layout: Layout,
        scorer: Scorer,
        links: Links,
        rules: QueryRules,
        side: SideInformation,
    ) -> Self:
        """The rules fill all the places that are left."""
        ids, vectors, parts = np.full((len(self.ids), layout.candidates), NO_ENTITY), None, []
        ids[:, : self.from_model] = self.ids
        if layout.from_text and side.text:
            vectors = side.text.encode(top.entities, top.relations)
            parts.append(side.text.best(vectors, layout.from_text, top.excluded))
        if layout.from_nearby and side.attributes:
            parts.append(nearest(side.attributes, top.entities, layout.from_nearby, top.excluded))
        if parts:
            ids[:, self.from_model : -layout.from_rules] = self._new_among(np.hstack(parts))
        support = walk_rules(links, rules, (top.entities, top.relations), top.excluded, ids)
        scores = np.hstack([self.scores, scorer.score(top.vectors, ids[:, self.from_model :])])
        return self._of(top, self.from_model, ids, scores, support)._replace(text_vectors=vectors)

    def _new_among(self, ids: Ids) -> Ids:
        """Each once, and then padding."""
        ids.sort(axis=1)
        is_spare = (ids[:, :, None] == self.ids[:, None]).any(axis=2)
        is_spare[:, 1:] |= ids[:, 1:] == ids[:, :-1]
        is_spare |= self.ids[:, -1:] == NO_ENTITY  # the model has offered all that there are
        return -np.sort(-np.where(is_spare, NO_ENTITY, ids))

    @classmethod
    def _of(
        cls, top: TopK, from_model: int, ids: Ids, scores: Floats, support: Records | None
    ) -> Self:
        is_present = ids != NO_ENTITY
        scores = np.where(is_present, scores, 0)
        gaps = np.minimum(scores - scores[:, :1], 0) * is_present
        queries = top.entities, top.relations, top.vectors
        return cls(*queries, from_model, ids, is_present, scores, gaps, support)
