"""ComplEx (Trouillon et al., 2016) with the N3 penalty (Lacroix et al., 2018) and a loss for
predicting the relation (Chen et al., 2021).

A vector holds its real parts, then its imaginary parts.
"""

import math
from typing import Annotated, Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from linkwell_training.data.batches import Batch
from linkwell_training.data.shape import Shape
from linkwell_training.models.family import Family, Ranges, around, bilinear_defaults, usual_epochs
from linkwell_training.models.model import Model, rows_of
from linkwell_training.runs.values import Changes, EvenSize, Share, Table, Weight, about

_INITIAL_SCALE = 0.01


class ComplexSettings(Table, frozen=True):
    width: Annotated[EvenSize, about("The size of a vector: real and imaginary parts.")] = 512
    n3: Annotated[Weight, about("The weight of the N3 penalty on large vectors.")] = 0.05
    relation_loss: Annotated[Weight, about("The weight of predicting the relation.")] = 0.1
    dropout: Annotated[Share, about("Dropout on the query vector.")] = 0.0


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
    def __init__(self, entity_count: int, relation_count: int, settings: Any) -> None:
        self._settings: ComplexSettings = settings.complex
        super().__init__(
            torch.randn(entity_count, self._settings.width) * _INITIAL_SCALE,
            torch.randn(relation_count, self._settings.width) * _INITIAL_SCALE,
        )
        self.dropout = nn.Dropout(self._settings.dropout)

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


def _defaults(shape: Shape, _: Any) -> Changes:
    own = {"n3": round(min(0.1, max(0.01, 0.0004 * math.sqrt(shape.entities))), 3)}
    if shape.is_dense:  # two entities are then often linked, and the question is how
        own = {"width": 1024, "n3": 0.02, "relation_loss": 2.0, "dropout": 0.3}
    elif shape.is_large:  # twice the width gains less there than a second model does
        own["width"] = 256
    rates = {"learning_rate": 0.01}
    if shape.is_huge:
        # Relations get a gradient at every step, and a high rate lets the penalty wipe them out.
        rates = {"learning_rate": 0.002, "embedding_rate": 50.0}
        own |= {"width": 128, "n3": 0.002}
    return bilinear_defaults(shape, epochs=usual_epochs(shape)) | rates | {"complex": own}


def _ranges(defaults: Any) -> Ranges:
    weights = around(defaults, "complex.n3", 3) | around(defaults, "complex.relation_loss", 4)
    return weights | {"complex.dropout": (0, 0.4)}


FAMILY = Family(
    name="complex",
    models=("complex",),
    label="ComplEx",
    colour="#0072b2",
    settings=ComplexSettings,
    build=ComplEx,
    defaults=_defaults,
    ranges=_ranges,
)
