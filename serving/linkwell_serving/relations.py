"""Which relation joins two entities.

Scores of different relations have no common scale, so this goes through Bayes' rule. From the
head's side, P(r | h, t) is P(t | h, r) P(r | h) up to a constant: the first from the model's
softmax, the second from the head's known facts. The tail's side is alike, and the two are
averaged in logarithms.
"""

from functools import cached_property

import numpy as np

from linkwell_core.arrays import Floats, Ids, Ranks
from linkwell_core.evaluation.evaluator import Scorer
from linkwell_core.graph.adjacency import Graph

MAX_RELATIONS = 32  # that the model is asked about: those that the counts favour
_MAX_SCORES = 2**22
# How many imagined facts of an entity follow the graph's overall use of relations.
_SMOOTHING = 1.0


class RelationRanker:
    def __init__(self, known: Graph, entity_count: int) -> None:
        self._known, self._entity_count = known, entity_count

    def rank(self, score: Scorer, head: int, tail: int, allowed: Ids) -> tuple[Ids, Floats]:
        """Some of the `allowed` relations, best first, and the logarithm of each one's share."""
        count = self._known.relation_count
        prior = self._log_use(head, allowed) + self._log_use(tail, allowed + count)
        best = np.argsort(-prior, kind="stable")[:MAX_RELATIONS]
        relations = allowed[best]
        if not len(relations):
            return relations, np.empty(0, np.float32)
        fit = self._log_chance(score, head, relations, tail) + self._log_chance(
            score, tail, relations + count, head
        )
        logits = (prior[best] + fit) / 2
        order = np.lexsort((relations, -logits))
        return relations[order], (logits[order] - np.logaddexp.reduce(logits)).astype(np.float32)

    @cached_property
    def _shares(self) -> Ranks:
        sizes = self._known.relation_sizes()
        shares: Ranks = sizes / sizes.sum()
        return shares

    def _log_use(self, entity: int, relations: Ids) -> Floats:
        counts = self._known.answer_counts(np.full(len(relations), entity), relations)
        logs: Floats = np.log(counts + _SMOOTHING * self._shares[relations])
        return logs

    def _log_chance(self, score: Scorer, entity: int, relations: Ids, answer: int) -> Floats:
        step, logs = max(1, _MAX_SCORES // self._entity_count), []
        for part in np.split(relations, range(step, len(relations), step)):
            scores = score(np.full(len(part), entity), part)
            scores -= scores.max(axis=1, keepdims=True)
            logs.append(scores[:, answer] - np.log(np.exp(scores).sum(axis=1)))
        return np.concatenate(logs)
