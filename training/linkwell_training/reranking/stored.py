"""What a run keeps beside its model: rules, and the networks that were fitted on validation."""

from dataclasses import dataclass, field
from typing import Any, Self

import msgspec
import torch
from torch import Tensor

from linkwell_core import format4
from linkwell_core.arrays import group_of
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.ranking.network import (
    CALIBRATOR,
    RERANKED_CALIBRATOR,
    RERANKER,
    RERANKERS,
    Layout,
)
from linkwell_core.ranking.ranker import Ranker
from linkwell_core.ranking.scorer import Scorer
from linkwell_core.rules.rules import Rules
from linkwell_training.reranking.networks import Calibrator, Reranker, SmallNetwork


@dataclass(frozen=True)
class Reranking:
    rules: Rules
    reranker: Reranker | None = None  # only if it helps
    # By name. There are none if there were too few facts to fit on.
    calibrators: dict[str, Calibrator] = field(default_factory=dict)
    for_new_entities: dict[str, SmallNetwork] = field(default_factory=dict)

    @classmethod
    def from_stored(cls, tensors: dict[str, Tensor], state: Any, relation_count: int) -> Self:
        tensors, state = format4.convert_reranking(tensors, state)
        networks: dict[str, Any] = {}
        for name, layout in msgspec.convert(state, dict[str, Layout]).items():
            with torch.device("meta"):
                networks[name] = (Reranker if name in RERANKERS else Calibrator)(
                    layout, relation_count
                )
            networks[name].load_state_dict(group_of(tensors, name), assign=True)
        rules = {name: own.numpy() for name, own in group_of(tensors, "rules").items()}
        calibrators = {
            n: networks.pop(n) for n in (CALIBRATOR, RERANKED_CALIBRATOR) if n in networks
        }
        return cls(Rules(**rules), networks.pop(RERANKER, None), calibrators, networks)

    def to_stored(self) -> tuple[dict[str, Tensor], Any]:
        """Tensors, and JSON that goes with them."""
        rules = vars(self.rules).items()
        tensors = {f"rules/{name}": torch.tensor(own).contiguous() for name, own in rules}
        for name, network in self.networks.items():
            tensors |= network.state_dict(prefix=f"{name}/")
        return tensors, msgspec.to_builtins(self.layouts)

    @property
    def networks(self) -> dict[str, SmallNetwork]:
        reranker = {RERANKER: self.reranker} if self.reranker else {}
        return {**reranker, **self.calibrators, **self.for_new_entities}

    @property
    def layouts(self) -> dict[str, Layout]:
        return {name: network.layout for name, network in self.networks.items()}

    def ranker(self, scorer: Scorer, knowledge: Knowledge) -> Ranker:
        networks = {name: network.for_ranker() for name, network in self.networks.items()}
        return Ranker(scorer, knowledge, self.rules, networks)
