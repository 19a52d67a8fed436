"""ComplEx (Trouillon et al., 2016) with the N3 penalty (Lacroix et al., 2018) and a loss for
predicting the relation (Chen et al., 2021).

A vector holds its real parts, then its imaginary parts.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from linkwell_training.data.batches import Batch
from linkwell_training.models.model import Model, rows_of
from linkwell_training.runs.settings import ComplexSettings

_INITIAL_SCALE = 0.01


def complex_product(left: Tensor, right: Tensor, conjugate_left: bool = False) -> Tensor:
    half = left.shape[-1] // 2
    (a, b), (c, d) = left.split(half, dim=-1), right.split(half, dim=-1)
    if conjugate_left:
        b = -b
    return torch.cat([a * c - b * d, a * d + b * c], dim=-1)


def _cubed_moduli(vectors: Tensor) -> Tensor:
    """The sum [B] of |z|³ over the complex numbers of each of `vectors` [B, D]."""
    real, imaginary = vectors.square().chunk(2, dim=1)
    return (real + imaginary).pow(1.5).sum(dim=1)


class ComplEx(Model):
    def __init__(self, entity_count: int, relation_count: int, settings: ComplexSettings) -> None:
        super().__init__(
            torch.randn(entity_count, settings.width) * _INITIAL_SCALE,
            torch.randn(relation_count, settings.width) * _INITIAL_SCALE,
        )
        self.dropout = nn.Dropout(settings.dropout)
        self._settings = settings

    def encode(self, vectors: Tensor, relations: Tensor) -> Tensor:
        product = complex_product(vectors, functional.embedding(relations, self.relations))
        queries: Tensor = self.dropout(product)
        return queries

    def penalty(self, batch: Batch) -> Tensor:
        """Both terms are per fact, so they take one answer of each query, at random."""
        pairs = torch.stack([batch.entities, batch.one_answer_each()])
        heads, tails = rows_of(self.entities, pairs)
        n3 = _cubed_moduli(heads) + _cubed_moduli(tails)
        n3 = n3 + _cubed_moduli(self.relations).index_select(0, batch.relations)
        losses = self._settings.n3 * n3
        if self._settings.relation_loss:
            scores = complex_product(heads, tails, conjugate_left=True) @ self.relations.T
            missed = functional.cross_entropy(scores, batch.relations, reduction="none")
            losses = losses + self._settings.relation_loss * missed
        return (losses * batch.weights).mean()
