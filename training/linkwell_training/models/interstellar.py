"""Interstellar: a recurrent cell that reads a walk and predicts each next entity.

L is the number of steps in a walk. `cell.py` has the equations.
"""

import math
from typing import Annotated, Any

import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn import functional

from linkwell_training.data.shape import Shape
from linkwell_training.models.cell import Cell
from linkwell_training.models.complex import complex_product
from linkwell_training.models.family import Family, Ranges, around, bilinear_defaults, usual_epochs
from linkwell_training.models.model import Model
from linkwell_training.runs.values import Changes, EvenSize, Positive, Share, Table, about

_ACTIVATIONS = {"identity": lambda x: x, "tanh": torch.tanh, "sigmoid": torch.sigmoid}
_INITIAL_NORM = 0.3
_Length = Annotated[int, Meta(ge=1, le=100)]
_Bias = Annotated[float, Meta(gt=0, lt=1)]


class InterstellarSettings(Table, frozen=True):
    width: Annotated[EvenSize, about("The size of each of an entity's two vectors.")] = 256
    dropout: Annotated[Share, about("Dropout on the entity and relation vectors.")] = 0.2
    score_scale: Annotated[Positive, about("Scales scores, and so how sure the model is.")] = 8.0
    walk_length: Annotated[_Length, about("Steps in a training walk; 1 trains on queries.")] = 3
    depth_bias: Annotated[_Bias, about("How much walks lead away: the paper's alpha.")] = 0.7
    cell: Annotated[Cell, about("The architecture of the recurrent cell.")] = Cell()


class Recurrence(nn.Module):
    """The weights of `cell`.

    Built with every matrix it is a supernet: `cell` may then be swapped for any other with the
    same macro level, and they all share these weights.
    """

    def __init__(self, cell: Cell, width: int) -> None:
        super().__init__()
        self.cell = cell
        # From the identity, so that a cell with a matrix starts as the cell without it.
        self.matrices = nn.ParameterDict({name: torch.eye(width) for name in cell.matrices})
        gated = [p for p in ("entity", "relation", "output") if cell.combinator(p) == "gated"]
        self.gates = nn.ModuleDict({p: nn.Linear(2 * width, width, bias=False) for p in gated})

    def forward(self, entities: Tensor, relations: Tensor) -> Tensor:
        """The vectors [B, L, ..., D] of a walk's s and r to each step's v, in the same shape."""
        cell, outputs = self.cell, []
        steps = entities.unbind(1)
        state = steps[0]
        for entity, relation in zip(steps, relations.unbind(1), strict=True):
            inputs = {"s": entity, "h": state, "zero": None}
            if cell.reads_entity_output:
                joined = self._combine("entity", ("W1", entity), ("W2", state))
                inputs["Os"] = _ACTIVATIONS[cell.entity_activation](joined)
            joined = self._combine(
                "relation", ("W3", inputs[cell.relation_input]), ("W4", relation)
            )
            state = _ACTIVATIONS[cell.relation_activation](joined)
            outputs.append(
                self._combine("output", ("W5", inputs[cell.output_input]), ("W6", state))
            )
        return torch.stack(outputs, dim=1)

    def _combine(
        self, part: str, left: tuple[str, Tensor | None], right: tuple[str, Tensor]
    ) -> Tensor:
        b = self._transform(*right)
        if left[1] is None:
            return b
        a = self._transform(left[0], left[1])
        match self.cell.combinator(part):
            case "add":
                return a + b
            case "multiply":
                return a * b
            case "complex":
                return complex_product(a, b)
            case _:
                gate = torch.sigmoid(self.gates[part](torch.cat([a, b], dim=-1)))
                return a + gate * (b - a)

    def _transform(self, matrix: str, vectors: Tensor) -> Tensor:
        if matrix not in self.cell.matrices:
            return vectors
        return functional.linear(vectors, self.matrices[matrix])


class Interstellar(Model):
    """The cell as a link predictor, which answers a query with its first step.

    An entity's row is its output vector, then its input vector. One pass reads the input vector
    and scores against output vectors; a second swaps them and reads the reciprocal relation.
    """

    def __init__(self, entity_count: int, relation_count: int, settings: Any) -> None:
        own: InterstellarSettings = settings.interstellar
        width = own.width
        scale = _INITIAL_NORM / math.sqrt(width)
        super().__init__(
            torch.randn(entity_count, 2 * width) * scale, torch.randn(relation_count, width) * scale
        )
        self.recurrence = Recurrence(own.cell, width)
        self.dropout = nn.Dropout(own.dropout)
        self._width, self._score_scale = width, own.score_scale

    def encode(self, vectors: Tensor, relations: Tensor) -> Tensor:
        """Queries [B] to vectors [B, 2D], or walks [B, L] to each step's vector [B * L, 2D]."""
        if relations.ndim == 1:
            vectors, relations = vectors[:, None], relations[:, None]
        count, width = self.relations.shape[0], self._width
        directions = torch.stack([relations, (relations + count // 2) % count], dim=2)
        outputs, inputs = vectors.split(width, dim=2)
        # Rows have norm 1 at most. Scaled to entries near 1, products keep their size and the
        # activations are not linear.
        gain = math.sqrt(width)
        queries: Tensor = self.recurrence(
            self.dropout(torch.stack([inputs, outputs], dim=2) * gain),  # [B, L, 2, D]
            self.dropout(functional.embedding(directions, self.relations * gain)),
        )
        return queries.reshape(-1, 2 * width) * (self._score_scale / gain)

    @torch.no_grad()
    def constrain(self, changed: Tensor | None = None) -> None:
        entities = self.entities if changed is None else self.entities[changed]
        for table in (entities, self.relations):
            rows = table.view(-1, self._width)
            rows /= torch.linalg.vector_norm(rows, dim=1, keepdim=True).clamp_(min=1)
        if changed is not None:
            self.entities[changed] = entities

    @property
    def values_per_query(self) -> int:
        return 8 * self.embedding_width


def _defaults(shape: Shape, chosen: Any) -> Changes:
    own = {
        # Walks teach a cell to use its state. One that never reads it learns sooner without.
        "walk_length": 3 if chosen.interstellar.cell.reads_state else 1,
        "score_scale": 5.0 if shape.is_large else 10.0,
    }
    defaults = bilinear_defaults(
        shape, epochs=usual_epochs(shape) if chosen.walk_length == 1 else 8
    )
    if shape.is_huge:
        defaults["embedding_rate"], own["width"] = 20.0, 64
    elif shape.is_large:
        own["width"] = 128
    return defaults | {"learning_rate": 0.005, "interstellar": own}


def _ranges(defaults: Any) -> Ranges:
    ranges: Ranges = {"interstellar.dropout": (0, 0.5), "interstellar.walk_length": [1, 3]}
    return ranges | around(defaults, "interstellar.score_scale", 2)


FAMILY = Family(
    name="interstellar",
    models=("interstellar",),
    label="Interstellar",
    colour="#e69f00",
    settings=InterstellarSettings,
    build=Interstellar,
    defaults=_defaults,
    ranges=_ranges,
)
