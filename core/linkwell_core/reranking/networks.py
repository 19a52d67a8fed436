"""The two small networks, written once for NumPy and for PyTorch, which fits them.

Each gives logits [B, P + 1]: one for each candidate of a pool, and one for all the others.
The re-ranker serves in a compiled form, which gives the same numbers.
"""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from linkwell_core.errors import DamagedError
from linkwell_core.native.library import NetworkArrays, addresses, library

Array = Any  # NumPy's or PyTorch's
Weights = dict[str, Array]

_ABSENT = -1e4
_MAX_LOG_SHARPNESS = 5
_COMPILED_COLUMNS = 32


class Inputs(NamedTuple):
    relations: Array  # [B]
    context: Array  # [B, Q]: what describes the query as a whole
    features: Array  # [B, P, F]; the last is the model's score, less the query's best
    present: Array  # [B, P + 1]: whether a place has a candidate, and whether there are others


def calibration_logits(xp: ModuleType, weights: Weights, inputs: Inputs) -> Array:
    """Scales a query's scores, and so keeps their order."""
    outputs = _query(weights, inputs).clip(min=0) @ weights["output"] + weights["output_bias"]
    sharpness = xp.exp(outputs[:, :1].clip(-_MAX_LOG_SHARPNESS, _MAX_LOG_SHARPNESS))
    logits = xp.concatenate([sharpness * inputs.features[:, :, -1], outputs[:, 1:]], axis=1)
    return xp.where(inputs.present, logits, _ABSENT)


def reranking_logits(xp: ModuleType, weights: Weights, inputs: Inputs) -> Array:
    """Two layers on each candidate; the second also sees the most that any in the pool has."""
    count, size, _ = inputs.features.shape
    query = _query(weights, inputs)  # [B, H]
    features = (inputs.features - weights["feature_means"]) * weights["feature_scales"]
    hidden = _times(features, weights["first"]) + query[:, None]
    hidden = hidden.clip(min=0) * inputs.present[:, :-1, None]  # [B, P, H]
    pool = xp.concatenate([xp.amax(hidden, axis=1), query.clip(min=0)], axis=1)
    pool = pool @ weights["pool"] + weights["pool_bias"]
    hidden = (_times(hidden, weights["second"]) + pool[:, None]).clip(min=0)
    linear = weights["linear"] + weights["relation_linear"][inputs.relations]  # [B, F]
    logits = _times(hidden, weights["output"]) + features @ linear[:, :, None]
    rest = pool.clip(min=0) @ weights["rest"] + weights["rest_bias"]
    logits = xp.concatenate([logits.reshape(count, size), rest], axis=1)
    return xp.where(inputs.present, logits, _ABSENT)


class CompiledReranker:
    """`reranking_logits` for pools of an even size."""

    def __init__(self, weights: Weights, features: int) -> None:
        wide, narrow = np.resize(weights["second"].shape, 2).tolist()
        shapes = {
            "feature_means": (features,),
            "feature_scales": (features,),
            "first": (features, wide),
            "pool": (2 * wide, narrow),
            "pool_bias": (narrow,),
            "second": (wide, narrow),
            "output": (narrow, 1),
            "rest": (narrow, 1),
            "rest_bias": (1,),
        }
        fits = all(weights[name].shape == shape for name, shape in shapes.items())
        if not fits or wide % _COMPILED_COLUMNS or narrow % _COMPILED_COLUMNS:
            raise DamagedError("the stored re-ranker's layers do not fit each other")
        self._weights, self._widths = weights, (features, wide, narrow)
        self._arrays = [np.ascontiguousarray(weights[name], np.float32) for name in shapes]
        self._network = NetworkArrays(self._widths, addresses(*self._arrays))

    def __call__(self, inputs: Inputs) -> Array:
        (count, size, features), weights = inputs.features.shape, self._weights
        query = _query(weights, inputs)
        linear = weights["linear"] + weights["relation_linear"][inputs.relations]
        assert (query.shape, linear.shape) == ((count, self._widths[1]), (count, features))
        logits = np.empty((count, size + 1), np.float32)
        library().judge_pools(
            self._network, count, query, linear, size, inputs.features, inputs.present, logits
        )
        return np.where(inputs.present, logits, _ABSENT)


def _query(weights: Weights, inputs: Inputs) -> Array:
    context = (inputs.context - weights["context_means"]) * weights["context_scales"]
    return context @ weights["context"] + weights["relations"][inputs.relations] + weights["bias"]


def _times(values: Array, matrix: Array) -> Array:
    """As one product; NumPy would make one for each query."""
    return (values.reshape(-1, len(matrix)) @ matrix).reshape(*values.shape[:2], -1)
