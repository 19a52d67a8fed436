"""The two small networks that turn features into probabilities. Export writes them as ONNX.

Each gives logits [B, P + 1]: one for each of a query's candidates, and one for all other entities.
Both start as the softmax of the model's own scores.
"""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from linkwell_core.arrays import Floats
from linkwell_core.ranking.features import CANDIDATE_BLOCKS, QUERY_BLOCKS, names_of
from linkwell_core.ranking.features.model_score import SCORE_GAP
from linkwell_core.ranking.network import (
    CALIBRATOR,
    RERANKED_DEPTH,
    RERANKER,
    Inputs,
    Layout,
    Network,
)

_ABSENT = -1e4
MAX_LOG_SCALE = 5


class RankingNetwork(nn.Module, ABC):
    """What both have: inputs scaled to about unit spread, and a layer that reads the query."""

    usual_layout: ClassVar[Layout]
    # These few weights act on every query, so even a small validation set may move them far.
    overall_weights: ClassVar[tuple[str, ...]]

    def __init__(self, layout: Layout, relation_count: int, width: int) -> None:
        super().__init__()
        self.layout, self._gap = layout, layout.features.index(SCORE_GAP)
        context, features = len(layout.query_features), len(layout.features)
        self.context_means, self.context_scales = _unscaled(context)
        self.feature_means, self.feature_scales = _unscaled(features)
        self.context = _random(context, width)
        self.relations = _zeros(2 * relation_count, width)
        self.bias = _zeros(width)

    def forward(
        self, relations: Tensor, query_features: Tensor, features: Tensor, is_present: Tensor
    ) -> Tensor:
        context = (query_features - self.context_means) * self.context_scales
        query = context @ self.context + functional.embedding(relations, self.relations) + self.bias
        return torch.where(is_present, self.logits(query, relations, features, is_present), _ABSENT)

    @abstractmethod
    def logits(
        self, query: Tensor, relations: Tensor, features: Tensor, is_present: Tensor
    ) -> Tensor: ...

    @abstractmethod
    def temper(self, log_scale: Tensor, shift: Tensor) -> None:
        """Scale all logits alike and shift that of the other entities, which changes no order."""

    def scale_inputs(self, query_features: Tensor, features: Tensor) -> None:
        """From samples [N, Q] and [M, F]. A constant input is ignored."""
        for values, means, scales in (
            (query_features, self.context_means, self.context_scales),
            (features, self.feature_means, self.feature_scales),
        ):
            spread = values.std(dim=0, correction=0)
            means.copy_(values.mean(dim=0))
            scales.copy_((spread > 1e-6) / spread.clip(min=0.1))

    def for_ranker(self) -> Network:
        @torch.no_grad()
        def logits(inputs: Inputs) -> Floats:
            values: Floats = self(*map(torch.from_numpy, inputs)).numpy()
            return values

        return Network(self.layout, logits)


class Calibrator(RankingNetwork):
    """Scales a query's scores, and so keeps their order."""

    usual_layout = Layout(
        from_model=16,
        from_rules=0,
        features=(SCORE_GAP,),
        query_features=names_of(QUERY_BLOCKS),
        reorders=False,
    )
    overall_weights = ("output_bias",)

    def __init__(self, layout: Layout, relation_count: int, width: int = 16) -> None:
        super().__init__(layout, relation_count, width)
        self.output, self.output_bias = _zeros(width, 2), _zeros(2)

    def logits(
        self, query: Tensor, relations: Tensor, features: Tensor, is_present: Tensor
    ) -> Tensor:
        log_scale, others = (query.relu() @ self.output + self.output_bias).split(1, dim=1)
        scale = log_scale.clip(-MAX_LOG_SCALE, MAX_LOG_SCALE).exp()
        return torch.cat([scale * features[:, :, self._gap], others], dim=1)

    def temper(self, log_scale: Tensor, shift: Tensor) -> None:
        """Only at its start, when its outputs are their biases."""
        self.output_bias.copy_(torch.stack([log_scale, shift]))


class Reranker(RankingNetwork):
    """Two layers on each candidate; the second also sees the most that any candidate has."""

    usual_layout = Layout(
        from_model=RERANKED_DEPTH,
        from_rules=32,
        features=names_of(CANDIDATE_BLOCKS),
        query_features=names_of(QUERY_BLOCKS),
        reorders=True,
    )
    overall_weights = ("rest_bias", "linear")

    def __init__(self, layout: Layout, relation_count: int, wide: int = 64, narrow: int = 32):
        super().__init__(layout, relation_count, wide)
        features = len(layout.features)
        self.first, self.second = _random(features, wide), _random(wide, narrow)
        self.pool, self.pool_bias = _random(2 * wide, narrow, gain=1 / 4), _zeros(narrow)
        self.output, self.rest, self.rest_bias = _zeros(narrow, 1), _zeros(narrow, 1), _zeros(1)
        self.linear, self.relation_linear = _zeros(features), _zeros(2 * relation_count, features)

    def logits(
        self, query: Tensor, relations: Tensor, features: Tensor, is_present: Tensor
    ) -> Tensor:
        features = (features - self.feature_means) * self.feature_scales  # [B, P, F]
        hidden = (features @ self.first + query[:, None]).relu() * is_present[:, :-1, None]
        pooled = torch.cat([hidden.amax(dim=1), query.relu()], dim=1) @ self.pool + self.pool_bias
        hidden = (hidden @ self.second + pooled[:, None]).relu()
        linear = self.linear + functional.embedding(relations, self.relation_linear)  # [B, F]
        logits = (hidden @ self.output + features @ linear[:, :, None]).squeeze(2)
        return torch.cat([logits, pooled.relu() @ self.rest + self.rest_bias], dim=1)

    def scale_inputs(self, query_features: Tensor, features: Tensor) -> None:
        super().scale_inputs(query_features, features)
        mean, scale = self.feature_means[self._gap], self.feature_scales[self._gap]
        self.linear[self._gap] = 1 / scale.clip(min=0.1)
        self.rest_bias[0] = -self.linear[self._gap] * mean * scale

    def temper(self, log_scale: Tensor, shift: Tensor) -> None:
        for weight in (self.output, self.linear, self.relation_linear, self.rest, self.rest_bias):
            weight.mul_(log_scale.exp())
        self.rest_bias.add_(shift)


KINDS: dict[str, type[Calibrator] | type[Reranker]] = {CALIBRATOR: Calibrator, RERANKER: Reranker}


def _unscaled(size: int) -> tuple[Tensor, Tensor]:
    return nn.Buffer(torch.zeros(size)), nn.Buffer(torch.ones(size))


def _zeros(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(shape))


def _random(inputs: int, outputs: int, gain: float = 1) -> nn.Parameter:
    return nn.Parameter(torch.randn(inputs, outputs) * gain / math.sqrt(inputs))
