"""The settings of a run, their defaults for a graph, and settings files."""

import operator
import tomllib
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec
import tomli_w
from msgspec import Meta, structs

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
    checked,
    flattened,
)

SETTINGS_FILE = "settings.toml"  # what a search or an alignment leaves for --config
AUTO = "auto"  # in place of a model: the quickest to learn, and others where they earn their cost
# Of a whole run, and so never of a model that it joins.
_OF_THE_RUN = "join", "time_limit", "patience", "tolerance", "rerank", "text", "text_model"
_DEFAULT_TIME_LIMIT = 20 * 60
_ENCODER = "Xenova/all-MiniLM-L6-v2"

_ModelName: Any = Literal[tuple(MODELS)]
_Seed = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_BatchSize = Annotated[int, Meta(ge=2, le=10**9)]  # batch norm needs two
_Sample = Annotated[int, Meta(ge=0, le=10**9)]
_Power = Annotated[float, Meta(ge=0, lt=2)]
_Members = tuple[dict[str, Any], ...]
_Text = Annotated[str, Meta(min_length=1)]
_Loss = Literal["softmax", "bce"]
_Schedule = Literal["linear", "constant"]
# A table for each family, under its name. Being keywords, they come after the other settings.
_TABLES = [(family.name, family.settings, family.settings()) for family in FAMILIES]
_FamilyTables: Any = msgspec.defstruct("_FamilyTables", _TABLES, bases=(Table,), kw_only=True)


class Settings(_FamilyTables):  # type: ignore[misc]
    model: Annotated[_ModelName, about("The model to train.")] = "complex"
    join: Annotated[_Members, about("Further models, joined to it if validation gains.")] = ()
    seed: Annotated[_Seed, about("Seeds the split, the first weights and the batches.")] = 0
    time_limit: Annotated[Positive | None, about("For the whole command, such as 20m.")] = None
    epochs: Annotated[Count | None, about("The most passes over the training facts.")] = None
    patience: Annotated[Count, about("Validations without a gain before training ends.")] = 10
    tolerance: Annotated[Share, about("Earlier weights need this lead in MRR to be kept.")] = 0.0
    loss: Annotated[_Loss, about("Cross-entropy over entities, or binary for each.")] = "softmax"
    negatives: Annotated[_Sample, about("Wrong answers sampled for a batch; 0 takes all.")] = 0
    sampled_answers: Annotated[Count, about("A query's most answers in a sampled softmax.")] = 32
    sparse_updates: Annotated[bool, about("A step changes only the entities it read.")] = False
    mixed_precision: Annotated[bool, about("Multiply in bfloat16, where that is faster.")] = True
    label_smoothing: Annotated[Share, about("The target's share spread over all entities.")] = 0.1
    answer_weighting: Annotated[_Power, about("A query of n answers counts n to this power.")] = 0.9
    batch_size: Annotated[_BatchSize, about("Queries, or steps of walks, in a batch.")] = 256
    learning_rate: Annotated[Positive, about("The optimiser's peak rate.")] = 3e-3
    # An embedding's row gets a strong gradient only now and then, so it needs longer steps.
    embedding_rate: Annotated[Positive, about("Embeddings get this many times the rate.")] = 5.0
    schedule: Annotated[_Schedule, about("Whether the rate rises and falls, or stays.")] = "linear"
    weight_decay: Annotated[Weight, about("Shrinks embeddings and linear layers.")] = 0.1
    rerank: Annotated[bool, about("Fit a re-ranker, which is used if it helps.")] = True
    text: Annotated[bool, about("Let it read the entities' text, if that helps.")] = True
    text_model: Annotated[_Text, about("A sentence encoder, on the hub or in a folder.")] = _ENCODER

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
        if changes.get("model") == AUTO:
            changes = changes | {"model": Settings().model}
        elif "model" in changes:
            checked("model", changes["model"], Literal[AUTO, *MODELS])
        settings = changed(self, changes)
        for member in settings.join:
            if misplaced := member.keys() & _OF_THE_RUN:
                raise InputError(f"{min(misplaced)} is a setting of the run, not of a joined model")
            Settings().updated(member)
        return settings

    def of_member(self, number: int) -> "Settings":
        """Its own for 0, and from 1 those of each model to join."""
        return Settings().updated(self.join[number - 1]) if number else self

    def as_member(self) -> Changes:
        """What another run's `join` holds of it."""
        return {n: v for n, v in self.in_use().items() if n not in _OF_THE_RUN and v is not None}

    def in_use(self) -> Changes:
        """Without the tables of other families."""
        unused = {family.name for family in FAMILIES} - {self.family.name}
        return {name: v for name, v in msgspec.to_builtins(self).items() if name not in unused}

    def flat(self) -> Changes:
        models = ", ".join(self.of_member(1 + at).model for at in range(len(self.join)))
        return flattened(self.in_use()) | {"join": models or None}


def settings_for(shape: Shape, *chosen: Changes) -> Settings:
    """The `chosen` settings, each over the last, over their model's defaults for this graph."""
    chosen = (*_model_for(shape, chosen), *chosen)
    settings = reduce(Settings.updated, chosen, Settings())
    common: Changes = {"time_limit": _DEFAULT_TIME_LIMIT if settings.epochs is None else None}
    if shape.is_huge:
        common |= {"sparse_updates": True, "sampled_answers": 2}
    for _ in range(2):  # one default may follow from another
        defaults = settings.family.defaults(shape, settings)
        settings = reduce(Settings.updated, [common, defaults, *chosen], Settings())
    members = (
        settings_for(shape, {"model": "complex", "seed": settings.seed ^ number}, own)
        for number, own in enumerate(settings.join, 1)
    )
    return structs.replace(settings, join=tuple(own.as_member() for own in members))


def _model_for(shape: Shape, chosen: Sequence[Changes]) -> list[Changes]:
    """Settings that name no model, and have one family's table, are for that family."""
    given: Changes = reduce(operator.or_, map(flattened, chosen), {})
    tables = {
        family: {name: value for name, value in given.items() if name.startswith(f"{family.name}.")}
        for family in FAMILIES
    }
    if "model" not in given and len(named := [own for own in FAMILIES if tables[own]]) == 1:
        return [{"model": named[0].models[0]}]
    # With no time limit there is none to spare, and on a huge graph one model needs it all.
    has_time = given.get("epochs") is None or given.get("time_limit") is not None
    if given.get("model", AUTO) != AUTO or shape.is_huge or not has_time:
        return []
    models = further_models(shape)
    return [{"join": [{"model": m} | as_further(m, shape) | tables[MODELS[m]] for m in models]}]


def as_further(model: str, shape: Shape) -> Changes:
    """What changes when a model is not a run's first, and so no validation ends it early. Beside
    ComplEx on a large graph, a slim AcrE adds as much as a whole one, for far less work.
    """
    if model != "acre-parallel":
        return {}
    slim = {"epochs": 15, "negatives": 2048, "batch_size": 512, "acre.channels": 8}
    return slim if shape.is_large else {"epochs": 40}


def further_models(shape: Shape) -> list[str]:
    """Those that `auto` tries after the first, the quickest first. A second ComplEx starts from
    other weights, and so errs elsewhere. AcrE is too slow to learn from a thin graph's few facts.
    """
    if shape.is_large:
        return ["complex", "interstellar" if shape.is_thin else "acre-parallel"]
    return ["complex", "interstellar", "acre-parallel"]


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
    tables = {
        k: v for k, v in settings.in_use().items() if k != "time_limit" and v not in (None, ())
    }
    write_bytes(path, tomli_w.dumps(tables).encode())
