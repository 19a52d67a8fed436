"""Which relation joins two entities.

Scores of different relations have no common scale, so this goes through Bayes' rule. From the
head's side, P(r | h, t) is P(t | h, r) P(r | h) up to a constant: the first from the model's
softmax, the second from the head's known facts. The tail's side is alike, and the two are
averaged in logarithms.
"""

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.ranking.scorer import Scorer

MAX_RELATIONS = 32  # that the model is asked about: those that the counts favour
_MAX_SCORES = 2**22
# How many imagined facts of an entity follow the graph's overall use of relations.
_SMOOTHING = 1.0


def rank_relations(
    scorer: Scorer, knowledge: Knowledge, head: int, tail: int, include_known: bool
) -> list[tuple[int, float, bool]]:
    """Relations, best first, each with the logarithm of its share and whether the fact is known."""
    count = knowledge.relation_count
    facts = np.column_stack(np.broadcast_arrays(head, np.arange(count), tail))
    is_known = knowledge.contains(facts)
    allowed = np.flatnonzero(~knowledge.bars(facts) & (include_known | ~is_known))
    prior = _log_use(knowledge, head, allowed) + _log_use(knowledge, tail, allowed + count)
    best = np.argsort(-prior, kind="stable")[:MAX_RELATIONS]
    if not len(relations := allowed[best]):
        return []
    step = max(1, _MAX_SCORES // knowledge.entity_count)
    fits = [
        _log_chance(scorer, head, part, tail) + _log_chance(scorer, tail, part + count, head)
        for part in np.split(relations, range(step, len(relations), step))
    ]
    logits = (prior[best] + np.concatenate(fits)) / 2
    order = np.lexsort((relations, -logits))
    shares = (logits[order] - np.logaddexp.reduce(logits)).astype(np.float32)
    columns = relations[order], shares, is_known[relations[order]]
    return list(zip(*(column.tolist() for column in columns), strict=True))


def _log_use(knowledge: Knowledge, entity: int, relations: Ids) -> Floats:
    counts = knowledge.answer_counts(np.full(len(relations), entity), relations)
    sizes = knowledge.base.relation_sizes.clip(1)
    logs: Floats = np.log(counts + _SMOOTHING * sizes[relations] / sizes.sum())
    return logs


def _log_chance(scorer: Scorer, entity: int, relations: Ids, answer: int) -> Floats:
    scores = scorer.score_all(scorer.encode(np.full(len(relations), entity), relations))
    scores -= scores.max(axis=1, keepdims=True)
    logs: Floats = scores[:, answer] - np.log(np.exp(scores).sum(axis=1))
    return logs
