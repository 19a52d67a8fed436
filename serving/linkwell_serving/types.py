"""Queries, answers and defaults, the same for a local predictor and a remote one."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

from linkwell_core.errors import InputError, LinkwellError
from linkwell_core.ranking.rankings import TripleScore
from linkwell_core.rules.evidence import DEFAULT_PATHS, Evidence

MAX_PATHS = 100
KNOWN_ANSWERS = 20  # of an entity, in each relation and side
DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 50051
DEFAULT_TIMEOUT = 60.0


class Query(NamedTuple):
    """A fact with either its head or its tail left out."""

    head: str | None
    relation: str
    tail: str | None = None


class Prediction(NamedTuple):
    entity: str
    score: float
    # The chance that the fact is true. None for a known fact, or if none could be fitted.
    probability: float | None = None
    known: bool = False
    # None unless asked for, and empty where no path supports the answer.
    evidence: Sequence[Evidence] | None = None
    label: str | None = None


class RelationPrediction(NamedTuple):
    relation: str
    score: float  # the logarithm of its share among those offered; not calibrated
    known: bool
    label: str | None


class Entity(NamedTuple):
    name: str
    label: str | None
    types: list[str]  # by label, where they have one
    fact_count: int
    similarity: float | None = None  # a cosine, from `similar_entities`


class KnownAnswers(NamedTuple):
    """The known facts of an entity in one relation and direction."""

    relation: str
    relation_label: str | None
    side: str  # "tail" or "head": where these entities stand
    total: int
    entities: list[Entity]  # the best connected few


class EntityFacts(NamedTuple):
    entity: Entity
    known: list[KnownAnswers]


class Explanation(NamedTuple):
    triple: TripleScore
    evidence: list[Evidence]  # empty where no path supports the triple


class Answer(NamedTuple):
    """One query's outcome in a batch: predictions, best first, or an error."""

    predictions: list[Prediction]
    error: LinkwellError | None = None


class Write(NamedTuple):
    """Facts that a server has added or retracted."""

    revision: int
    new_entities: list[str]  # the names that the graph did not have


@dataclass(frozen=True)
class ModelInfo:
    model_version: str
    model: str
    device: str
    entity_count: int
    known_fact_count: int
    relations: list[str]
    metrics: dict[str, float]
    reranks: bool
    rule_count: int
    relation_labels: dict[str, str]
    types: list[str]
    type_labels: dict[str, str]


def path_count(max_paths: int) -> int:
    if not isinstance(max_paths, int | Integral) or not 0 <= max_paths <= MAX_PATHS:
        raise InputError(f"the number of paths must be from 0 to {MAX_PATHS}, not {max_paths!r}")
    return int(max_paths) or DEFAULT_PATHS
