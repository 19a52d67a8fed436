"""A query's pool: its best candidates in the order served, each with its probability."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from types import ModuleType
from typing import NamedTuple, Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, Ranks
from linkwell_core.errors import ModelError
from linkwell_core.graph.links import Links
from linkwell_core.ranking.top_k import NO_ENTITY, Shortlist
from linkwell_core.reranking import inputs, networks
from linkwell_core.reranking.networks import Array, Inputs, Weights
from linkwell_core.rules.rules import Rules


class Pool(NamedTuple):
    """Padded and ordered like a shortlist."""

    ids: Ids  # [B, P]
    log_probabilities: Floats  # [B, P]
    rest: Floats  # [B]: the probability that the answer is none of these

    def ranks(self, answers: Ids, scores: Floats) -> Ranks:
        """Ranks [B] when the other candidates follow in the order of `scores` [B, E].

        Exclusions must be at minus infinity there. Ties count half.
        """
        rows, is_pooled = np.arange(len(answers)), self.ids != NO_ENTITY
        is_answer = self.ids == answers[:, None]
        ranks = count_rivals(
            self.log_probabilities, self.log_probabilities[rows, is_answer.argmax(1)]
        )
        outside = np.flatnonzero(~is_answer.any(axis=1))
        scores, target = scores[outside], scores[outside, answers[outside]]
        pooled = np.take_along_axis(scores, self.ids[outside], axis=1)
        pooled[~is_pooled[outside]] = -np.inf
        ahead = count_rivals(scores, target) - count_rivals(pooled, target)
        ranks[outside] = is_pooled[outside].sum(axis=1) + ahead
        return ranks + 0.5  # the answer tied with itself


def count_rivals(scores: Floats, target: Floats) -> Ranks:
    """How many of `scores` [B, N] are above each row's `target` [B]. Ties count half."""
    better = np.count_nonzero(scores > target[:, None], axis=1)
    rivals: Ranks = better + np.count_nonzero(scores == target[:, None], axis=1) / 2
    return rivals


def _in_order(ids: Ids, logs: Floats) -> tuple[Ids, Floats]:
    """By falling value and then rising id. The bits of a positive float rise with it."""
    keys = np.abs(logs).view(np.int32).astype(np.int64) << 32 | ids & 0xFFFFFFFF
    keys.sort(axis=1)
    return keys.astype(np.int32).astype(np.int64), -(keys >> 32).astype(np.int32).view(np.float32)


@dataclass(frozen=True)
class Judge:
    """A network, and how to describe a shortlist to it."""

    reranks: bool
    depth: int  # of the shortlist that it needs
    describe: Callable[[Shortlist], tuple[Ids, Inputs]]
    logits: Callable[[ModuleType, Weights, Inputs], Array]
    weights: Weights

    @classmethod
    def calibrating(cls, links: Links, weights: Weights) -> Self:
        describe = partial(inputs.calibration_inputs, links)
        return cls(False, inputs.CALIBRATED_DEPTH, describe, networks.calibration_logits, weights)

    @classmethod
    def reranking(
        cls, links: Links, rules: Rules, table: Floats, width: int, weights: Weights
    ) -> Self:
        describe = inputs.PoolInputs(links, rules, table, width)
        return cls(True, inputs.POOL_DEPTH, describe, networks.reranking_logits, weights)

    @cached_property
    def _network(self) -> Callable[[Inputs], Array]:
        if self.reranks:
            return networks.CompiledReranker(self.weights, inputs.POOL_FEATURES)
        return partial(self.logits, np, self.weights)

    def pool(self, shortlist: Shortlist) -> Pool:
        ids, described = self.describe(shortlist)
        logits = self._network(described)
        if not np.isfinite(logits).all():
            raise ModelError("the re-ranker gave a NaN or infinite value")
        logits -= logits.max(axis=1, keepdims=True)
        logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
        logs = np.where(ids == NO_ENTITY, -np.inf, logits[:, :-1])
        if self.reranks:
            ids, logs = _in_order(ids, logs)
        return Pool(ids, logs, np.exp(logits[:, -1]))

    def beyond(self, size: int, rest: Floats, ceiling: Floats, places: Ids) -> Floats:
        """Probabilities at `places` past a pool of `size`: the rest, shared out by a power law."""
        exponent = float(self.weights["tail_exponent"][0])
        from_here, from_next = ((size / (size + places + step)) ** exponent for step in (0, 1))
        probabilities: Floats = np.minimum(rest * (from_here - from_next), ceiling)
        return probabilities.astype(np.float32)
