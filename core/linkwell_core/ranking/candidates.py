"""The entities that a network orders: the best by the model, by text or place, and by rules."""

from typing import NamedTuple, Self

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.graph.links import Links
from linkwell_core.ranking.network import Layout
from linkwell_core.ranking.scorer import Scorer
from linkwell_core.ranking.top_k import NO_ENTITY, TopK
from linkwell_core.rules.support import QueryRules, walk_rules
from linkwell_core.rules.walking import Records
from linkwell_core.side.information import SideInformation
from linkwell_core.side.nearby import nearest
from linkwell_core.system.compiling import inlined


class Candidates(NamedTuple):
    """P of them for each of B queries. Where a query has fewer, the rest is padding."""

    entities: Ids  # [B]: the entity that each query gives
    relations: Ids  # [B]
    vectors: Floats  # [B, D]: the queries, encoded
    from_model: int  # how many of the P are the model's, in its order
    ids: Ids  # [B, P]
    scores: Floats  # [B, P]: the model's; minus infinity for padding
    rule_support: Records | None = None  # [B, P], if rules were walked
    text_vectors: Floats | None = None  # [B, W]: the queries, as the text model encodes them

    @classmethod
    def of_model(cls, top: TopK, count: int) -> Self:
        ids, scores = top.ids[:, :count].copy(), top.scores[:, :count].copy()
        return cls(top.entities, top.relations, top.vectors, count, ids, scores)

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
        others = scorer.score(top.vectors, ids[:, self.from_model :])
        scores = np.concatenate([self.scores, others], axis=1)
        return self._replace(ids=ids, scores=scores, rule_support=support, text_vectors=vectors)

    def _new_among(self, ids: Ids) -> Ids:
        """Each once, and then padding."""
        ids.sort(axis=1)
        is_spare = (ids[:, :, None] == self.ids[:, None]).any(axis=2)
        is_spare[:, 1:] |= ids[:, 1:] == ids[:, :-1]
        is_spare |= self.ids[:, -1:] == NO_ENTITY  # the model has offered all that there are
        return -np.sort(-np.where(is_spare, NO_ENTITY, ids))


@inlined
def gap_of(scores: Floats, place: int) -> np.float32:
    """How far a candidate's score is below the first's. It is 0 for padding."""
    is_below = -np.inf < scores[place] < scores[0]
    return scores[place] - scores[0] if is_below else np.float32(0)
