"""DistMult, as a family that a newcomer adds."""

from typing import Annotated

import torch

from linkwell_training.models.family import Family, bilinear_defaults
from linkwell_training.models.model import Model
from linkwell_training.runs.values import Positive, Size, Table, about


class ToySettings(Table, frozen=True):
    width: Annotated[Size, about("The size of a vector.")] = 8
    spread: Annotated[Positive, about("The size of the first weights.")] = 0.1


class Toy(Model):
    def __init__(self, entity_count, relation_count, settings):
        own = settings.toy
        sizes = entity_count, relation_count
        super().__init__(*(own.spread * torch.randn(size, own.width) for size in sizes))

    def encode(self, vectors, relations):
        return vectors * torch.nn.functional.embedding(relations, self.relations)


FAMILY = Family(
    name="toy",
    models=("toy",),
    label="Toy",
    colour="#123456",
    settings=ToySettings,
    build=Toy,
    defaults=lambda shape, _: bilinear_defaults(shape, 5) | {"toy.width": shape.entities // 4},
    ranges=lambda _: {"toy.spread": (0.2, 0.3)},
)
