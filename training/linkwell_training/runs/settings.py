"""The settings of a run, checked on construction. `defaults.py` adapts them to a graph."""

import tomllib
from dataclasses import asdict, dataclass, field, fields, is_dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any, Self

import tomli_w

from linkwell_core.errors import InputError
from linkwell_core.system.durations import parse_duration
from linkwell_core.system.files import write_bytes
from linkwell_training.models.cell import Cell
from linkwell_training.runs.checks import (
    check_choice,
    check_even_width,
    check_number,
    check_whole,
    invalid,
)

MODELS = ("acre-parallel", "acre-serial", "complex", "interstellar")
FAMILIES = ("complex", "interstellar", "acre")
LOSSES = ("softmax", "bce")
SCHEDULES = ("linear", "constant")
SETTINGS_FILE = "settings.toml"  # what a search or an alignment leaves for --config


@dataclass(frozen=True)
class AcreSettings:
    width: int = 200
    channels: int = 32
    dilations: tuple[int, ...] = (1, 2, 5)
    residual: bool = True
    combine: str = "concat"  # parallel only
    input_dropout: float = 0.2
    channel_dropout: float = 0.1
    hidden_dropout: float = 0.2

    def __post_init__(self) -> None:
        check_whole("acre.width", self.width, 1, 10_000)
        check_whole("acre.channels", self.channels, 1, 10_000)
        if not isinstance(self.dilations, tuple) or not self.dilations:
            raise invalid("acre.dilations", self.dilations, "a list such as [1, 2, 5]")
        for dilation in self.dilations:
            check_whole("each of acre.dilations", dilation, 1, 100)
        if not isinstance(self.residual, bool):
            raise invalid("acre.residual", self.residual, "true or false")
        check_choice("acre.combine", self.combine, ("concat", "add"))
        for name in ("input_dropout", "channel_dropout", "hidden_dropout"):
            check_number(f"acre.{name}", getattr(self, name), below=1)


@dataclass(frozen=True)
class ComplexSettings:
    width: int = 512  # real and imaginary parts together
    n3: float = 0.05
    relation_loss: float = 0.1
    dropout: float = 0.0

    def __post_init__(self) -> None:
        check_even_width("complex.width", self.width)
        check_number("complex.n3", self.n3)
        check_number("complex.relation_loss", self.relation_loss)
        check_number("complex.dropout", self.dropout, below=1)


@dataclass(frozen=True)
class InterstellarSettings:
    width: int = 256
    dropout: float = 0.2
    score_scale: float = 8.0  # rows have norm 1 at most, so this bounds how sure the model is
    walk_length: int = 3
    depth_bias: float = 0.7  # the paper's alpha
    cell: Cell = field(default_factory=Cell)

    def __post_init__(self) -> None:
        check_even_width("interstellar.width", self.width)
        check_number("interstellar.dropout", self.dropout, below=1)
        check_number("interstellar.score_scale", self.score_scale, positive=True)
        check_whole("interstellar.walk_length", self.walk_length, 1, 100)
        check_number("interstellar.depth_bias", self.depth_bias, below=1, positive=True)


@dataclass(frozen=True)
class Settings:
    model: str = MODELS[0]
    seed: int = 0
    # Training ends at whichever comes first; None is no bound.
    time_limit: float | None = None
    epochs: int | None = None
    patience: int = 10
    tolerance: float = 0.0  # later weights are kept unless validation was better by more than this
    loss: str = LOSSES[0]
    negatives: int = 0  # 0 scores every entity
    sampled_answers: int = 32  # the most that one visit to a query takes, with sampled softmax
    sparse_updates: bool = False  # whether a step changes only the entities that it read
    mixed_precision: bool = True  # on a GPU that has bfloat16
    label_smoothing: float = 0.1
    answer_weighting: float = 0.9  # a query with n answers counts n ** this times
    batch_size: int = 256
    learning_rate: float = 3e-3
    # An embedding's row gets a strong gradient only now and then, so it needs longer steps.
    embedding_rate: float = 5.0  # times `learning_rate`
    schedule: str = SCHEDULES[0]
    weight_decay: float = 0.1
    rerank: bool = True  # whether to fit a re-ranker; validation decides whether it is used
    acre: AcreSettings = field(default_factory=AcreSettings)
    complex: ComplexSettings = field(default_factory=ComplexSettings)
    interstellar: InterstellarSettings = field(default_factory=InterstellarSettings)

    def __post_init__(self) -> None:
        check_choice("model", self.model, MODELS)
        check_choice("loss", self.loss, LOSSES)
        check_whole("seed", self.seed, 0, 2**63 - 1)
        if self.epochs is not None:
            check_whole("epochs", self.epochs, 1)
        check_whole("patience", self.patience, 1)
        check_number("tolerance", self.tolerance, below=1)
        check_whole("negatives", self.negatives, 0)
        check_whole("batch_size", self.batch_size, 2)  # batch norm needs two
        check_number("label_smoothing", self.label_smoothing, below=1)
        check_number("answer_weighting", self.answer_weighting, below=2)
        check_number("weight_decay", self.weight_decay)
        check_number("learning_rate", self.learning_rate, positive=True)
        check_number("embedding_rate", self.embedding_rate, positive=True)
        check_choice("schedule", self.schedule, SCHEDULES)
        check_whole("sampled_answers", self.sampled_answers, 1)
        for name in ("rerank", "sparse_updates", "mixed_precision"):
            if not isinstance(getattr(self, name), bool):
                raise invalid(name, getattr(self, name), "true or false")

    @property
    def family(self) -> str:
        return family_of(self.model)

    @property
    def walk_length(self) -> int:
        """The predictions that one example makes. With 1, it is a query with all its answers."""
        return self.interstellar.walk_length if self.model == "interstellar" else 1

    @property
    def answers_per_visit(self) -> int | None:
        """Sampled softmax also samples a query's answers, or a hub would score them all."""
        return self.sampled_answers if self.negatives and self.loss == "softmax" else None

    def updated(self, changes: dict[str, Any]) -> Self:
        """These settings with `changes`, which are shaped like a settings file."""
        if isinstance(changes, dict) and changes.get("time_limit") is not None:
            changes = changes | {"time_limit": parse_duration(changes["time_limit"])}
        updated: Self = _updated(self, changes, "")
        return updated

    def with_cell(self, cell: Cell) -> Self:
        return replace(self, interstellar=replace(self.interstellar, cell=cell))

    def in_use(self) -> dict[str, Any]:
        """Shaped like a settings file, without the tables of other families."""
        unused = set(FAMILIES) - {self.family}
        return {name: value for name, value in asdict(self).items() if name not in unused}

    def flat(self) -> dict[str, Any]:
        return flattened(self.in_use())


def family_of(model: str) -> str:
    """Also the name of the table that holds the family's own settings."""
    return model.partition("-")[0]


def flattened(tables: dict[str, Any]) -> dict[str, Any]:
    """Nested settings by dotted name, such as `acre.width`."""
    flat: dict[str, Any] = {}
    for name, value in tables.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{inner}": leaf for inner, leaf in flattened(value).items()}
        else:
            flat[name] = value
    return flat


def nested(flat: dict[str, Any]) -> dict[str, Any]:
    """The reverse of `flattened`."""
    tables: dict[str, Any] = {}
    for name, value in flat.items():
        *path, last = name.split(".")
        reduce(lambda table, key: table.setdefault(key, {}), path, tables)[last] = value
    return tables


def read_settings_file(path: Path) -> dict[str, Any]:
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


def _updated(table: Any, changes: object, prefix: str) -> Any:
    if not isinstance(changes, dict):
        raise invalid(prefix.rstrip(".") or "settings", changes, "a table of settings")
    names = [setting.name for setting in fields(table)]
    values = {}
    for name, value in changes.items():
        if name not in names:
            raise InputError(f"unknown setting {prefix}{name}; known are {', '.join(names)}")
        if is_dataclass(inner := getattr(table, name)):
            value = _updated(inner, value, f"{prefix}{name}.")
        values[name] = tuple(value) if isinstance(value, list) else value
    return replace(table, **values)
