"""Compares a bundle, through the real predictor, with the PyTorch model that it came from."""

import numpy as np

from linkwell_core.arrays import Ids
from linkwell_core.bundle.storage import Probes
from linkwell_core.errors import ModelError
from linkwell_core.evaluation.evaluator import Scorer
from linkwell_core.graph.adjacency import with_reciprocals
from linkwell_core.ranking.top_k import NO_ENTITY, best_of
from linkwell_serving.predictor import SCORE_TOLERANCE, Predictor, score_error

_PROBE_COUNT = 8
_K = 10
# One query, and sizes on both sides of where the libraries switch kernels.
_BATCH_SIZES = (1, 2, 3, 17, 64, 169)


def make_probes(score: Scorer, facts: Ids, relation_count: int) -> Probes:
    entities, relations = _queries(facts, relation_count, _PROBE_COUNT)
    scores = score(entities, relations)
    if not np.isfinite(scores).all():
        raise ModelError("the model gives NaN or infinite scores, so it is not exported")
    return Probes(entities, relations, *best_of(scores, min(_K, scores.shape[1])))


def check_parity(predictor: Predictor, score: Scorer) -> float:
    """The largest relative score difference; an error if the answers are not PyTorch's."""
    facts, vocabulary = predictor.bundle.contents.learnt_facts, predictor.vocabulary
    worst = 0.0
    for size in _BATCH_SIZES:
        entities, relations = _queries(facts, len(vocabulary.relations), size)
        fitting = next(predictor.known.batches(entities, relations, len(vocabulary.entities) // 8))
        entities, relations = entities[fitting], relations[fitting]
        expected = score(entities, relations)  # [B, E]
        errors = [score_error(predictor.score_all(entities, relations), expected)]

        k = min(_K, len(vocabulary.entities))
        excluded = predictor.ranker.excluded(entities, relations)
        scale = np.abs(expected).max(axis=1).clip(1)
        expected[excluded] = -np.inf
        found = predictor.ranker.shortlist(entities, relations, excluded, k).ids
        for row, ids, best, unit in zip(
            expected, found, best_of(expected, k)[1], scale, strict=True
        ):
            ids, best = ids[ids != NO_ENTITY], best[np.isfinite(best)]
            is_whole = len(best) == len(ids)
            errors.append(np.abs(row[ids] - best).max(initial=0) / unit if is_whole else np.inf)

        worst = float(np.max([worst, *errors]))
        if not worst <= SCORE_TOLERANCE:
            raise ModelError(
                f"the exported model differs from PyTorch by {worst:.2g} at batch size "
                f"{len(entities)}, and {SCORE_TOLERANCE:g} is allowed; no bundle was written"
            )
    return worst


def _queries(facts: Ids, relation_count: int, count: int) -> tuple[Ids, Ids]:
    rng = np.random.default_rng(count)
    links = with_reciprocals(facts[rng.integers(len(facts), size=count)], relation_count)
    entities, relations, _ = np.ascontiguousarray(rng.permutation(links)[:count].T)
    return entities, relations
