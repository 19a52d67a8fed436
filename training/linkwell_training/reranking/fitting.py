"""Fits a judge's network by the likelihood of the answers: a softmax over each pool."""

import math
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from linkwell_core.arrays import Ids, Ranks
from linkwell_core.reranking.networks import Inputs, Weights
from linkwell_core.reranking.pools import Judge
from linkwell_training.reranking.lessons import Lessons
from linkwell_training.schedule import Schedule

_FIRST_WIDTH, _SECOND_WIDTH, _CALIBRATION_WIDTH = 64, 32, 16
_BATCH_SIZE = 64
_EPOCHS = 8
_MIN_STEPS = 40
_LEARNING_RATE = 0.01
_WEIGHT_DECAY = 0.1
# These few weights act on every query, so even a small validation set may move them far.
_OVERALL, _OVERALL_RATE = ("output_bias", "rest_bias", "linear"), 15
_MEASURED_LESSONS = 2048
_CHECKED_AT_ONCE = 256


class Fitter:
    def __init__(self, judge: Judge, lessons: Lessons, relation_count: int, seed: int) -> None:
        self._judge, self._lessons = judge, lessons
        self._relation_count, self._seed = 2 * relation_count, seed

    def fit(self, chosen: Ids, deadline: float, on_progress: Callable[[float], None]) -> Weights:
        """Weights from the `chosen` lessons alone."""
        torch.manual_seed(self._seed)
        rng = np.random.default_rng(self._seed)
        fixed = self._scaling(chosen[:_MEASURED_LESSONS])
        learnt = {name: w.requires_grad_() for name, w in self._first_weights(fixed).items()}
        groups = [
            {"params": [w for name, w in learnt.items() if name not in _OVERALL], "scale": 1},
            {
                "params": [w for name, w in learnt.items() if name in _OVERALL],
                "scale": _OVERALL_RATE,
                "weight_decay": 0.0,
            },
        ]
        optimiser = torch.optim.AdamW(groups, weight_decay=_WEIGHT_DECAY, fused=True)
        steps_per_epoch = math.ceil(len(chosen) / _BATCH_SIZE)
        steps = max(_MIN_STEPS, _EPOCHS * steps_per_epoch)
        schedule = Schedule(steps, time.monotonic(), None if deadline == math.inf else deadline)
        step = 0
        while (done := schedule.progress(step, time.monotonic())) < 1:
            if step % steps_per_epoch == 0:
                batches = np.array_split(rng.permutation(chosen), steps_per_epoch)
            batch = batches[step % steps_per_epoch]
            targets = torch.from_numpy(self._lessons.targets[batch])
            optimiser.zero_grad()
            functional.cross_entropy(self._logits(fixed | learnt, batch), targets).backward()
            for group in optimiser.param_groups:
                group["lr"] = (
                    group["scale"] * _LEARNING_RATE * schedule.rate(step, time.monotonic())
                )
            optimiser.step()
            on_progress(done)
            step += 1
        weights = {name: w.detach().numpy() for name, w in (fixed | learnt).items()}
        return weights | {"tail_exponent": np.array([self._tail_exponent(chosen)], np.float32)}

    @torch.no_grad()
    def ranks(self, weights: Weights, chosen: Ids) -> Ranks:
        """Of the `chosen` lessons' answers, once their pools are in the order of `weights`."""
        lessons, ranks = self._lessons, self._lessons.ranks[chosen]
        tensors = {name: torch.from_numpy(array) for name, array in weights.items()}
        pooled = np.flatnonzero(lessons.targets[chosen] < lessons.width)
        for start in range(0, len(pooled), _CHECKED_AT_ONCE):
            at = pooled[start : start + _CHECKED_AT_ONCE]
            logits = self._logits(tensors, chosen[at])[:, :-1].numpy()
            target = logits[np.arange(len(at)), lessons.targets[chosen[at]], None]
            ranks[at] = (logits > target).sum(axis=1) + ((logits == target).sum(axis=1) + 1) / 2
        return ranks

    def _logits(self, weights: Weights, batch: Ids) -> Tensor:
        inputs = Inputs(*(torch.from_numpy(array[batch]) for array in self._lessons.inputs))
        inputs = inputs._replace(features=inputs.features.float())
        logits: Tensor = self._judge.logits(torch, weights, inputs)
        return logits

    def _scaling(self, sample: Ids) -> Weights:
        """What gives each input a mean of 0 and about unit spread. A constant one is ignored."""
        _, context, features, present = (array[sample] for array in self._lessons.inputs)
        weights = {}
        for name, values in (("context", context), ("feature", features[present[:, :-1]])):
            values = torch.from_numpy(values).float()
            spread = values.std(dim=0, correction=0)
            weights[f"{name}_means"] = values.mean(dim=0)
            weights[f"{name}_scales"] = (spread > 1e-6) / spread.clip(min=0.1)
        return weights

    def _first_weights(self, scaling: Weights) -> Weights:
        """Either network starts as the softmax of the model's scores."""
        context, features = len(scaling["context_means"]), len(scaling["feature_means"])
        width = _FIRST_WIDTH if self._judge.reranks else _CALIBRATION_WIDTH
        weights = {
            "context": _random(context, width),
            "relations": torch.zeros(self._relation_count, width),
            "bias": torch.zeros(width),
        }
        if not self._judge.reranks:
            return weights | {"output": torch.zeros(width, 2), "output_bias": torch.zeros(2)}
        linear = torch.zeros(features)
        linear[-1] = 1 / scaling["feature_scales"][-1].clip(min=0.1)
        return weights | {
            "first": _random(features, width),
            "second": _random(width, _SECOND_WIDTH),
            "pool": _random(2 * width, _SECOND_WIDTH) / 4,
            "pool_bias": torch.zeros(_SECOND_WIDTH),
            "output": torch.zeros(_SECOND_WIDTH, 1),
            "linear": linear,
            "relation_linear": torch.zeros(self._relation_count, features),
            "rest": torch.zeros(_SECOND_WIDTH, 1),
            "rest_bias": (
                -linear[-1:] * scaling["feature_means"][-1] * scaling["feature_scales"][-1]
            ),
        }

    def _tail_exponent(self, chosen: Ids) -> float:
        """The most likely Pareto exponent of the ranks past the pool, drawn a little toward 1."""
        lessons = self._lessons
        outside = chosen[lessons.targets[chosen] == lessons.width]
        sizes = lessons.inputs.present[outside, :-1].sum(axis=1)
        return float((len(outside) + 1) / (np.log(lessons.ranks[outside] / sizes).sum() + 1))


def _random(inputs: int, outputs: int) -> Tensor:
    return torch.randn(inputs, outputs) / math.sqrt(inputs)
