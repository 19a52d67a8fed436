"""Carries calibrators over from the validated weights to a bundle, which knows more facts."""

import numpy as np
import torch

from linkwell_core.arrays import Floats, Ids
from linkwell_core.ranking.network import CALIBRATOR, RERANKER
from linkwell_core.ranking.ranker import Ranker
from linkwell_core.ranking.suggestions import Proposals, open_queries, propose
from linkwell_training.data.dataset import Dataset
from linkwell_training.reranking.stored import Reranking

_SAMPLED_WORK = 2 * 10**8  # queries times entities
_MIN_QUERIES, _MAX_QUERIES = 500, 8000
# Between these, a probability is close to its odds, and a query's list is seldom cut short.
_LOWEST, _HIGHEST = 0.07, 0.6
_DOUBT = 20  # imagined answers of each relation whose probability stayed as it was


def carry_over(reranking: Reranking, dataset: Dataset, before: Ranker, after: Ranker) -> None:
    """Change the calibrators, which both rankers use, from the graph `before` to that `after`.

    With the held-out facts back, every path is better supported and every rival gone, so all
    answers look likelier. But what is still unknown is as often true as it was.
    """
    count = np.clip(_SAMPLED_WORK // after.knowledge.entity_count, _MIN_QUERIES, _MAX_QUERIES)
    queries = open_queries(before.knowledge)
    queries = queries[np.sort(np.random.default_rng(0).permutation(len(queries))[:count])]
    for name, calibrator in reranking.calibrators.items():
        calibrator.given_back[:, 0] = torch.from_numpy(np.tile(dataset.given_back(), 2))
        rankers = (own.without(RERANKER) if name == CALIBRATOR else own for own in (before, after))
        old, new = (propose(ranker, queries, _LOWEST) for ranker in rankers)
        old = old.select(~after.knowledge.contains(old.links))
        inflation = _inflation(old.best_first(), new.best_first(), after.knowledge.relation_count)
        calibrator.inflation[:, 0] = torch.from_numpy(np.tile(inflation * dataset.surplus(), 2))


def _inflation(old: Proposals, new: Proposals, relation_count: int) -> Floats:
    """[R]: the usual ratio between a relation's nth likeliest answers, if it is above 1."""
    logs = np.zeros(relation_count)
    old_kinds: Ids = old.links[:, 1] % relation_count
    new_kinds: Ids = new.links[:, 1] % relation_count
    for relation in np.unique(old_kinds):
        was, now = (
            old.probabilities[old_kinds == relation],
            new.probabilities[new_kinds == relation],
        )
        was, now = was[: len(now)], now[: len(was)]
        is_compared = (was >= _LOWEST) & (now <= _HIGHEST)
        logs[relation] = np.log(now / was)[is_compared].sum() / (is_compared.sum() + _DOUBT)
    return np.asarray(np.exp(logs.clip(0)), np.float32)
