"""Weighs the evidence for a pair, as learnt from seed pairs that propagation was not shown."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from linkwell_core.arrays import Floats, Ids
from linkwell_training.alignment.evidence import Evidence

_PRIOR_SCALE = 12
_HIDDEN_WIDTH = 32
_STEPS = 300
_BATCH_SIZE = 256
_LEARNING_RATE = 0.05
_PENALTY = 0.5  # against the sum of the losses, so that few pairs leave the prior nearly alone
_CHUNK_ROWS = 4096


class Ranker(nn.Module):
    """A fixed score, which serves when there is nothing to fit on, plus a learnt correction."""

    def __init__(self, evidence: Evidence, pairs: Ids) -> None:
        super().__init__()
        self.hidden = nn.Linear(evidence.features.shape[2], _HIDDEN_WIDTH)
        self.output = nn.Parameter(torch.zeros(_HIDDEN_WIDTH))
        rows = evidence.left.searchsorted(pairs[:, 0])
        found, places = (evidence.candidates[rows] == pairs[:, 1:]).nonzero()
        if len(found):
            self._fit(evidence.features[rows[found]], torch.from_numpy(places))

    def forward(self, features: Tensor) -> Tensor:
        return (
            _PRIOR_SCALE * features[..., 0] + functional.silu(self.hidden(features)) @ self.output
        )

    @torch.no_grad()
    def scores(self, evidence: Evidence) -> Floats:
        return torch.cat([self(part) for part in evidence.features.split(_CHUNK_ROWS)]).numpy()

    def _fit(self, features: Tensor, answers: Tensor) -> None:
        decay = 2 * _PENALTY / len(answers)
        optimiser = torch.optim.Adam(self.parameters(), weight_decay=decay, fused=True)
        for step in range(_STEPS):
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * (1 - step / _STEPS)
            batch = torch.randperm(len(answers))[:_BATCH_SIZE]
            optimiser.zero_grad()
            functional.cross_entropy(self(features[batch]), answers[batch]).backward()
            optimiser.step()
