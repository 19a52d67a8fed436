"""The settings of a run, checked on construction. `defaults.py` adapts them to a graph."""

import math
import tomllib
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

from linkwell_core.durations import parse_duration
from linkwell_core.errors import InputError

MODELS = ("acre-parallel", "acre-serial")
LOSSES = ("softmax", "bce")
_SAMPLED_ANSWERS = 32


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
        _check_whole("acre.width", self.width, 1, 10_000)
        _check_whole("acre.channels", self.channels, 1, 10_000)
        if not isinstance(self.dilations, tuple) or not self.dilations:
            raise _invalid("acre.dilations", self.dilations, "a list such as [1, 2, 5]")
        for dilation in self.dilations:
            _check_whole("each of acre.dilations", dilation, 1, 100)
        if not isinstance(self.residual, bool):
            raise _invalid("acre.residual", self.residual, "true or false")
        _check_choice("acre.combine", self.combine, ("concat", "add"))
        for name in ("input_dropout", "channel_dropout", "hidden_dropout"):
            _check_number(f"acre.{name}", getattr(self, name), below=1)


@dataclass(frozen=True)
class Settings:
    model: str = MODELS[0]
    seed: int = 0
    # Training ends at whichever comes first; None is no bound.
    time_limit: float | None = None
    epochs: int | None = None
    patience: int = 10
    loss: str = LOSSES[0]
    negatives: int = 0  # 0 scores every entity
    label_smoothing: float = 0.1
    answer_weighting: float = 0.9  # a query with n answers counts n ** this times
    batch_size: int = 256
    learning_rate: float = 3e-3
    weight_decay: float = 0.1
    acre: AcreSettings = field(default_factory=AcreSettings)

    def __post_init__(self) -> None:
        _check_choice("model", self.model, MODELS)
        _check_choice("loss", self.loss, LOSSES)
        _check_whole("seed", self.seed, 0, 2**63 - 1)
        if self.epochs is not None:
            _check_whole("epochs", self.epochs, 1)
        _check_whole("patience", self.patience, 1)
        _check_whole("negatives", self.negatives, 0)
        _check_whole("batch_size", self.batch_size, 2)  # batch norm needs two
        _check_number("label_smoothing", self.label_smoothing, below=1)
        _check_number("answer_weighting", self.answer_weighting, below=2)
        _check_number("weight_decay", self.weight_decay)
        _check_number("learning_rate", self.learning_rate)
        if self.learning_rate == 0:
            raise _invalid("learning_rate", 0, "above 0")

    @property
    def answers_per_visit(self) -> int | None:
        """Sampled softmax also samples a query's answers, or a hub would score them all."""
        return _SAMPLED_ANSWERS if self.negatives and self.loss == "softmax" else None

    def updated(self, changes: dict[str, Any]) -> Self:
        """These settings with `changes`, which are shaped like a settings file."""
        changes = _known(changes, Settings, "")
        acre = _known(changes.get("acre", {}), AcreSettings, "acre.")
        if isinstance(acre.get("dilations"), list):
            acre["dilations"] = tuple(acre["dilations"])
        if changes.get("time_limit") is not None:
            changes["time_limit"] = parse_duration(changes["time_limit"])
        changes["acre"] = replace(self.acre, **acre)
        return replace(self, **changes)

    def flat(self) -> dict[str, Any]:
        values = asdict(self)
        acre = values.pop("acre")
        return values | {f"acre.{name}": value for name, value in acre.items()}


def read_settings_file(path: Path) -> dict[str, Any]:
    try:
        changes = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        Settings().updated(changes)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, InputError) as error:
        raise InputError(f"{path}: {error}") from error
    return changes


def _known(changes: object, kind: type, prefix: str) -> dict[str, Any]:
    if not isinstance(changes, dict):
        raise _invalid(prefix.rstrip(".") or "settings", changes, "a table of settings")
    names = [setting.name for setting in fields(kind)]
    for name in changes:
        if name not in names:
            raise InputError(f"unknown setting {prefix}{name}; known are {', '.join(names)}")
    return dict(changes)


def _check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise _invalid(name, value, f"one of {', '.join(choices)}")


def _check_whole(name: str, value: object, low: int, high: int = 10**9) -> None:
    if type(value) is not int or not low <= value <= high:
        raise _invalid(name, value, f"a whole number from {low} to {high:,}")


def _check_number(name: str, value: object, below: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < below:
        bound = f" and below {below}" if below < math.inf else ""
        raise _invalid(name, value, f"a number, at least 0{bound}")


def _invalid(name: str, value: object, expected: str) -> InputError:
    return InputError(f"{name} must be {expected}, not {value!r}")
