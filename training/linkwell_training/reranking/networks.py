"""The small networks that order answers and give probabilities. Export writes them as ONNX."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from linkwell_core.arrays import Floats
from linkwell_core.ranking.features import SUMMARY_BLOCKS, names_of
from linkwell_core.ranking.features.model_score import SCORE_GAP
from linkwell_core.ranking.network import (
    LEAST_PROBABILITY,
    MOST_PROBABILITY,
    Inputs,
    Layout,
    Network,
    Summary,
)

_ABSENT = -1e4
_BATCH = 3  # in an example for export, where a size of 0 or 1 would be fixed
_SUMMARISED = 16  # answers
_FARTHEST = 6.0  # standard deviations; a calibrator is not trusted to extrapolate further
_LOWEST_GAP = -200.0
_MAX_LOG_SCALE = 3.0
# With either of these below that, a query is of a kind that seldom has another answer, or any.
_RARE_FEATURES, _RARE = ("asked_log_growth", "asked_highest_habit"), math.log(0.1)
_LEAST_LEFT = 0.25  # a share that is divided by, and so must not come near 0


class SmallNetwork(nn.Module):
    layout: Layout

    def example(self) -> dict[str, Tensor]:
        """Inputs of the right kinds, by name."""
        raise NotImplementedError

    def for_ranker(self) -> Network:
        @torch.no_grad()
        def run(*inputs: Floats) -> Floats:
            values: Floats = self(*map(torch.from_numpy, inputs)).numpy()
            return values

        return Network(self.layout, run)


class Reranker(SmallNetwork):
    """Two layers on each candidate; the second also sees the most that any candidate has.

    It starts as the softmax of the model's own scores.
    """

    # These few weights act on every query, so even a small validation set may move them far.
    overall_weights = ("rest_bias", "linear")

    def __init__(self, layout: Layout, relation_count: int, wide: int = 64, narrow: int = 32):
        super().__init__()
        self.layout, self._gap = layout, layout.features.index(SCORE_GAP)
        context, features = len(layout.query_features), len(layout.features)
        self.context_means, self.context_scales = _unscaled(context)
        self.feature_means, self.feature_scales = _unscaled(features)
        self.context = _random(context, wide)
        self.relations, self.bias = _zeros(2 * relation_count, wide), _zeros(wide)
        self.first, self.second = _random(features, wide), _random(wide, narrow)
        self.pool, self.pool_bias = _random(2 * wide, narrow, gain=1 / 4), _zeros(narrow)
        self.output, self.rest, self.rest_bias = _zeros(narrow, 1), _zeros(narrow, 1), _zeros(1)
        self.linear, self.relation_linear = _zeros(features), _zeros(2 * relation_count, features)

    def forward(
        self, relations: Tensor, query_features: Tensor, features: Tensor, is_present: Tensor
    ) -> Tensor:
        context = (query_features - self.context_means) * self.context_scales
        query = context @ self.context + functional.embedding(relations, self.relations) + self.bias
        features = (features - self.feature_means) * self.feature_scales  # [B, P, F]
        hidden = (features @ self.first + query[:, None]).relu() * is_present[:, :-1, None]
        pooled = torch.cat([hidden.amax(dim=1), query.relu()], dim=1) @ self.pool + self.pool_bias
        hidden = (hidden @ self.second + pooled[:, None]).relu()
        linear = self.linear + functional.embedding(relations, self.relation_linear)  # [B, F]
        logits = (hidden @ self.output + features @ linear[:, :, None]).squeeze(2)
        logits = torch.cat([logits, pooled.relu() @ self.rest + self.rest_bias], dim=1)
        return torch.where(is_present, logits, _ABSENT)

    def example(self) -> dict[str, Tensor]:
        layout = self.layout
        size = layout.candidates
        return Inputs(
            torch.zeros(_BATCH, dtype=torch.int64),
            torch.zeros(_BATCH, len(layout.query_features)),
            torch.zeros(_BATCH, size, len(layout.features)),
            torch.ones(_BATCH, size + 1, dtype=torch.bool),
        )._asdict()

    def scale_inputs(self, query_features: Tensor, features: Tensor) -> None:
        """From samples [N, Q] and [M, F]."""
        _scale(query_features, self.context_means, self.context_scales)
        _scale(features, self.feature_means, self.feature_scales)
        mean, scale = self.feature_means[self._gap], self.feature_scales[self._gap]
        self.linear[self._gap] = 1 / scale.clip(min=0.1)
        self.rest_bias[0] = -self.linear[self._gap] * mean * scale

    def temper(self, log_scale: Tensor, shift: Tensor) -> None:
        """Scale all logits alike and shift that of the other entities, which changes no order."""
        for weight in (self.output, self.linear, self.relation_linear, self.rest, self.rest_bias):
            weight.mul_(log_scale.exp())
        self.rest_bias.add_(shift)


class Calibrator(SmallNetwork):
    """From an answer's score to the chance that it is true. It never changes a query's order.

    It learns the odds that an answer is a validation fact. If the graph lacks as many facts as were
    hidden, those odds are the chance that an answer which is still unknown is true (after Elkan and
    Noto, 2008). Odds above 1 show that it lacks fewer, so the chance levels off there.
    """

    def __init__(self, layout: Layout, relation_count: int, width: int = 48) -> None:
        super().__init__()
        self.layout, features = layout, len(layout.query_features) + len(layout.features)
        self.means, self.scales = _unscaled(features)
        self.first, self.first_bias = _random(features, width), _zeros(width)
        self.relations = _zeros(2 * relation_count, width)
        self.second, self.second_bias = _random(width, width), _zeros(width)
        self.output, self.linear, self.bias = _zeros(width, 2), _zeros(features, 2), _zeros(2)
        # For each validation fact of a relation, the others that were hidden and are now known.
        self.given_back = nn.Buffer(torch.zeros(2 * relation_count, 1))
        # How much surer it seems than it should: once those are known, or if more were hidden.
        self.inflation = nn.Buffer(torch.ones(2 * relation_count, 1))
        # Whether its examples lacked facts just as its queries will, so that hidden means true.
        self.is_direct = nn.Buffer(torch.zeros(1))
        # A correction of the log odds, from facts that a user has checked.
        self.checked_slope = nn.Buffer(torch.ones(1))
        self.checked_linear = nn.Buffer(torch.zeros(features, 1))
        self.checked_shifts = nn.Buffer(torch.zeros(2 * relation_count, 1))

    @staticmethod
    def layout_after(reranker: Reranker | None) -> Layout:
        features = reranker.layout.features if reranker else ()
        names = names_of(SUMMARY_BLOCKS)
        return Layout(from_model=_SUMMARISED, from_rules=0, features=features, query_features=names)

    def forward(
        self, relations: Tensor, features: Tensor, best_scores: Tensor, scores: Tensor
    ) -> Tensor:
        logits = self.hidden_logits(relations, features, scores - best_scores)
        logits = self.true_logits(relations, logits)
        shifts = self.standard(features) @ self.checked_linear
        shifts = shifts + functional.embedding(relations, self.checked_shifts)
        probabilities = MOST_PROBABILITY * _sigmoid(self.checked_slope * logits + shifts)
        return probabilities.clip(min=LEAST_PROBABILITY)

    def standard(self, features: Tensor) -> Tensor:
        return ((features - self.means) * self.scales).clip(-_FARTHEST, _FARTHEST)

    def hidden_logits(self, relations: Tensor, features: Tensor, gaps: Tensor) -> Tensor:
        """The log odds [B, K] of being a validation fact."""
        standard = self.standard(features)
        hidden = standard @ self.first + functional.embedding(relations, self.relations)
        hidden = ((hidden + self.first_bias).relu() @ self.second + self.second_bias).relu()
        outputs = hidden @ self.output + standard @ self.linear + self.bias
        best, scale = outputs[:, :1], outputs[:, 1:].clip(-_MAX_LOG_SCALE, _MAX_LOG_SCALE).exp()
        # A small graph has too few examples to teach what its counts already show.
        named = {n: features[:, at : at + 1] for at, n in enumerate(self.layout.query_features)}
        growth, habit = ((named[name] - _RARE).clip(max=0.0) for name in _RARE_FEATURES)
        # But a new entity may well lack all of a query's answers at once.
        best = best + habit + growth * (1 - self.is_direct * named["asked_has_none"])
        logits: Tensor = best + scale * gaps.clip(_LOWEST_GAP, 0.0)
        return logits

    def true_logits(self, relations: Tensor, hidden_logits: Tensor) -> Tensor:
        """The log odds of being true, if no fact has been checked."""
        others = functional.embedding(relations, self.given_back)
        odds = hidden_logits.clip(math.log(LEAST_PROBABILITY), 5.0).exp()
        # The other hidden facts counted as false in fitting, and are no longer on offer.
        odds = (1 + others) * odds / (1 - others * odds).clip(min=_LEAST_LEFT)
        odds = odds / functional.embedding(relations, self.inflation)
        # The chance is odds / √(1 + odds²): the odds while they are small, and never 1.
        logits = torch.log(odds * (odds + torch.sqrt(1 + odds.square())))
        return logits + self.is_direct * (hidden_logits - logits)

    def example(self) -> dict[str, Tensor]:
        relations = torch.zeros(_BATCH, dtype=torch.int64)
        summary = Summary(relations, torch.zeros(_BATCH, len(self.means)), torch.zeros(_BATCH, 1))
        return summary._asdict() | {"scores": torch.zeros(_BATCH, _BATCH + 1)}

    def scale_inputs(self, features: Tensor) -> None:
        _scale(features, self.means, self.scales)


def _sigmoid(logits: Tensor) -> Tensor:
    """ONNX Runtime's own is too coarse near 0."""
    return 1 / (1 + (-logits).clip(max=60.0).exp())


def _scale(values: Tensor, means: Tensor, scales: Tensor) -> None:
    """To about unit spread. A constant input is ignored."""
    spread = values.std(dim=0, correction=0)
    means.copy_(values.mean(dim=0))
    scales.copy_((spread > 1e-6) / spread.clip(min=0.1))


def _unscaled(size: int) -> tuple[Tensor, Tensor]:
    return nn.Buffer(torch.zeros(size)), nn.Buffer(torch.ones(size))


def _zeros(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(shape))


def _random(inputs: int, outputs: int, gain: float = 1) -> nn.Parameter:
    return nn.Parameter(torch.randn(inputs, outputs) * gain / math.sqrt(inputs))
