"""Where a given tail stands among all the answers to its head and relation."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from linkwell_core.arrays import Floats, Ids, Ranks
from linkwell_core.ranking.ordering import Ordering
from linkwell_core.ranking.ranker import Ranker
from linkwell_core.ranking.rankings import TripleScore

_MAX_COUNTED = 100  # past this many ranks in one query, sorting is faster


def score_facts(ranker: Ranker, facts: Ids) -> list[TripleScore]:
    """Each of `facts` [N, 3], as a prediction that includes the known facts has its tail."""
    asking: dict[tuple[int, int], list[int]] = defaultdict(list)
    for at, (head, relation, _) in enumerate(facts.tolist()):
        asking[head, relation].append(at)
    heads, relations = np.array(list(asking), np.int64).reshape(-1, 2).T.copy()
    groups, knowledge = list(asking.values()), ranker.knowledge
    scored: dict[int, TripleScore] = {}
    for batch in knowledge.batches(heads, relations, knowledge.entity_count):
        queries = heads[batch], relations[batch]
        top, scores = ranker.scan(*queries, knowledge.excluded(*queries))
        ordering = ranker.order(top)
        for row, places in enumerate(groups[batch]):
            triples = _score(ranker, ordering, row, scores[row], facts[places, 2])
            scored.update(zip(places, triples, strict=True))
    return [scored[at] for at in range(len(facts))]


def _score(
    ranker: Ranker, ordering: Ordering, row: int, scores: Floats, tails: Ids
) -> Iterator[TripleScore]:
    """Of `tails`, from the model's `scores` [E] for the query in `row`."""
    query = ordering.top.entities[row, None], ordering.top.relations[row, None]
    known, barred = ranker.knowledge.answers(*query)[1], ranker.knowledge.barred(*query)[1]
    served = ordering.all_scores(row, scores)
    served[known] = ordering.known_scores(scores[known])
    values = served[tails].astype(np.float32).tolist()
    served[barred] = -np.inf
    ranks = (_places(served, tails) + 1).tolist()
    served[known] = -np.inf
    chances = ordering.probabilities_at(row, _places(served, tails)).tolist()
    marks = np.isin(tails, known).tolist(), np.isin(tails, barred).tolist()
    for score, chance, rank, is_known, is_barred in zip(
        values, chances, ranks, *marks, strict=True
    ):
        probability = None if is_known or not ordering.layout else 0.0 if is_barred else chance
        yield TripleScore(score, probability, None if is_barred else rank, is_known)


def _places(scores: Ranks, ids: Ids) -> Ids:
    """How many entities come before each of `ids`, by falling score and then rising id."""
    if len(ids) > _MAX_COUNTED:
        return np.argsort(np.argsort(-scores, kind="stable"))[ids]
    ahead = (
        np.count_nonzero(scores > scores[at]) + (scores[:at] == scores[at]).sum() for at in ids
    )
    return np.fromiter(ahead, np.int64)
