"""A fitted network as the ranker sees it, whether PyTorch or ONNX Runtime runs it."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

CALIBRATOR, RERANKER = "calibrator", "reranker"
# The model's candidates for the re-ranker. An approximate search is tuned to find this many.
RERANKED_DEPTH = 96


class Layout(Struct, frozen=True, kw_only=True):
    """What a network is shown, and what its logits mean."""

    from_model: Annotated[int, Meta(ge=2, le=4096)]  # candidates
    from_rules: Annotated[int, Meta(ge=0, le=4096)]
    features: tuple[str, ...]
    query_features: tuple[str, ...]
    reorders: bool  # if not, it only gives probabilities to the model's own order
    # Of the power law by which the entities past the candidates share the remaining probability.
    tail_exponent: float = 1.0


class Inputs(NamedTuple):
    """As NumPy's arrays or as PyTorch's."""

    relations: Any  # [B]
    query_features: Any  # [B, Q]
    features: Any  # [B, P, F]
    is_present: Any  # [B, P + 1]: whether a place has a candidate, and whether there are others


class Network(NamedTuple):
    layout: Layout
    # [B, P + 1]: one for each candidate, and one for all the other entities.
    logits: Callable[[Inputs], Any]
