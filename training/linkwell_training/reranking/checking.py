"""Fits the re-ranker, and checks it on validation facts that it was not fitted on."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from linkwell_core.arrays import Ids, Ranks
from linkwell_core.evaluation.evaluator import Evaluator
from linkwell_core.ranking.ranker import Ranker
from linkwell_core.system.clock import Clock
from linkwell_training.data.dataset import Dataset
from linkwell_training.reranking.examples import both_queries, gather_examples, layout_for
from linkwell_training.reranking.fitting import Fitter
from linkwell_training.reranking.networks import Reranker

_FOLDS = 4
_ENOUGH_CHECKED = 4000  # queries; a large validation set needs only its first fold
_GATHERING_SHARE = 0.4


class Check(NamedTuple):
    """Some or all examples, as networks that were fitted on other facts rank them."""

    fitter: Fitter
    examples: Ids
    logits: torch.Tensor
    counted: Ids  # those of the examples that are of the target relation, or else all
    before: Ranks  # of the counted, in the model's own order
    after: Ranks
    network: Reranker  # the last of those
    seconds: float  # that it took


def check_reranker(
    ranker: Ranker,
    dataset: Dataset,
    facts: Ids,
    start: Reranker | None,
    seed: int,
    clock: Clock,
    on_progress: Callable[[float], None],
) -> Check:
    """On as many of the validation `facts` as there is time for, leaving some for one more fit."""
    layout, knowledge = layout_for(ranker), ranker.knowledge
    evaluator, queries = Evaluator(ranker, dataset.joined("valid")), both_queries(facts, knowledge)
    deadline = clock.share(_GATHERING_SHARE).deadline
    examples = gather_examples(evaluator, layout, queries, deadline, on_progress)
    fitter = Fitter(examples, layout, knowledge.relation_count, seed)
    # Facts about the same two entities, such as a fact and its mirror, share a fold.
    distinct, owners = np.unique(examples.pairs, axis=0, return_inverse=True)
    folds = np.random.default_rng(0).permutation(len(distinct))[owners] % _FOLDS
    count = min(_FOLDS, math.ceil(_ENOUGH_CHECKED * _FOLDS / len(examples)))
    parts, outputs = [], []
    for fold in range(count):
        # The last fit, on all the facts, needs a third more time than one of these.
        step = clock.share(1 / (count - fold + _FOLDS / (_FOLDS - 1)))
        network = fitter.fit(np.flatnonzero(folds != fold), step.deadline, on_progress, start)
        seconds = step.used
        parts.append(np.flatnonzero(folds == fold))
        outputs.append(fitter.logits(network, parts[-1]))
    checked, logits = np.concatenate(parts), torch.cat(outputs)
    is_counted = examples.inputs.relations[checked] % knowledge.relation_count == dataset.target
    is_counted |= not is_counted.any()
    ranks = examples.ranks[checked][is_counted], fitter.ranks(logits, checked)[is_counted]
    return Check(fitter, checked, logits, checked[is_counted], *ranks, network, seconds)


def final_reranker(
    check: Check, start: Reranker | None, clock: Clock, on_progress: Callable[[float], None]
) -> Reranker:
    fitter, network = check.fitter, check.network
    # A hurried fit on all the facts would be worse than the one that was checked.
    if clock.share(1).limit >= check.seconds / 2:
        network = fitter.fit(np.arange(len(fitter.examples)), clock.deadline, on_progress, start)
    # A network is surer of the facts that it was fitted on than it should be of others.
    fitter.temper(network, check.logits, check.examples)
    return network
