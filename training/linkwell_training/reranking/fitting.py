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
from linkwell_core.reranking.pools import Judge, count_rivals
from linkwell_training.fit.schedule import Schedule
from linkwell_training.reranking.examples import Lessons

_FIRST_WIDTH, _SECOND_WIDTH, _CALIBRATION_WIDTH = 64, 32, 16
_BATCH_SIZE = 64
# More epochs overfit a small validation set.
_EPOCHS, _EPOCHS_IF_MANY, _MANY_LESSONS = 5, 8, 10_000
_MIN_STEPS = 40
_LEARNING_RATE = 0.012
_WEIGHT_DECAY = 0.2
# These few weights act on every query, so even a small validation set may move them far.
_OVERALL, _OVERALL_RATE = ("output_bias", "rest_bias", "linear"), 8
_LAST_LAYER = ("output", "linear", "relation_linear", "rest", "rest_bias")
_MEASURED_LESSONS = 2048
_CHECKED_AT_ONCE = 256
_TEMPERING_STEPS = 20
_TEMPERING_PRIOR = 0.5  # toward no change


class Fitter:
    def __init__(self, judge: Judge, lessons: Lessons, relation_count: int, seed: int) -> None:
        self._judge, self._lessons = judge, lessons
        self._relation_count, self._seed = 2 * relation_count, seed

    def fit(self, chosen: Ids, deadline: float, on_progress: Callable[[float], None]) -> Weights:
        """Weights from the `chosen` lessons alone."""
        torch.manual_seed(self._seed)
        rng = np.random.default_rng(self._seed)
        sample = chosen[:_MEASURED_LESSONS]
        fixed = self._scaling(sample)
        first = self._first_weights(fixed)
        first = self.tempered(first, self.logits(fixed | first, sample), sample)
        learnt = {name: weight.requires_grad_() for name, weight in first.items()}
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
        epochs = _EPOCHS_IF_MANY if len(chosen) >= _MANY_LESSONS else _EPOCHS
        steps = max(_MIN_STEPS, epochs * steps_per_epoch)
        schedule = Schedule(steps, time.monotonic(), deadline)
        step = 0
        while (done := schedule.progress(step, time.monotonic())) < 1:
            if step % steps_per_epoch == 0:
                batches = np.array_split(rng.permutation(chosen), steps_per_epoch)
            batch = batches[step % steps_per_epoch]
            optimiser.zero_grad()
            self._loss(self._logits(fixed | learnt, batch), batch, len(chosen)).backward()
            for group in optimiser.param_groups:
                group["lr"] = (
                    group["scale"] * _LEARNING_RATE * schedule.rate(step, time.monotonic())
                )
            optimiser.step()
            on_progress(done)
            step += 1
        weights = {name: weight.detach() for name, weight in (fixed | learnt).items()}
        return weights | {"tail_exponent": torch.tensor([self._tail_exponent(chosen)])}

    @torch.no_grad()
    def logits(self, weights: Weights, chosen: Ids) -> Tensor:
        parts = np.array_split(chosen, math.ceil(len(chosen) / _CHECKED_AT_ONCE))
        return torch.cat([self._logits(weights, part) for part in parts])

    def ranks(self, logits: Tensor, chosen: Ids) -> Ranks:
        """Of the `chosen` lessons' answers, once their pools are in the order of `logits`."""
        lessons, values = self._lessons, logits.numpy()
        targets = lessons.targets[chosen]
        own = values[np.arange(len(values)), targets]
        ranks = count_rivals(values[:, :-1], own) + 0.5  # the answer tied with itself
        return np.where(targets < lessons.width, ranks, lessons.ranks[chosen])

    def tempered(self, weights: Weights, logits: Tensor, chosen: Ids) -> Weights:
        """`weights`, as sure as the `logits` of the `chosen` lessons show that they should be.

        It scales all logits alike and shifts that of the rest, so it changes no order.
        """
        is_rest = torch.arange(logits.shape[1]) == self._lessons.width
        change = torch.zeros(2, requires_grad=True)
        optimiser = torch.optim.LBFGS(
            [change], max_iter=_TEMPERING_STEPS, line_search_fn="strong_wolfe"
        )

        def loss() -> Tensor:
            optimiser.zero_grad()
            scaled = logits * change[0].clip(-5, 5).exp() + change[1] * is_rest
            prior = _TEMPERING_PRIOR * change.square().sum() / len(chosen)
            total = self._loss(scaled, chosen, len(chosen)) + prior
            total.backward()
            return total

        optimiser.step(loss)
        scale, shift = change.detach()[0].clip(-5, 5), change.detach()[1]
        if not self._judge.reranks:
            # This network is tempered only at its start, when its outputs are their biases.
            return weights | {"output_bias": torch.stack([scale, shift])}
        scaled = {name: weights[name] * scale.exp() for name in _LAST_LAYER}
        return weights | scaled | {"rest_bias": scaled["rest_bias"] + shift}

    def _loss(self, logits: Tensor, batch: Ids, lesson_count: int) -> Tensor:
        """As if one more answer had been a surprise, so that 48 right of 48 is not certainty."""
        is_present = torch.from_numpy(self._lessons.inputs.present[batch])
        logs = logits.where(is_present, -math.inf).log_softmax(dim=1)
        surprise = -logs.where(is_present, 0).sum() / is_present.sum()
        missed = functional.nll_loss(logs, torch.from_numpy(self._lessons.targets[batch]))
        return missed + surprise / lesson_count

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
