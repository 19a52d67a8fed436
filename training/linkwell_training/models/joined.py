"""Several models as one wider model: their tables side by side, and their scores averaged."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from linkwell_training.models.model import Model, Weights

_PREFIX, _SAY = "joined.", "say"


class Member(NamedTuple):
    number: int  # 0 for a run's first model, and from 1 for those of its `join` setting
    model: Model
    say: float = 1.0  # how much its score counts, beside the first's

    def copy_weights(self) -> Weights:
        return stored_as(self.number, self.model.copy_weights(), self.say)


class Joined(nn.Module):
    """It scores like a model. Each member trains alone."""

    def __init__(self, members: Sequence[Member]) -> None:
        super().__init__()
        self.members, self.models = members, nn.ModuleList(own.model for own in members)

    @property
    def embedding_width(self) -> int:
        """An entity's vector is the first model's."""
        return self.members[0].model.embedding_width

    def table(self) -> Tensor:
        return torch.cat([own.model.table() for own in self.members], dim=1)

    def encoder(self) -> nn.Module:
        return _Encoder(self.members, [own.model.encoder() for own in self.members])

    def exported_encoder(self) -> nn.Module:
        return _Encoder(self.members, [own.model.exported_encoder() for own in self.members])


AnyModel = Model | Joined


class _Encoder(nn.Module):
    def __init__(self, members: Sequence[Member], encoders: Sequence[nn.Module]) -> None:
        super().__init__()
        self.encoders, total = nn.ModuleList(encoders), sum(own.say for own in members)
        self._widths = [own.model.table_width for own in members]
        self._shares = [own.say / total for own in members]
        self.eval()

    def forward(self, rows: Tensor, relations: Tensor) -> Tensor:
        parts = zip(self.encoders, rows.split(self._widths, dim=1), self._shares, strict=True)
        return torch.cat([share * encode(own, relations) for encode, own, share in parts], dim=1)


def joined(members: Sequence[Member]) -> AnyModel:
    return Joined(members) if members[1:] else members[0].model


def members_of(model: AnyModel) -> Sequence[Member]:
    return model.members if isinstance(model, Joined) else [Member(0, model)]


def stored_as(number: int, weights: Weights, say: float) -> Weights:
    """A member's weights, under the names that they have among those of all."""
    if not number:
        return weights
    own = weights | {_SAY: torch.tensor(say, dtype=torch.float64)}
    return {f"{_PREFIX}{number}.{name}": tensor for name, tensor in own.items()}


def by_member(weights: Weights) -> dict[int, tuple[Weights, float]]:
    """Each one's own weights and its say, in order."""
    members: dict[int, Weights] = {}
    for key, tensor in weights.items():
        _, number, name = key.split(".", 2) if key.startswith(_PREFIX) else ("", "0", key)
        members.setdefault(int(number), {})[name] = tensor
    return {number: (own, float(own.pop(_SAY, 1.0))) for number, own in sorted(members.items())}
