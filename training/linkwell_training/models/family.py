"""What a model family declares. Its file ends in a `Family`, which `families.py` lists."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from linkwell_training.data.dataset import chance_difference
from linkwell_training.data.shape import Shape
from linkwell_training.models.model import Model
from linkwell_training.runs.values import Changes, Table

# A setting's list of choices, or (low, high), on a log scale if low is above 0.
Range = list[Any] | tuple[float, float]
Ranges = dict[str, Range]

_MIN_STEPS = 1000  # a small graph gets more epochs than usual, to reach this many


@dataclass(frozen=True, kw_only=True)
class Family:
    """Each function takes the run's `Settings`, which are built from the families."""

    name: str  # also of its table in a settings file
    models: tuple[str, ...]  # as --model names them
    label: str
    colour: str  # in a search's plot
    settings: type[Table]  # with a `width`, which a search tunes
    build: Callable[[int, int, Any], Model]  # from the numbers of entities and relations
    defaults: Callable[[Shape, Any], Changes]  # for a graph, given what the user chose
    ranges: Callable[[Any], Ranges]  # for a search, given the defaults


def around(defaults: Any, name: str, factor: float) -> Ranges:
    """No range for a setting that is 0."""
    usual = defaults.flat()[name]
    return {name: (usual / factor, usual * factor)} if usual else {}


def tolerance_for(shape: Shape) -> float:
    return round(chance_difference(shape.validation_facts), 4)


def usual_epochs(shape: Shape) -> int:
    """Past these, validation gains next to nothing."""
    if shape.is_huge:
        return 30
    return 10 if shape.is_large and not shape.is_thin else 15


def bilinear_defaults(shape: Shape, epochs: int) -> Changes:
    """For a model that spends most of a step on scoring, so that sampling pays early."""
    batch_size = shape.fitted_batch_size(1024 if shape.is_large else 256)
    epochs = max(epochs, math.ceil(_MIN_STEPS / math.ceil(2 * shape.facts / batch_size)))
    return {
        "epochs": epochs,
        "patience": epochs,  # most of the gain comes as the rate falls
        "tolerance": tolerance_for(shape),
        "batch_size": 512 if shape.is_huge else batch_size,
        "negatives": 256 if shape.is_huge else 1024 if shape.is_large else 0,
        "label_smoothing": 0.0,
        "answer_weighting": 1.0,
        "weight_decay": 0.0,
    }
