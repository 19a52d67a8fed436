"""Queries, answers and defaults, the same for a local predictor and a remote one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

from linkwell_core.errors import InputError, LinkwellError
from linkwell_core.paths.evidence import Evidence

DEFAULT_K = 10
DEFAULT_PATHS = 3
MAX_PATHS = 100
DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 50051
DEFAULT_TIMEOUT = 60.0


class Query(NamedTuple):
    """A fact with either its head or its tail left out."""

    head: str | None
    relation: str
    tail: str | None = None


class Options(NamedTuple):
    k: int = DEFAULT_K
    include_known: bool = False
    explain: bool = False


class Prediction(NamedTuple):
    entity: str
    score: float
    # The chance that this is the missing answer, given that one is missing. None for a known
    # fact, and from a model that had too few validation facts to be calibrated.
    probability: float | None = None
    known: bool = False
    # None unless asked for, and empty where no path supports the answer.
    evidence: Sequence[Evidence] | None = None


class TripleScore(NamedTuple):
    """A triple's tail as a prediction that includes the known facts has it."""

    score: float
    probability: float | None
    rank: int | None  # from 1; None if the tail is never offered
    known: bool


class Explanation(NamedTuple):
    triple: TripleScore
    evidence: list[Evidence]  # empty where no path supports the triple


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
    reranks: bool
    rule_count: int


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


def path_count(max_paths: int) -> int:
    if not isinstance(max_paths, int | Integral) or not 0 <= max_paths <= MAX_PATHS:
        raise InputError(f"the number of paths must be from 0 to {MAX_PATHS}, not {max_paths!r}")
    return int(max_paths) or DEFAULT_PATHS
