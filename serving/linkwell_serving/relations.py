"""Which relation joins two entities.

Scores of different relations have no common scale, so this goes through Bayes' rule. From the
head's side, P(r | h, t) is P(t | h, r) P(r | h) up to a constant: the first from the model's
softmax, the second from the head's known facts. The tail's side is alike, and the two are
averaged in logarithms.

A softmax over every entity would cost a scan for each relation. Most of its sum comes from the
query's known answers, which are counted, and a sample stands for all the others.
"""

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.ranking.scorer import Scorer
from linkwell_core.ranking.top_k import NO_ENTITY

MAX_RELATIONS = 32  # that the model is asked about: those that the counts favour
_MAX_KNOWN = 32  # of a query's answers, that are scored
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
    links = facts[relations]
    fits = _log_chances(scorer, knowledge, np.concatenate([links, knowledge.reversed(links)]))
    logits = (prior[best] + fits.reshape(2, -1).sum(axis=0)) / 2
    order = np.lexsort((relations, -logits))
    shares = (logits[order] - np.logaddexp.reduce(logits)).astype(np.float32)
    columns = relations[order], shares, is_known[relations[order]]
    return list(zip(*(column.tolist() for column in columns), strict=True))


def _log_use(knowledge: Knowledge, entity: int, relations: Ids) -> Floats:
    counts = knowledge.answer_counts(np.full(len(relations), entity), relations)
    sizes = knowledge.base.relation_sizes.clip(1)
    logs: Floats = np.log(counts + _SMOOTHING * sizes[relations] / sizes.sum())
    return logs


def _log_chances(scorer: Scorer, knowledge: Knowledge, links: Ids) -> Floats:
    """Of the answers in `links` [N, 3], each under the softmax of its query."""
    entities, relations, answers = links.T.copy()
    vectors, (rows, known) = (
        scorer.encode(entities, relations),
        knowledge.answers(entities, relations),
    )
    counts, turns = np.bincount(rows, minlength=len(links)), np.arange(_MAX_KNOWN)
    strides = (counts / _MAX_KNOWN).clip(1)[:, None]
    places = (counts.cumsum() - counts)[:, None] + (turns * strides).astype(np.int64)
    known = np.where(
        turns < counts[:, None], np.append(known, 0).take(places, mode="clip"), NO_ENTITY
    )
    own = scorer.score(vectors, answers[:, None])
    rivals, stands_for = knowledge.base.usual_answers
    others = vectors @ scorer.rows(rivals).T + np.log(stands_for)
    terms = np.hstack(
        [own, scorer.score(vectors, known) + np.log(strides, dtype=np.float32), others]
    )
    best = terms.max(axis=1, keepdims=True)
    logs: Floats = (own - best)[:, 0] - np.log(np.exp(terms - best).sum(axis=1))
    return logs
