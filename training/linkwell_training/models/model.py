"""What every model family is: an encoder of queries, and a table of entities."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

from linkwell_training.data.batches import Batch

Weights = dict[str, Tensor]


def rows_of(table: Tensor, ids: Tensor) -> Tensor:
    """Unlike indexing, this sums gradients in a fixed order, and keeps them sparse."""
    return functional.embedding(ids, table, sparse=True)


class Model(nn.Module, ABC):
    """The relation table includes the reciprocals."""

    def __init__(self, entities: Tensor, relations: Tensor, has_bias: bool = False) -> None:
        super().__init__()
        self.entities = nn.Parameter(entities)
        self.relations = nn.Parameter(relations)
        self.bias = nn.Parameter(torch.zeros(len(entities))) if has_bias else None

    @abstractmethod
    def encode(self, vectors: Tensor, relations: Tensor) -> Tensor:
        """The entities' own vectors [B, D], and relation ids [B], to query vectors [B, D]."""

    def forward(
        self, entities: Tensor, relations: Tensor, candidates: Tensor | None = None
    ) -> Tensor:
        """Scores [B, E] of all entities, or [B, N] of `candidates` [N]."""
        queries = self.encode(rows_of(self.entities, entities), relations)
        if candidates is None:
            return functional.linear(queries, self.entities, self.bias)
        bias = None if self.bias is None else self.bias[candidates]
        return functional.linear(queries, rows_of(self.entities, candidates), bias)

    def penalty(self, batch: Batch) -> Tensor | float:
        """What the family adds to a batch's loss."""
        return 0.0

    def constrain(self, changed: Tensor | None = None) -> None:
        """Put the weights within the family's bounds. A step `changed` these entities, or any."""

    @property
    def embedding_width(self) -> int:
        return self.entities.shape[1]

    @property
    def table_width(self) -> int:
        return self.embedding_width + (self.bias is not None)

    @property
    def values_per_query(self) -> int:
        """About how many values the encoder holds for each query of a training batch."""
        return 4 * self.embedding_width

    def copy_weights(self) -> Weights:
        return {name: tensor.to("cpu", copy=True) for name, tensor in self.state_dict().items()}

    @torch.no_grad()
    def start_from_answer_rates(self, rates: Tensor) -> None:
        """Begin by scoring each entity at how often it is an answer [E], to save learning that."""
        if self.bias is not None:
            self.bias.copy_(rates.logit())

    def table(self) -> Tensor:
        """Each entity's vector [E, D], then its bias if it has one."""
        if self.bias is None:
            return self.entities.detach()
        return torch.cat([self.entities, self.bias[:, None]], dim=1).detach()

    def encoder(self) -> nn.Module:
        return Encoder(self).eval()

    def exported_encoder(self) -> nn.Module:
        """`encoder`, or a faster form of it."""
        return self.encoder()


class Encoder(nn.Module):
    """From rows of a model's `table()` to vectors whose product with it gives the scores."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, rows: Tensor, relations: Tensor) -> Tensor:
        if self.model.bias is None:
            return self.model.encode(rows, relations)
        return functional.pad(self.model.encode(rows[:, :-1], relations), (0, 1), value=1.0)
