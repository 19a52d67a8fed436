"""What a run keeps beside its model: rules, and the networks that were fitted on validation."""

from dataclasses import dataclass, field, replace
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
from linkwell_core.side import storage as side_storage
from linkwell_core.side.information import NOTHING_BESIDE, SideInformation
from linkwell_training.reranking.networks import Calibrator, Reranker, SmallNetwork
from linkwell_training.side.text_model import TextNetwork

_SIDE, _TEXT = "side", "text"


@dataclass(frozen=True)
class Reranking:
    rules: Rules
    reranker: Reranker | None = None  # only if it helps
    # By name. There are none if there were too few facts to fit on.
    calibrators: dict[str, Calibrator] = field(default_factory=dict)
    for_new_entities: dict[str, SmallNetwork] = field(default_factory=dict)
    side: SideInformation = NOTHING_BESIDE
    text_network: TextNetwork | None = None  # that of the side's text

    @classmethod
    def from_stored(cls, tensors: dict[str, Tensor], state: Any, relation_count: int) -> Self:
        tensors, state = format4.convert_reranking(tensors, state)
        networks: dict[str, Any] = {}
        side, text_network = _side_from(tensors, state.pop(_SIDE, None), relation_count)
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
        return cls(
            Rules(**rules), networks.pop(RERANKER, None), calibrators, networks, side, text_network
        )

    def to_stored(self) -> tuple[dict[str, Tensor], Any]:
        """Tensors, and JSON that goes with them."""
        rules = vars(self.rules).items()
        tensors = {f"rules/{name}": torch.tensor(own).contiguous() for name, own in rules}
        for name, network in self.networks.items():
            tensors |= network.state_dict(prefix=f"{name}/")
        arrays, schema = side_storage.to_stored(self.side)
        tensors |= {f"{_SIDE}/{name}": torch.tensor(own) for name, own in arrays.items()}
        if self.text_network:
            tensors |= self.text_network.state_dict(prefix=f"{_TEXT}/")
        return tensors, msgspec.to_builtins(self.layouts | ({_SIDE: schema} if self.side else {}))

    def without_text(self) -> Self:
        return replace(self, side=replace(self.side, text=None, texts=()), text_network=None)

    @property
    def networks(self) -> dict[str, SmallNetwork]:
        reranker = {RERANKER: self.reranker} if self.reranker else {}
        return {**reranker, **self.calibrators, **self.for_new_entities}

    @property
    def layouts(self) -> dict[str, Layout]:
        return {name: network.layout for name, network in self.networks.items()}

    def ranker(self, scorer: Scorer, knowledge: Knowledge) -> Ranker:
        networks = {name: network.for_ranker() for name, network in self.networks.items()}
        return Ranker(scorer, knowledge, self.rules, networks, self.side)


def _side_from(
    tensors: dict[str, Tensor], schema: Any, relation_count: int
) -> tuple[SideInformation, TextNetwork | None]:
    if schema is None:
        return NOTHING_BESIDE, None
    arrays, network = {n: own.numpy() for n, own in group_of(tensors, _SIDE).items()}, None
    if weights := group_of(tensors, _TEXT):
        with torch.device("meta"):
            network = TextNetwork(arrays["sentences"].shape[1], relation_count).eval()
        network.load_state_dict(weights, assign=True)
    schema = msgspec.convert(schema, side_storage.Schema)
    return side_storage.from_stored(arrays, schema, network.run if network else None), network
