"""The order of every entity for a batch of queries: the candidates, and then the model's order.

A re-ranked score is the logarithm of a probability. Known facts start a gap above zero, and the
entities that were no candidates a gap below the last candidate.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, Ranks
from linkwell_core.errors import ModelError
from linkwell_core.ranking.network import Layout
from linkwell_core.ranking.top_k import NO_ENTITY, TopK, count_rivals, in_order

_GAP = 1.0


@dataclass(frozen=True)
class Ordering:
    top: TopK
    layout: Layout | None  # None without a network, and then there are no probabilities
    # Of the candidates [B, P], ordered and padded like `top`:
    ids: Ids
    scores: Floats
    probabilities: Floats  # NaN where there is none
    rest: Floats  # [B]: the probability that the answer is none of them

    @classmethod
    def of_model(cls, top: TopK) -> Self:
        unknown = np.full_like(top.scores, np.nan)
        return cls(top, None, top.ids, top.scores, unknown, unknown[:, 0])

    @classmethod
    def of_logits(cls, top: TopK, layout: Layout, ids: Ids, logits: Floats) -> Self:
        if not np.isfinite(logits).all():
            raise ModelError("the re-ranker gave a NaN or infinite value")
        logits = logits - logits.max(axis=1, keepdims=True)
        logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
        logs, scores = np.where(ids == NO_ENTITY, -np.inf, logits[:, :-1]), top.scores
        if layout.reorders:
            ids, logs = in_order(ids, logs, ids.shape[1])
            scores = logs
        scores = scores[:, : ids.shape[1]]
        return cls(top, layout, ids, scores, np.exp(logs), np.exp(logits[:, -1]))

    @property
    def is_reranked(self) -> bool:
        return bool(self.layout and self.layout.reorders)

    def best(self, k: int) -> tuple[Ids, Floats, Floats]:
        """Ids, scores and probabilities [B, k]. `top` must hold at least k."""
        columns: tuple[Any, ...] = self.ids, self.scores, self.probabilities
        if self.layout and k > self.layout.from_model:  # or the candidates are all there is
            ids, scores, chances = columns = tuple(np.pad(c, ((0, 0), (0, k))) for c in columns)
            for row, listed in enumerate(self.top.ids):
                size = len(self._candidates(row))
                is_later = (listed != NO_ENTITY) & ~np.isin(listed, self._candidates(row))
                later = np.flatnonzero(is_later)[: max(0, k - size)]
                places = slice(size, size + len(later))
                ids[row, size:], scores[row, size:] = NO_ENTITY, -np.inf
                ids[row, places] = listed[later]
                scores[row, places] = self._later_scores(row, self.top.scores[row, later])
                chances[row, places] = self._later_probabilities(row, np.arange(len(later)))
        return columns[0][:, :k], columns[1][:, :k], columns[2][:, :k]

    def known_scores(self, scores: Floats) -> Floats:
        """From the model's `scores` of all of a query's known answers.

        A re-ranker is fitted to find what is missing, so it cannot judge what is not. Known facts
        are true, and go before all that it proposes.
        """
        if not self.is_reranked:
            return scores
        lifted: Floats = scores - scores.min(initial=np.inf) + np.float32(_GAP)
        return lifted

    def all_scores(self, row: int, scores: Floats) -> Ranks:
        """Of every entity as a new answer to one query, from the model's `scores` [E]."""
        served = self._later_scores(row, scores)
        if self.is_reranked:
            candidates = self._candidates(row)
            served[candidates] = self.scores[row, : len(candidates)]
        return served

    def probabilities_at(self, row: int, places: Ids) -> Floats:
        """Of one query's new answers, by their places in the whole order."""
        size = len(self._candidates(row))
        later = self._later_probabilities(row, (places - size).clip(0))
        own = self.probabilities[row].take(places, mode="clip")
        return np.where(places < size, own, later)

    def ranks(self, answers: Ids, scores: Floats) -> Ranks:
        """Of `answers` [B], given the model's `scores` [B, E] with exclusions at minus infinity."""
        return ranks_after(self.ids, self.scores, answers, scores)

    def _candidates(self, row: int) -> Ids:
        candidates: Ids = self.ids[row][self.ids[row] != NO_ENTITY]
        return candidates

    def _later_scores(self, row: int, scores: Floats) -> Ranks:
        later = scores.astype(np.float64)
        if self.layout and self.layout.reorders:
            ceiling = _last(self.scores[row]) - _GAP
            shift = ceiling - _last(self.top.scores[row, : self.layout.from_model])
            return np.minimum(later + shift, ceiling)
        return later

    def _later_probabilities(self, row: int, places: Ids) -> Floats:
        """At `places` past the candidates: the rest, shared out by a power law."""
        if not self.layout:
            return np.full(len(places), np.nan, np.float32)
        size, exponent = max(1, len(self._candidates(row))), self.layout.tail_exponent
        from_here, from_next = ((size / (size + places + step)) ** exponent for step in (0, 1))
        shares = np.minimum(
            self.rest[row] * (from_here - from_next), self.probabilities[row, size - 1]
        )
        return np.asarray(shares, np.float32)


def ranks_after(ids: Ids, served: Floats, answers: Ids, scores: Floats) -> Ranks:
    """Ranks [B] of `answers`, when the candidates `ids` [B, P] go first by their `served` scores,
    and the other entities follow by the model's `scores` [B, E]. Ties count half.
    """
    is_present, is_answer = ids != NO_ENTITY, ids == answers[:, None]
    ranks = count_rivals(served, served[np.arange(len(ids)), is_answer.argmax(axis=1)])
    outside = np.flatnonzero(~is_answer.any(axis=1))
    scores, target = scores[outside], scores[outside, answers[outside]]
    listed = np.where(is_present[outside], np.take_along_axis(scores, ids[outside], 1), -np.inf)
    ahead = count_rivals(scores, target) - count_rivals(listed, target)
    ranks[outside] = is_present[outside].sum(axis=1) + ahead
    return ranks + 0.5  # the answer tied with itself


def _last(scores: Floats) -> float:
    """The lowest score before the padding."""
    return float(scores[scores > -np.inf].min()) if scores[0] > -np.inf else 0.0
