"""Queries, answers and defaults, the same for a local predictor and a remote one."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

from linkwell_core.errors import InputError, LinkwellError

DEFAULT_K = 10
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


class Answer(NamedTuple):
    """One query's outcome in a batch: predictions, best first, or an error."""

    predictions: list[Prediction]
    error: LinkwellError | None = None


@dataclass(frozen=True)
class ModelInfo:
    model_version: str
    model: str
    device: str
    entity_count: int
    known_fact_count: int
    relations: list[str]
    metrics: dict[str, float]


def as_query(names: Iterable[Any]) -> Query:
    try:
        return Query(*names)
    except TypeError:
        raise InputError(f"a query is (head, relation, tail), not {names!r:.120}") from None


def answer_count(k: int, entity_count: int) -> int:
    """How many answers `k` asks for. 0 is what an unset gRPC field holds."""
    if not isinstance(k, int | Integral) or k < 0:
        raise InputError(f"k must be a whole number that is not negative, not {k!r}")
    return min(int(k) or DEFAULT_K, entity_count)
