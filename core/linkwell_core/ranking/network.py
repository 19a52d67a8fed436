"""The fitted networks as the ranker sees them, whether PyTorch or ONNX Runtime runs them."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from linkwell_core.graph.knowledge import Kind

# Each order of the answers has its calibrator: the model's own, and the re-ranker's.
RERANKER, CALIBRATOR, RERANKED_CALIBRATOR = "reranker", "calibrator", "reranked-calibrator"
# The re-ranker and the calibrator for queries about an entity that the model has not learnt.
NEW_NETWORKS = {
    Kind.NEWCOMER: ("newcomer-reranker", "newcomer-calibrator"),
    Kind.STRANGER: ("stranger-reranker", "stranger-calibrator"),
}
RERANKERS = RERANKER, *(reranker for reranker, _ in NEW_NETWORKS.values())
CALIBRATORS = CALIBRATOR, RERANKED_CALIBRATOR, *(own for _, own in NEW_NETWORKS.values())
# The most that a re-ranker takes from the model.
RERANKED_DEPTH = 96
# No probability is 0 or 1.
LEAST_PROBABILITY, MOST_PROBABILITY = 1e-12, 0.99


class Layout(Struct, frozen=True, kw_only=True):
    """What a network is shown."""

    from_model: Annotated[int, Meta(ge=2, le=4096)]  # candidates; for a calibrator, best answers
    from_rules: Annotated[int, Meta(ge=0, le=4096)]
    from_text: Annotated[int, Meta(ge=0, le=4096)] = 0
    from_nearby: Annotated[int, Meta(ge=0, le=4096)] = 0
    features: tuple[str, ...]  # for a calibrator: the re-ranker's, of the best answer alone
    query_features: tuple[str, ...]

    @property
    def candidates(self) -> int:
        return self.from_model + self.from_text + self.from_nearby + self.from_rules


class Inputs(NamedTuple):
    """The re-ranker's, as NumPy's arrays or as PyTorch's."""

    relations: Any  # [B]
    query_features: Any  # [B, Q]
    features: Any  # [B, P, F]
    is_present: Any  # [B, P + 1]: whether a place has a candidate, and whether there are others


class Summary(NamedTuple):
    """What a calibrator reads of each query, whichever of its answers it is asked about."""

    relations: Any  # [B]
    features: Any  # [B, Q + F]
    best_scores: Any  # [B, 1]


class Network(NamedTuple):
    """The re-ranker maps `Inputs` to logits [B, P + 1]: one for each candidate, and one for all the
    other entities. A calibrator maps a `Summary`, and any scores [B, K], to their probabilities.
    """

    layout: Layout
    run: Callable[..., Any]
