"""Fits the re-ranker by the likelihood of the answers: a softmax over each query's candidates."""

import copy
import math
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from linkwell_core.arrays import Ids, Ranks
from linkwell_core.ranking.network import Inputs, Layout
from linkwell_core.ranking.top_k import count_rivals
from linkwell_training.fit.schedule import Schedule
from linkwell_training.reranking.examples import Examples
from linkwell_training.reranking.networks import Reranker

# With many examples, larger batches end nearer the best weights, and sooner.
_BATCH_SIZE, _LARGE_BATCH_SIZE, _MANY_EXAMPLES = 64, 192, 15_000
# More epochs overfit a small validation set.
_EPOCHS, _ADAPTING_EPOCHS = 5, 3
_MIN_STEPS, _MIN_SECONDS = 40, 0.3
_LEARNING_RATE, _ADAPTING_RATE = 0.013, 0.002
_WEIGHT_DECAY = 0.2
_OVERALL_RATE = 8
_SAMPLED_EXAMPLES = 2048
_CHECKED_AT_ONCE = 256
_TEMPERING_STEPS = 20
_MAX_LOG_SCALE = 5
_TEMPERING_PRIOR = 0.5  # toward no change


class Fitter:
    def __init__(self, examples: Examples, layout: Layout, relation_count: int, seed: int) -> None:
        self.examples, self._layout = examples, layout
        self._relation_count, self._seed = relation_count, seed

    def fit(
        self,
        chosen: Ids,
        deadline: float,
        on_progress: Callable[[float], None],
        start: Reranker | None = None,
        adapting_rate: float = _ADAPTING_RATE,
    ) -> Reranker:
        """From the `chosen` examples alone, or gently on from a network to `start` with."""
        network = copy.deepcopy(start) if start else self._first_network(chosen)
        network.layout = self._layout  # its weights serve any number of candidates
        rng, most = np.random.default_rng(self._seed), adapting_rate if start else _LEARNING_RATE
        weights = dict(network.named_parameters())
        overall = [weights.pop(name) for name in network.overall_weights]
        groups = [
            {"params": [*weights.values()], "scale": 1},
            {"params": overall, "scale": _OVERALL_RATE, "weight_decay": 0.0},
        ]
        optimiser = torch.optim.AdamW(groups, weight_decay=_WEIGHT_DECAY, fused=True)
        size = _LARGE_BATCH_SIZE if len(chosen) >= _MANY_EXAMPLES else _BATCH_SIZE
        steps_per_epoch = math.ceil(len(chosen) / size)
        epochs = _ADAPTING_EPOCHS if start else _EPOCHS
        deadline = max(deadline, time.monotonic() + _MIN_SECONDS)
        schedule = Schedule(max(_MIN_STEPS, epochs * steps_per_epoch), time.monotonic(), deadline)
        step = 0
        while (done := schedule.progress(step, time.monotonic())) < 1:
            if step % steps_per_epoch == 0:
                batches = np.array_split(rng.permutation(chosen), steps_per_epoch)
            batch = batches[step % steps_per_epoch]
            optimiser.zero_grad()
            self._loss(network(*self._inputs(batch)), batch, len(chosen)).backward()
            rate = most * schedule.rate(step, time.monotonic())
            for group in optimiser.param_groups:
                group["lr"] = group["scale"] * rate
            optimiser.step()
            on_progress(done)
            step += 1
        # So few steps end at a scale that is mostly luck, and the folds' would not carry over.
        if len(chosen) <= _SAMPLED_EXAMPLES:
            self.temper(network, self.logits(network, chosen), chosen)
        return network

    @torch.no_grad()
    def logits(self, network: Reranker, chosen: Ids) -> Tensor:
        parts = np.array_split(chosen, math.ceil(len(chosen) / _CHECKED_AT_ONCE))
        return torch.cat([network(*self._inputs(part)) for part in parts])

    def ranks(self, logits: Tensor, chosen: Ids) -> Ranks:
        """Of the `chosen` examples' answers, once their candidates are in the order of `logits`."""
        examples, values = self.examples, logits.numpy()
        targets = examples.targets[chosen]
        own = values[np.arange(len(values)), targets]
        ranks = count_rivals(values[:, :-1], own) + 0.5  # the answer tied with itself
        return np.where(targets < examples.candidate_count, ranks, examples.ranks[chosen])

    def temper(self, network: Reranker, logits: Tensor, chosen: Ids) -> None:
        """Make it as sure as the `logits` of the `chosen` examples show that it should be."""
        is_rest = torch.arange(logits.shape[1]) == self.examples.candidate_count
        change = torch.zeros(2, requires_grad=True)
        optimiser = torch.optim.LBFGS(
            [change], max_iter=_TEMPERING_STEPS, line_search_fn="strong_wolfe"
        )

        def log_scale() -> Tensor:
            return change[0].clip(-_MAX_LOG_SCALE, _MAX_LOG_SCALE)

        def loss() -> Tensor:
            optimiser.zero_grad()
            scaled = logits * log_scale().exp() + change[1] * is_rest
            prior = _TEMPERING_PRIOR * change.square().sum() / len(chosen)
            total = self._loss(scaled, chosen, len(chosen)) + prior
            total.backward()
            return total

        optimiser.step(loss)
        with torch.no_grad():
            network.temper(log_scale(), change[1])

    def _first_network(self, chosen: Ids) -> Reranker:
        torch.manual_seed(self._seed)
        network = Reranker(self._layout, self._relation_count)
        sample = chosen[: _SAMPLED_EXAMPLES // 4]
        _, query_features, features, is_present = self._inputs(sample)
        with torch.no_grad():
            network.scale_inputs(query_features, features[is_present[:, :-1]])
        self.temper(network, self.logits(network, sample), sample)
        return network

    def _inputs(self, batch: Ids) -> Inputs:
        inputs = Inputs(*(torch.from_numpy(array[batch]) for array in self.examples.inputs))
        return inputs._replace(features=inputs.features.float())

    def _loss(self, logits: Tensor, batch: Ids, example_count: int) -> Tensor:
        """As if one more answer had been a surprise, so that 48 right of 48 is not certainty."""
        is_present = torch.from_numpy(self.examples.inputs.is_present[batch])
        logs = logits.where(is_present, -math.inf).log_softmax(dim=1)
        surprise = -logs.where(is_present, 0).sum() / is_present.sum()
        missed = functional.nll_loss(logs, torch.from_numpy(self.examples.targets[batch]))
        return missed + surprise / example_count
