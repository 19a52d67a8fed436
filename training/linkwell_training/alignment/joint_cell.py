"""Trains an Interstellar cell on walks over both graphs, joined at the seed pairs."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from linkwell_core.arrays import Ids, Mask
from linkwell_core.errors import ModelError
from linkwell_core.evaluation.metrics import Metrics
from linkwell_training.alignment.evidence import Vectors
from linkwell_training.alignment.graphs import Sides, unpaired
from linkwell_training.alignment.matching import match_by_cosine
from linkwell_training.alignment.neighbourhoods import unit_rows
from linkwell_training.data.batches import Batch
from linkwell_training.data.walks import Bias, Walker, Walks
from linkwell_training.fit.hardware import check_memory
from linkwell_training.fit.loop import TrainingLoop
from linkwell_training.models.cell import Cell
from linkwell_training.models.interstellar import InterstellarSettings, Recurrence
from linkwell_training.models.model import Model, rows_of
from linkwell_training.runs.settings import Settings
from linkwell_training.runs.values import Changes

_CROSSING_BIAS = 0.9  # the paper's beta
_INITIAL_SCALE = 0.02
_L2 = 0.015
_BARRED = -40.0
_MIN_STEPS = 1000
_DEFAULTS = Settings(
    model="interstellar",
    negatives=1024,
    label_smoothing=0.0,
    batch_size=896,
    learning_rate=3e-3,
    weight_decay=0.0,
    interstellar=InterstellarSettings(
        width=128,
        dropout=0.3,
        walk_length=3,
        depth_bias=0.9,
        cell=Cell(
            relation_input="h",
            relation_combinator="gated",
            relation_activation="tanh",
            output_combinator="add",
            matrices=("W4", "W6"),
        ),
    ),
)


def alignment_settings(chosen: Changes, facts: int = 0, is_alone: bool = True) -> Settings:
    """The user's `chosen` settings over the defaults for two graphs with this many `facts`.

    A cell that only adds to propagation's evidence gains little from a long training.
    """
    settings = _DEFAULTS.updated(chosen)
    steps_per_epoch = 1 + 4 * facts * settings.walk_length // settings.batch_size
    epochs = max(12 if is_alone else 4, _MIN_STEPS // steps_per_epoch)
    return settings.updated({"epochs": settings.epochs or epochs})


class JointCell(Model):
    """Has a row for every entity of both sides; a seed pair uses its left entity's.

    One table serves input and output, so that an entity learns from both ends of its links.
    """

    relation_sides: Tensor
    barred: Tensor

    def __init__(self, relation_sides: Ids, barred: Mask, settings: InterstellarSettings) -> None:
        """`barred` [2, E] marks the entities that cannot follow a relation of each side."""
        width = settings.width
        super().__init__(
            torch.randn(barred.shape[1], width) * _INITIAL_SCALE,
            torch.randn(len(relation_sides), width) * _INITIAL_SCALE,
        )
        self.register_buffer("relation_sides", torch.from_numpy(relation_sides))
        self.register_buffer("barred", torch.from_numpy(barred) * _BARRED)
        self.norms = nn.ModuleDict({name: nn.BatchNorm1d(width) for name in "srv"})
        self.recurrence = Recurrence(settings.cell, width)
        self.dropout = nn.Dropout(settings.dropout)

    def encode(self, vectors: Tensor, relations: Tensor) -> Tensor:
        """Walks [B, L] to each step's vector [B * L, D]."""
        s = self.norms["s"](vectors.flatten(0, -2))
        r = self.norms["r"](functional.embedding(relations.flatten(), self.relations))
        v = self.recurrence(*(self.dropout(x).view(*relations.shape, -1) for x in (s, r)))
        queries: Tensor = self.norms["v"](v.flatten(0, 1))
        return queries

    def forward(
        self, entities: Tensor, relations: Tensor, candidates: Tensor | None = None
    ) -> Tensor:
        """The other graph's entities do not compete, or partners would be pushed apart."""
        barred = self.barred if candidates is None else self.barred[:, candidates]
        offsets = barred.index_select(0, self.relation_sides[relations.flatten()])
        return super().forward(entities, relations, candidates).add_(offsets)

    def penalty(self, batch: Batch) -> Tensor:
        """Wears away whatever the links do not explain, in which partners would differ."""
        return _L2 * rows_of(self.entities, batch.answers).square().sum(dim=1).mean()


def check_cell_fits(sides: Sides, settings: Settings, device: torch.device) -> None:
    relations = np.zeros(2 * sum(side.relation_count for side in sides), np.int64)
    barred = np.zeros((2, sum(map(len, sides))), np.bool_)
    with torch.device("meta"):
        model = JointCell(relations, barred, settings.interstellar)
    check_memory(settings, model, device)


class JointTask:
    """The two graphs as one, in which right entities and relations follow the left ones.

    `hidden` pairs are not among the `seeds`, and validate.
    """

    def __init__(
        self, sides: Sides, seeds: Ids, hidden: Ids, settings: Settings, device: torch.device
    ) -> None:
        self._sides, self._seeds, self._hidden = sides, seeds, hidden
        self._settings, self._device = settings, device
        left, right = sides
        self._offset = np.array([0, len(left)])
        self._rows = np.arange(len(left) + len(right))
        self._rows[seeds[:, 1] + len(left)] = seeds[:, 0]
        shift = np.array([len(left), left.relation_count, len(left)])
        facts = np.concatenate([left.facts, right.facts + shift])
        facts[:, ::2] = self._rows[facts[:, ::2]]

        is_seed = np.isin(np.arange(len(self._rows)), seeds[:, 0])
        bias = Bias(settings.interstellar.depth_bias, _CROSSING_BIAS, is_seed)
        walker = Walker(facts, len(self._rows), left.relation_count + right.relation_count, bias)
        self._relation_sides = np.tile(np.arange(2).repeat([s.relation_count for s in sides]), 2)
        is_left = np.arange(len(self._rows)) < len(left)
        self._barred = np.stack([~is_left, is_left & ~is_seed])
        self._walks = Walks(walker, settings.walk_length, settings.batch_size)
        self._partners = np.full(len(self._rows), -1)
        self._partners[hidden + self._offset] = (hidden + self._offset)[:, ::-1]
        self._hidden_links = np.flatnonzero(self._partners[walker.links[:, 0]] >= 0)

    def loop(self, cell: Cell, epochs: int, seconds: float) -> TrainingLoop:
        settings = self._settings.updated(cell.as_settings())
        torch.manual_seed(settings.seed)
        model = JointCell(self._relation_sides, self._barred, settings.interstellar)
        return TrainingLoop.lasting(model.to(self._device), self._walks, settings, epochs, seconds)

    @torch.no_grad()
    def loop_after(self, model: Model, joined: Ids, epochs: int, seconds: float) -> TrainingLoop:
        """Train on from a `model` for which the pairs `joined` were not yet seeds."""
        assert isinstance(model, JointCell)
        rows = torch.from_numpy(joined + self._offset).to(self._device)
        model.entities[rows[:, 0]] = model.entities[rows].mean(dim=1)
        model.barred.copy_(torch.from_numpy(self._barred) * _BARRED)
        return TrainingLoop.lasting(model, self._walks, self._settings, epochs, seconds)

    def validation_batch(self, rng: np.random.Generator) -> Batch:
        """Walks from hidden entities, each read as if it began at that entity's partner."""
        count = max(2, self._settings.batch_size // self._settings.walk_length)
        batch = self._walks.batch(rng.choice(self._hidden_links, count), rng)
        entities = batch.entities.numpy().copy()
        entities[:, 0] = self._partners[entities[:, 0]]
        return replace(batch, entities=torch.from_numpy(entities))

    def metrics(self, model: Model) -> Metrics:
        """Of the hidden pairs, by cosine among the entities that are not seeds."""
        free = np.sort(self._hidden[:, 0]), unpaired(self._sides, self._seeds)[1]
        matching = match_by_cosine(self.vectors(model), free, lambda _: None)
        return matching.metrics(self._hidden, balanced=False)

    def vectors(self, model: Model) -> Vectors:
        if not model.entities.isfinite().all():
            raise ModelError("the cell's weights are no longer finite")
        vectors = unit_rows(model.entities.detach().cpu().numpy()[self._rows])
        return vectors[: len(self._sides[0])], vectors[len(self._sides[0]) :]
