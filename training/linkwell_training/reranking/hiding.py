"""More examples than the validation facts give: training facts, hidden from a quick model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch

from linkwell_core.arrays import Mask
from linkwell_core.evaluation.evaluator import Evaluator
from linkwell_core.graph.mirrors import mirror_groups
from linkwell_core.ranking.ranker import Ranker
from linkwell_core.system.clock import Clock
from linkwell_training.data.dataset import Dataset
from linkwell_training.data.shape import Shape
from linkwell_training.fit.hardware import free_memory
from linkwell_training.fit.quick import quick_scorer
from linkwell_training.reranking.examples import Examples, both_queries, gather_examples, layout_for

_ENOUGH_VALIDATION = 15_000  # facts; past this, more examples gain nothing
_MIN_FACTS, _MAX_FACTS, _BYTES_PER_FACT = 500, 36_000, 100_000  # that are hidden
_MAX_FOLDS, _LEEWAY = 3, 1.3
_MAX_SHARE, _MAX_RELATION_SHARE = 0.15, 0.25  # of the facts, that one fold hides
_VALIDATION_SAY = 0.75  # in how the hidden facts are spread over the relations
_LONE_SHARE = 0.1  # lose their fact while its mirror stays
_BARED_SHARE = 0.01  # of the entities lose every fact, where the graph has some without any
_EPOCH_SHARE, _WIDTH, _TRAINING_SHARE = 0.3, 256, 0.6
_SECONDS_PER_FACT, _SECONDS_PER_HIDDEN_FACT, _FIXED_SECONDS = 3e-4, 1.2e-3, 3


def hidden_folds(dataset: Dataset, seed: int, is_single: bool) -> list[Mask]:
    """Which training facts each hides. They are like the validation facts, and do not overlap."""
    train, valid, shape = dataset.train, dataset.joined("valid"), Shape.of(dataset)
    wanted = min(
        _MAX_FACTS * (1 - len(valid) / _ENOUGH_VALIDATION), free_memory() / _BYTES_PER_FACT
    )
    most = _MAX_SHARE * len(train)
    if min(wanted, most) < _MIN_FACTS or not len(valid) or shape.is_huge:
        return []
    count = 1 if is_single else min(_MAX_FOLDS, max(1, round(wanted / most)))
    sizes, asked = (
        np.bincount(facts[:, 1], minlength=len(dataset.vocabulary.relations))
        for facts in (train, valid)
    )
    mix = _VALIDATION_SAY * asked / len(valid) + (1 - _VALIDATION_SAY) * sizes / len(train)
    chances = np.minimum(min(wanted / count, most) * mix / sizes, _MAX_RELATION_SHARE)
    rng = np.random.default_rng([seed, 1])
    draws = rng.random(len(train)) / chances[train[:, 1]]
    if "valid" in dataset.auto_held_out:  # which keeps most mirrors together
        is_lone = rng.random(len(train)) < _LONE_SHARE
        draws = np.where(is_lone, draws, draws[mirror_groups(train)])
    degrees = dataset.graph("train").degrees(shape.entities)
    if not degrees.all():
        is_bared = (rng.random(len(degrees)) < _BARED_SHARE) & (degrees <= np.median(degrees))
        draws[is_bared[train[:, ::2]].any(axis=1)] = 0
    return [np.floor(draws) == fold for fold in range(count)]


def hiding_seconds(folds: Sequence[Mask]) -> float:
    """About how long `hidden_examples` and learning from them take when time is no object."""
    each = (len(own) * _SECONDS_PER_FACT + own.sum() * _SECONDS_PER_HIDDEN_FACT for own in folds)
    return sum(_FIXED_SECONDS + own / min(2, torch.get_num_threads()) for own in each)


def hidden_examples(
    ranker: Ranker,
    dataset: Dataset,
    folds: Sequence[Mask],
    clock: Clock,
    on_progress: Callable[[float], None],
) -> Examples:
    """Short of time, it takes fewer `folds`. The `ranker`'s text model must have seen none."""
    count = math.ceil(len(folds) * min(1.0, _LEEWAY * clock.left / hiding_seconds(folds)))
    parts = list[Examples]()
    for fold, is_hidden in enumerate(folds[: max(1, count)]):
        step, hidden = clock.share(1 / max(1, count - fold)), dataset.train[is_hidden]
        rest = replace(dataset, train=dataset.train[~is_hidden])
        quick = _WIDTH, _EPOCH_SHARE, torch.device("cpu"), fold
        scorer = quick_scorer(rest, *quick, step.share(_TRAINING_SHARE), on_progress)
        own = ranker.having(scorer, rest.knowledge)
        hidden = np.random.default_rng(fold).permutation(hidden[~rest.knowledge.bars(hidden)])
        evaluator = Evaluator(
            own, np.concatenate([dataset.train[is_hidden], dataset.joined("valid")])
        )
        queries = both_queries(hidden, own.knowledge)
        parts.append(
            gather_examples(evaluator, layout_for(ranker), queries, step.deadline, on_progress)
        )
    return Examples.joined(parts)
