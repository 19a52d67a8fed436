"""The scorer for a graph that shares no entity with the learnt one, and so has no vectors."""

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask, Pairs
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.ranking.scorer import TableScorer
from linkwell_core.ranking.top_k import NO_ENTITY

_OUTSIDE = -30.0  # the score of an entity of the learnt graph
_DEGREE_WEIGHT = 0.05  # it mostly breaks ties


class FrequencyScorer(TableScorer):
    """By how often an entity answers the relation. A query's vector is only that relation."""

    def __init__(self, knowledge: Knowledge) -> None:
        super().__init__(np.zeros((knowledge.entity_count, 1), np.float32), 1)
        self._knowledge, self._members = knowledge, np.flatnonzero(knowledge.is_stranger)
        self._floors = np.full(knowledge.entity_count, _OUTSIDE, np.float32)
        self._floors[self._members] = _DEGREE_WEIGHT * np.log1p(
            knowledge.links.degrees(self._members)
        )
        self._answers: dict[int, tuple[Ids, Floats]] = {}  # by relation, with their scores

    def encode_rows(self, rows: Floats, relations: Ids) -> Floats:
        return relations[:, None].astype(np.float32)

    def score(self, vectors: Floats, ids: Ids) -> Floats:
        reciprocals = self._knowledge.reciprocals(vectors[:, 0].astype(np.int64))
        counts = self._knowledge.links.answer_counts(ids.ravel(), reciprocals.repeat(ids.shape[1]))
        counts = counts.reshape(ids.shape) * self._knowledge.is_stranger[ids]
        return np.where(
            ids == NO_ENTITY, -np.inf, self._floors[ids] + np.log1p(counts, dtype=np.float32)
        )

    def score_table(self, vectors: Floats) -> Floats:
        scores = np.tile(self._floors, (len(vectors), 1))
        for row, relation in enumerate(vectors[:, 0].astype(np.int64).tolist()):
            if relation not in self._answers:
                [own] = self.score(vectors[row, None], self._members[None])
                is_answer = own > self._floors[self._members]
                self._answers[relation] = self._members[is_answer], own[is_answer]
            answers, own = self._answers[relation]
            scores[row, answers] = own
        return scores

    def search(
        self,
        vectors: Floats,
        k: int,
        excluded: Pairs,
        passing: Mask | None = None,
        scores: Floats | None = None,
    ) -> tuple[Ids, Floats]:
        ids, best = super().search(vectors, k, excluded, passing, scores)
        is_member = best > _OUTSIDE
        return np.where(is_member, ids, NO_ENTITY), np.where(is_member, best, -np.inf)
