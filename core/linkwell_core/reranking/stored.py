"""What a run or a bundle keeps beside its model: rules, and the networks fitted on validation."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from linkwell_core.arrays import Floats
from linkwell_core.graph.links import Links
from linkwell_core.reranking.networks import Weights
from linkwell_core.reranking.pools import Judge
from linkwell_core.rules.rules import Rules


@dataclass(frozen=True)
class Reranking:
    rules: Rules
    calibration: Weights  # empty if there were too few validation facts
    network: Weights  # empty unless re-ranking is on

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray[Any]]) -> Self:
        groups: dict[str, Weights] = {field.name: {} for field in fields(cls)}
        for key, array in arrays.items():
            group, name = key.split("/")
            groups[group][name] = array
        return cls(Rules(**groups["rules"]), groups["calibration"], groups["network"])

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        groups = vars(self) | {"rules": vars(self.rules)}
        return {
            f"{group}/{name}": np.ascontiguousarray(array)
            for group, arrays in groups.items()
            for name, array in arrays.items()
        }

    def judges(self, links: Links, table: Floats, width: int, rerank: bool = True) -> list[Judge]:
        """The calibrating judge and then the re-ranking one, as far as there are any."""
        self.rules.check(links.relation_count)
        judges = [Judge.calibrating(links, self.calibration)] if self.calibration else []
        if self.network and rerank:
            judges.append(Judge.reranking(links, self.rules, table, width, self.network))
        return judges
