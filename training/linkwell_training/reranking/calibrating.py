"""Fits a calibrator, by how likely it finds it that just the validation facts were hidden."""

import copy
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from linkwell_core.ranking.network import CALIBRATOR, RERANKED_CALIBRATOR, RERANKER, Layout
from linkwell_core.ranking.ranker import Ranker
from linkwell_core.system.clock import Clock
from linkwell_training.data.dataset import Dataset
from linkwell_training.fit.schedule import Schedule
from linkwell_training.reranking.calibration_examples import CalibrationExamples, gather
from linkwell_training.reranking.networks import Calibrator, Reranker

_GATHERING_SHARE = 0.75  # of the time
_BATCH_SIZE = 256
_EPOCHS, _MIN_STEPS = 6, 300
_LEARNING_RATE = 0.008
# The facts that the graph really lacks count as false here. With few hidden facts, a network would
# learn them by heart, and so deny just what it should find.
_DECAY_BY_HIDDEN, _LEAST_DECAY, _MOST_DECAY = 1000, 0.2, 3.0
_MOST_USUAL = 0.8  # the quantile of the hidden ones that gets the odds in full
_USUAL_BY_CHANCE = 0.15  # about the share of truly one-way facts that look like any other


def fit_calibrators(
    ranker: Ranker,
    reranker: Reranker | None,
    dataset: Dataset,
    clock: Clock,
    on_progress: Callable[[float], None],
) -> dict[str, Calibrator]:
    """For the model's own order, and for that of the `reranker`, which `ranker` must have."""
    rankers = {CALIBRATOR: (ranker.without(RERANKER), Calibrator.layout_after(None))}
    if reranker:
        rankers[RERANKED_CALIBRATOR] = ranker, Calibrator.layout_after(reranker)
    deadline = clock.share(_GATHERING_SHARE).deadline
    gathered = gather([*rankers.values()], dataset, deadline, on_progress)
    calibrators: dict[str, Calibrator] = {}
    for (name, (_, layout)), examples in zip(rankers.items(), gathered, strict=True):
        step = clock.share(1 / (len(rankers) - len(calibrators)))
        calibrators[name] = _fit_calibrator(examples, layout, dataset, step)
    return calibrators


def _fit_calibrator(
    examples: CalibrationExamples, layout: Layout, dataset: Dataset, clock: Clock
) -> Calibrator:
    torch.manual_seed(0)
    network = Calibrator(layout, len(dataset.vocabulary.relations))
    tensors = CalibrationExamples(*map(torch.from_numpy, examples))
    offsets = torch.zeros(examples.gaps.shape)
    if not (examples.has_mirror & examples.is_hidden).any():
        return _fit(network, tensors, offsets, clock)
    first = _fit(copy.deepcopy(network), tensors, offsets, clock.share(1 / 2))
    offsets = _mirror_offsets(first, tensors, dataset)
    return _fit(network, tensors, offsets, clock)


def fit_plainly(network: Calibrator, examples: CalibrationExamples, clock: Clock) -> None:
    """Where mirrors are hidden as they would be missing."""
    tensors = CalibrationExamples(*map(torch.from_numpy, examples))
    _fit(network, tensors, torch.zeros(examples.gaps.shape), clock)


@torch.no_grad()
def _mirror_offsets(network: Calibrator, examples: CalibrationExamples, dataset: Dataset) -> Tensor:
    """How far [N, K] the split has inflated the log odds of the answers with a known mirror.

    It hides many of those, so that there are enough to learn from, and their number says nothing.
    The graph's own one-way facts do. If they look like the hidden ones, their mirrors are missing.
    If few do, as with flights that go round in a triangle, they are one-way on purpose.
    """
    relations, features, gaps, _, is_hidden, has_mirror, weights = examples
    logits = network.hidden_logits(relations, features, gaps)
    given_back, surplus = dataset.given_back(), dataset.surplus()
    kinds, weights = (relations % len(given_back))[:, None].expand_as(gaps), weights[:, None]
    excess = torch.zeros(len(given_back))
    for kind in kinds[is_hidden & has_mirror].unique():
        is_own = has_mirror & (kinds == kind)
        usual, one_way = logits[is_own & is_hidden].median(), weights * (is_own & ~is_hidden)
        odds = (2 * one_way[logits > usual].sum() + 1) / (one_way.sum() + 1) / _USUAL_BY_CHANCE
        odds, others = odds * float(surplus[kind]), float(given_back[kind])
        excess[kind] = logits[is_own & is_hidden].quantile(_MOST_USUAL) - torch.log(
            odds / (1 + others + others * odds)
        )
    return torch.where(has_mirror, excess.clip(min=0)[kinds], 0)


def _fit(
    network: Calibrator, examples: CalibrationExamples, offsets: Tensor, clock: Clock
) -> Calibrator:
    torch.manual_seed(0)
    relations, features, gaps, is_present, is_hidden, _, weights = examples
    weights = weights[:, None] * is_present
    with torch.no_grad():
        network.scale_inputs(features)
        offered = (weights * gaps.exp()).sum()
        network.bias[0] = torch.log(((weights * is_hidden).sum() + 1) / (offered + 1))
    weights, labels = weights / weights[:, 0].median().clip(min=1), is_hidden.float()
    decay = float(np.clip(_DECAY_BY_HIDDEN / (1 + int(is_hidden.sum())), _LEAST_DECAY, _MOST_DECAY))
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=decay, fused=True)
    steps = max(_MIN_STEPS, _EPOCHS * len(gaps) // _BATCH_SIZE)
    schedule, step = Schedule(steps, time.monotonic(), clock.deadline), 0
    while schedule.progress(step, time.monotonic()) < 1:
        batch = torch.randint(len(gaps), (_BATCH_SIZE,))
        logits = (
            network.hidden_logits(relations[batch], features[batch], gaps[batch]) + offsets[batch]
        )
        optimiser.zero_grad()
        functional.binary_cross_entropy_with_logits(
            logits, labels[batch], weights[batch], reduction="sum"
        ).div(_BATCH_SIZE).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * schedule.rate(step, time.monotonic())
        optimiser.step()
        step += 1
    return network
