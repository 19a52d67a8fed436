"""Hides each part of the facts in turn, and trains a ranker that has not seen it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np
import torch

from linkwell_core.arrays import Ids
from linkwell_core.graph.mirrors import mirror_groups
from linkwell_core.ranking.ranker import Ranker
from linkwell_core.rules.counting import MAX_WORK, Counter
from linkwell_core.rules.rules import Rules
from linkwell_core.system.clock import Clock
from linkwell_core.system.progress import OnProgress, reporter
from linkwell_training.data.dataset import Dataset
from linkwell_training.fit.quick import quick_scorer
from linkwell_training.reranking.building import fit_networks
from linkwell_training.reranking.stored import Reranking
from linkwell_training.runs.settings import Settings

FOLDS = 5
# Of the time: for each model, for each of two fits of the networks, and for after the last fold.
_TRAINING_SHARE, _FITTING_SHARE, _LAST_SHARE = 0.1, 0.07, 0.06
_COUNTING_WORK = MAX_WORK // 8
_WIDTH = 128


def deal_folds(facts: Ids, seed: int) -> Ids:
    """Each fact's fold. It shares one with its mirrors, and a small entity's facts are spread."""
    groups, degrees = mirror_groups(facts), np.bincount(facts[:, ::2].ravel())
    heads, _, tails = facts.T
    smaller = np.where(degrees[heads] <= degrees[tails], heads, tails)
    firsts = np.random.default_rng(seed).permutation(np.unique(groups))
    folds = np.empty(len(facts), np.int64)
    folds[firsts[smaller[firsts].argsort(kind="stable")]] = np.arange(len(firsts)) % FOLDS
    return folds[groups]


def blind_rankers(
    whole: Dataset,
    folds: Ids,
    rules: Rules,
    device: torch.device,
    clock: Clock,
    on_progress: OnProgress,
) -> Iterator[tuple[int, Ranker, Clock]]:
    """Each fold of the training facts, a ranker that has not seen them, and the time to judge them.

    The networks are fitted on hidden facts. So the first fold's judge all the others, and the
    second fold's judge the first.
    """
    seconds, rankers, fitted = clock.left, dict[int, Ranker](), list[Reranking]()
    for fold in range(FOLDS):
        is_hidden = folds == fold
        dataset = replace(whole, train=whole.train[~is_hidden], valid=whole.train[is_hidden])
        report = reporter(on_progress, f"training for part {fold + 1} of {FOLDS}")
        scorer = quick_scorer(
            dataset, _WIDTH, 1, device, fold, Clock(_TRAINING_SHARE * seconds), report
        )
        own = Counter(dataset.knowledge.base.links).counted(rules, _COUNTING_WORK)
        rankers[fold] = Ranker(scorer, dataset.knowledge, own)
        if fold < 2:
            fitting = Clock(_FITTING_SHARE * seconds)
            fitted.append(
                fit_networks(Reranking(own), scorer, dataset, Settings(), fitting, on_progress)[0]
            )
        for ready in [*rankers] if fold else []:
            ranker = rankers.pop(ready)
            reranking = replace(fitted[ready == 0], rules=cast(Rules, ranker.rules))
            spare = clock.left - (_LAST_SHARE + _TRAINING_SHARE * (FOLDS - 1 - fold)) * seconds
            yield (
                ready,
                reranking.ranker(ranker.scorer, ranker.knowledge),
                Clock(spare / (FOLDS - ready)),
            )
