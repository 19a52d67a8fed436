"""The settings of a run, their defaults for a graph, and settings files."""

import tomllib
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec
import tomli_w
from msgspec import Meta

from linkwell_core.errors import InputError
from linkwell_core.system.durations import parse_duration
from linkwell_core.system.files import write_bytes
from linkwell_training.data.shape import Shape
from linkwell_training.models.families import FAMILIES, MODELS
from linkwell_training.models.family import Family
from linkwell_training.runs.values import (
    Changes,
    Count,
    Positive,
    Share,
    Table,
    Weight,
    about,
    changed,
    flattened,
)

SETTINGS_FILE = "settings.toml"  # what a search or an alignment leaves for --config
_DEFAULT_TIME_LIMIT = 20 * 60

_ModelName: Any = Literal[tuple(MODELS)]
_Seed = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_BatchSize = Annotated[int, Meta(ge=2, le=10**9)]  # batch norm needs two
_Sample = Annotated[int, Meta(ge=0, le=10**9)]
_Power = Annotated[float, Meta(ge=0, lt=2)]
_Loss = Literal["softmax", "bce"]
_Schedule = Literal["linear", "constant"]
# A table for each family, under its name. Being keywords, they come after the other settings.
_TABLES = [(family.name, family.settings, family.settings()) for family in FAMILIES]
_FamilyTables: Any = msgspec.defstruct("_FamilyTables", _TABLES, bases=(Table,), kw_only=True)


class Settings(_FamilyTables):  # type: ignore[misc]
    model: Annotated[_ModelName, about("The model to train.")] = "acre-parallel"
    seed: Annotated[_Seed, about("Seeds the split, the first weights and the batches.")] = 0
    time_limit: Annotated[Positive | None, about("For the whole command, such as 20m.")] = None
    epochs: Annotated[Count | None, about("The most passes over the training facts.")] = None
    patience: Annotated[Count, about("Validations without a gain before training ends.")] = 10
    tolerance: Annotated[Share, about("Earlier weights need this lead in MRR to be kept.")] = 0.0
    loss: Annotated[_Loss, about("Cross-entropy over entities, or binary for each.")] = "softmax"
    negatives: Annotated[_Sample, about("Wrong answers sampled for a batch; 0 takes all.")] = 0
    sampled_answers: Annotated[Count, about("A query's most answers in a sampled softmax.")] = 32
    sparse_updates: Annotated[bool, about("A step changes only the entities it read.")] = False
    mixed_precision: Annotated[bool, about("Multiply in bfloat16, on a GPU that can.")] = True
    label_smoothing: Annotated[Share, about("The target's share spread over all entities.")] = 0.1
    answer_weighting: Annotated[_Power, about("A query of n answers counts n to this power.")] = 0.9
    batch_size: Annotated[_BatchSize, about("Queries, or steps of walks, in a batch.")] = 256
    learning_rate: Annotated[Positive, about("The optimiser's peak rate.")] = 3e-3
    # An embedding's row gets a strong gradient only now and then, so it needs longer steps.
    embedding_rate: Annotated[Positive, about("Embeddings get this many times the rate.")] = 5.0
    schedule: Annotated[_Schedule, about("Whether the rate rises and falls, or stays.")] = "linear"
    weight_decay: Annotated[Weight, about("Shrinks embeddings and linear layers.")] = 0.1
    rerank: Annotated[bool, about("Fit a re-ranker, which is used if it helps.")] = True

    @property
    def family(self) -> Family:
        return MODELS[self.model]

    @property
    def own(self) -> Any:
        """The table of the model's family."""
        return getattr(self, self.family.name)

    @property
    def walk_length(self) -> int:
        """The predictions that one example makes. With 1, it is a query with all its answers."""
        return getattr(self.own, "walk_length", 1)

    @property
    def answers_per_visit(self) -> int | None:
        """Sampled softmax also samples a query's answers, or a hub would score them all."""
        return self.sampled_answers if self.negatives and self.loss == "softmax" else None

    def updated(self, changes: Changes) -> Self:
        if changes.get("time_limit") is not None:
            changes = changes | {"time_limit": parse_duration(changes["time_limit"])}
        return changed(self, changes)

    def in_use(self) -> Changes:
        """Without the tables of other families."""
        unused = {family.name for family in FAMILIES} - {self.family.name}
        return {name: v for name, v in msgspec.to_builtins(self).items() if name not in unused}

    def flat(self) -> Changes:
        return flattened(self.in_use())


def settings_for(shape: Shape, *chosen: Changes) -> Settings:
    """The `chosen` settings, each over the last, over their model's defaults for this graph."""
    if shape.is_huge:  # where AcrE would not get through one epoch
        chosen = ({"model": "complex"}, *chosen)
    settings = reduce(Settings.updated, chosen, Settings())
    common: Changes = {"time_limit": _DEFAULT_TIME_LIMIT if settings.epochs is None else None}
    if shape.is_huge:
        common |= {"sparse_updates": True, "sampled_answers": 2}
    for _ in range(2):  # one default may follow from another
        defaults = settings.family.defaults(shape, settings)
        settings = reduce(Settings.updated, [common, defaults, *chosen], Settings())
    return settings


def read_settings_file(path: Path) -> Changes:
    try:
        changes = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        Settings().updated(changes)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, InputError) as error:
        raise InputError(f"{path}: {error}") from error
    return changes


def write_settings_file(path: Path, settings: Settings) -> None:
    """A file that trains the same model, for as long as its reader chooses."""
    tables = {k: v for k, v in settings.in_use().items() if k != "time_limit" and v is not None}
    write_bytes(path, tomli_w.dumps(tables).encode())
