"""Compares a bundle, as it will serve, with the PyTorch model that it came from."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from linkwell_core.arrays import Ids
from linkwell_core.bundle.contents import Probes
from linkwell_core.errors import ModelError
from linkwell_core.graph.adjacency import with_reciprocals
from linkwell_core.ranking.network import (
    CALIBRATOR,
    NEW_NETWORKS,
    RERANKED_DEPTH,
    RERANKER,
    RERANKERS,
)
from linkwell_core.ranking.ranker import Ranker
from linkwell_core.ranking.scorer import Scorer
from linkwell_core.ranking.top_k import NO_ENTITY, TopK, best_of
from linkwell_serving.backends.scorer import SCORE_TOLERANCE, score_error
from linkwell_training.reranking.stored import Reranking

_PROBE_COUNT = 8
_K = 10
# One query, and sizes on both sides of where the libraries switch kernels.
_BATCH_SIZES = (1, 2, 3, 17, 64, 169)
_SCORES_PER_VALUE = 4  # a batch may hold this many plain scores for each value of its room


def make_probes(scorer: Scorer, facts: Ids, relation_count: int) -> Probes:
    entities, relations = _queries(facts, relation_count, _PROBE_COUNT)
    scores = scorer.score_all(scorer.encode(entities, relations))
    if not np.isfinite(scores).all():
        raise ModelError("the model gives NaN or infinite scores, so it is not exported")
    return Probes(entities, relations, *best_of(scores, min(_K, scores.shape[1])))


def check_parity(served: Ranker, trained: Scorer, reranking: Reranking, facts: Ids) -> float:
    """The largest relative score difference on queries of `facts`; an error if it is too large."""
    knowledge, worst = served.knowledge, 0.0
    for size in _BATCH_SIZES:
        entities, relations = _queries(facts, knowledge.relation_count, size)
        depth = knowledge.entity_count // _SCORES_PER_VALUE
        fitting = next(knowledge.batches(entities, relations, depth))
        entities, relations = entities[fitting], relations[fitting]
        excluded = knowledge.excluded(entities, relations)
        top, scores = served.scan(entities, relations, excluded, RERANKED_DEPTH)
        _, best, expected = trained.scan(trained.encode(entities, relations), _K, top.excluded)
        errors = [score_error(scores, expected)]

        found = top.ids[:, :_K]
        picked = np.where(found == NO_ENTITY, -np.inf, np.take_along_axis(expected, found, axis=1))
        misses = np.subtract(picked, best, out=np.zeros_like(best), where=picked != best)
        errors.append((np.abs(misses).max(axis=1) / np.abs(expected).max(axis=1).clip(1)).max())
        errors += _network_errors(served, reranking, top)
        if served.side.text and reranking.side.text:
            texts = served.side.text, reranking.side.text
            errors.append(score_error(*(own.encode(entities, relations) for own in texts)))

        worst = float(np.max([worst, *errors]))
        if not worst <= SCORE_TOLERANCE:
            raise ModelError(
                f"the exported model differs from PyTorch by {worst:.2g} at batch size "
                f"{len(entities)}, and {SCORE_TOLERANCE:g} is allowed; no bundle was written"
            )
    return worst


def _network_errors(served: Ranker, reranking: Reranking, top: TopK) -> Iterator[float]:
    for name, network in reranking.networks.items():
        if name in RERANKERS:
            inputs: Any = served.describe(top, network.layout)[1]
            counted = inputs.is_present
        else:
            ranker = served.without(RERANKER) if name == CALIBRATOR else served
            if name not in reranking.calibrators:
                [before] = (own for own, after in NEW_NETWORKS.values() if after == name)
                ranker = served.having(networks={RERANKER: served.networks[before]})
            ordering, features = ranker.reorder(top)
            inputs = *ranker.summarise(ordering, features, network.layout), ordering.scores
            counted = ordering.ids != NO_ENTITY
        outputs = (own.run(*inputs) for own in (served.networks[name], network.for_ranker()))
        yield score_error(*(own * counted for own in outputs))


def _queries(facts: Ids, relation_count: int, count: int) -> tuple[Ids, Ids]:
    rng = np.random.default_rng(count)
    links = with_reciprocals(facts[rng.integers(len(facts), size=count)], relation_count)
    entities, relations, _ = np.ascontiguousarray(rng.permutation(links)[:count].T)
    return entities, relations
