"""Default settings that follow from a graph's shape."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

from linkwell_training.data.dataset import Dataset
from linkwell_training.fit.validation import MAX_STEERING_FACTS, chance_difference
from linkwell_training.runs.settings import Settings

DEFAULT_TIME_LIMIT = 20 * 60
# A graph is dense when a query's answers are, on average, this share of the entities.
_DENSE_FROM = 0.02
# A large graph is thin when it has fewer facts an entity than this.
_LARGE_FROM, _THIN_BELOW = 5000, 6
# On a huge graph, nothing that a step does may touch every entity.
_HUGE_FROM = 80_000
# On fewer validation facts, an early epoch of AcrE often scores best by luck.
_NOISY_BELOW = 500
# A small graph gets smaller batches, so that an epoch still has several steps.
_MIN_STEPS_PER_EPOCH = 8
_MIN_BATCH_SIZE = 32
# ComplEx and Interstellar get more epochs than usual on a small graph, to reach this many steps.
_MIN_STEPS = 1000

Changes = dict[str, Any]  # shaped like a settings file


@dataclass(frozen=True)
class Shape:
    entities: int
    facts: int
    queries: int  # that have an answer, in both directions
    validation_facts: int

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        queries = len(dataset.graph("train").keys)
        validation = min(len(dataset.measured("valid")), MAX_STEERING_FACTS)
        return cls(len(dataset.vocabulary.entities), len(dataset.train), queries, validation)

    @property
    def is_dense(self) -> bool:
        return 2 * self.facts / self.queries / self.entities >= _DENSE_FROM

    @property
    def is_large(self) -> bool:
        return self.entities >= _LARGE_FROM

    @property
    def is_huge(self) -> bool:
        return self.entities >= _HUGE_FROM

    @property
    def is_thin(self) -> bool:
        return self.is_large and self.facts < _THIN_BELOW * self.entities

    def fitted_batch_size(self, usual: int) -> int:
        return min(usual, max(_MIN_BATCH_SIZE, math.ceil(self.queries / _MIN_STEPS_PER_EPOCH)))


def settings_for(shape: Shape, *chosen: Changes) -> Settings:
    """The `chosen` settings, each over the last, over their model's defaults for this graph."""
    if shape.is_huge:  # where AcrE would not get through one epoch
        chosen = ({"model": "complex"}, *chosen)
    asked = reduce(Settings.updated, chosen, Settings())
    match asked.family:
        case "complex":
            defaults = [_bilinear(shape, epochs=30), _complex(shape)]
        case "interstellar":
            given = (c.get("interstellar", {}).get("walk_length") for c in reversed(chosen))
            # Walks teach a cell to use its state. One that never reads it learns sooner without.
            length = next(filter(None, given), 3 if asked.interstellar.cell.reads_state else 1)
            defaults = [
                _bilinear(shape, epochs=30 if length == 1 else 8),
                _interstellar(shape, length),
            ]
        case _:
            defaults = [_acre(shape, asked.model)]
            if shape.validation_facts < _NOISY_BELOW:
                defaults.append({"tolerance": _tolerance(shape)})
    if shape.is_huge:
        defaults.append(_huge(asked.family))
    limit = {"time_limit": DEFAULT_TIME_LIMIT if asked.epochs is None else None}
    return reduce(Settings.updated, [*defaults, limit, *chosen], Settings())


def _huge(family: str) -> Changes:
    sparse: Changes = {"sparse_updates": True, "sampled_answers": 2}
    if family == "acre":
        return sparse | {"negatives": 1024, "embedding_rate": 15.0}
    sparse |= {"batch_size": 512, "negatives": 256}
    if family == "interstellar":
        return sparse | {"embedding_rate": 20.0, "interstellar": {"width": 64}}
    # The relations get a gradient at every step, and a high rate lets the penalty wipe them out.
    rates = {"learning_rate": 0.002, "embedding_rate": 50.0}
    return sparse | rates | {"complex": {"width": 128, "n3": 0.002}}


def _tolerance(shape: Shape) -> float:
    return round(chance_difference(shape.validation_facts), 4)


def _acre(shape: Shape, model: str) -> Changes:
    # From 20,000 entities, scoring them all would be most of a step's work.
    negatives = 4096 if shape.entities >= 20_000 else 0
    if shape.is_thin:
        # An entity's few facts must each be learnt well, and noise only delays that.
        return {
            "epochs": 300,
            "batch_size": 512,
            "negatives": negatives,
            "learning_rate": 0.004,
            "label_smoothing": 0.0,
            "acre": {"input_dropout": 0.0, "channel_dropout": 0.0, "hidden_dropout": 0.1},
        }
    if not shape.is_dense:
        return {"epochs": 300, "batch_size": shape.fitted_batch_size(256), "negatives": negatives}
    # Here the paper's loss sees enough positives to beat softmax, and the model overfits unless
    # held back. The parallel form learns sooner, and a longer schedule leaves it worse.
    return {
        "epochs": 60 if model == "acre-parallel" else 200,
        "batch_size": shape.fitted_batch_size(128),
        "negatives": negatives,
        "loss": "bce",
        "answer_weighting": 0.0,
        "weight_decay": 1.0,
        "acre": {"input_dropout": 0.3, "channel_dropout": 0.3, "hidden_dropout": 0.4},
    }


def _bilinear(shape: Shape, epochs: int) -> Changes:
    """ComplEx and Interstellar spend most of a step on scoring, so sampling pays early."""
    batch_size = shape.fitted_batch_size(1024 if shape.is_large else 256)
    epochs = max(epochs, math.ceil(_MIN_STEPS / math.ceil(2 * shape.facts / batch_size)))
    return {
        "epochs": epochs,
        "patience": epochs,  # most of the gain comes as the rate falls
        "tolerance": _tolerance(shape),
        "batch_size": batch_size,
        "negatives": 1024 if shape.is_large else 0,
        "label_smoothing": 0.0,
        "answer_weighting": 1.0,
        "weight_decay": 0.0,
    }


def _complex(shape: Shape) -> Changes:
    if shape.is_dense:  # two entities are then often linked, and the question is how
        own = {"width": 1024, "n3": 0.02, "relation_loss": 2.0, "dropout": 0.3}
    else:
        own = {"n3": round(min(0.1, max(0.01, 0.0004 * math.sqrt(shape.entities))), 3)}
    return {"learning_rate": 0.01, "complex": own}


def _interstellar(shape: Shape, walk_length: int) -> Changes:
    scale = 5.0 if shape.is_large else 10.0
    return {
        "learning_rate": 0.005,
        "interstellar": {"walk_length": walk_length, "score_scale": scale},
    }
