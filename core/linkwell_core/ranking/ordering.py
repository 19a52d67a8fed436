"""The order of every entity as an answer to a batch of queries, and each one's probability.

It is fixed before k or any filter is looked at, so those only choose what is shown of it.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask
from linkwell_core.errors import ModelError
from linkwell_core.ranking.network import Network, Summary
from linkwell_core.ranking.top_k import NO_ENTITY, TopK, in_order
from linkwell_core.system.compiling import compiled

_UNRIVALLED = 32  # re-ranked candidates that go before every other entity
_KNOWN_FROM = 1.0
_MARGIN = 1e-3
_LOWEST = -1e3  # for a query with too few entities to fill its candidates


@dataclass(frozen=True)
class Ordering:
    """A re-ranked score is the logarithm of a candidate's share of its query.

    The other entities keep the model's order, and start from what the model's last candidates
    usually got. So they go before a candidate that the re-ranker has ruled out.
    """

    top: TopK
    ids: Ids  # [B, P]: the candidates, ordered and padded like `top`
    scores: Floats
    from_model: Floats | None = None  # the scores of the model's candidates, if they were re-ranked
    calibration: tuple[Network, Summary] | None = None

    @classmethod
    def of_model(cls, top: TopK) -> Self:
        return cls(top, top.ids, top.scores)

    @classmethod
    def of_logits(cls, top: TopK, ids: Ids, logits: Floats, from_model: int) -> Self:
        logs = np.empty(ids.shape, np.float32)
        if not _log_shares(ids, logits, logs):
            raise ModelError("the re-ranker gave a NaN or infinite value")
        return cls(top, *in_order(ids, logs, ids.shape[1]), logs[:, :from_model])

    def calibrated(self, network: Network, summary: Summary) -> Self:
        return type(self)(self.top, self.ids, self.scores, self.from_model, (network, summary))

    @property
    def is_reranked(self) -> bool:
        return self.from_model is not None

    def is_settled(self, scores: Floats) -> Mask:
        """Whether no other entity can go before candidates with these `scores` [B, K]."""
        if not self.is_reranked:
            return scores > -np.inf
        return scores >= self.scores[:, min(_UNRIVALLED, self.ids.shape[1]) - 1, None]

    def scores_of(self, rows: Ids, ids: Ids, scores: Floats) -> Floats:
        """Of `ids` [N, K] as answers to the queries in `rows` [N], from the model's `scores`."""
        if not self.is_reranked:
            return scores
        places = self.places_of(rows, ids)
        return np.where(places < 0, self._later(rows, scores), self.scores[rows[:, None], places])

    def all_scores(self, scores: Floats) -> Floats:
        """Of every entity, from the model's `scores` [B, E]."""
        if not self.is_reranked:
            return scores
        served, is_present = self._later(np.arange(len(scores)), scores), self.ids != NO_ENTITY
        served[is_present.nonzero()[0], self.ids[is_present]] = self.scores[is_present]
        return served

    def places_of(self, rows: Ids, ids: Ids) -> Ids:
        """Of `ids` [N, K] among the candidates of the queries in `rows` [N], or else -1."""
        keys, places = self._index
        wanted = rows[:, None] << 32 | ids
        found = keys.searchsorted(wanted).clip(max=len(keys) - 1)
        return np.where((keys[found] == wanted) & (ids != NO_ENTITY), places[found], -1)

    def known_scores(self, scores: Floats) -> Floats:
        """From the model's `scores` of all of a query's known answers.

        A re-ranker is fitted to find what is missing, so it cannot judge what is not. Known facts
        are true, and go before all that it proposes.
        """
        if not self.is_reranked:
            return scores
        lifted: Floats = scores - scores.min(initial=np.inf) + np.float32(_KNOWN_FROM)
        return lifted

    def probabilities(self, scores: Floats, rows: Ids | slice = slice(None)) -> Floats:
        """Of new answers with these `scores` [N, K], to the queries in `rows`. NaN if unknown."""
        if self.calibration is None:
            return np.full_like(scores, np.nan)
        network, summary = self.calibration
        probabilities: Floats = network.run(*(own[rows] for own in summary), scores)
        if math.isnan(probabilities.sum()):
            raise ModelError("the calibrator gave a NaN value")
        return probabilities

    def _later(self, rows: Ids, scores: Floats) -> Floats:
        ceilings, shifts = self._continuation
        later: Floats = np.minimum(scores + shifts[rows], ceilings[rows])
        return later

    @cached_property
    def _continuation(self) -> tuple[Floats, Floats]:
        """[B, 1] each: the highest score of the other entities, and what takes theirs there."""
        assert self.from_model is not None
        count = self.from_model.shape[1]
        usual = np.sort(self.from_model[:, -count // 3 :], axis=1)[:, count // 6, None]
        last = self.scores[:, min(_UNRIVALLED, count) - 1, None]
        ceilings = np.minimum(usual, last).clip(_LOWEST) - _MARGIN
        boundary = self.top.scores[:, count - 1, None]
        return ceilings, ceilings - np.where(boundary > -np.inf, boundary, 0)

    @cached_property
    def _index(self) -> tuple[Ids, Ids]:
        keys = (np.arange(len(self.ids))[:, None] << 32 | self.ids).ravel()
        order = keys.argsort()
        return keys[order], order % self.ids.shape[1]


@compiled
def _log_shares(ids: Ids, logits: Floats, logs: Floats) -> bool:
    """A softmax, whose last logit is that of the other entities. Says whether all were finite."""
    for row in range(len(ids)):
        own, most, total = logits[row], logits[row, 0], np.float32(0)
        for logit in own:
            if not np.isfinite(logit):
                return False
            most = max(most, logit)
        for logit in own:
            total += np.exp(logit - most)
        for place in range(ids.shape[1]):
            is_there = ids[row, place] != NO_ENTITY
            logs[row, place] = own[place] - most - np.log(total) if is_there else -np.inf
    return True
