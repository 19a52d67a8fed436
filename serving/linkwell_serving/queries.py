"""Where a bulk job's queries come from: a file, or the bundle's own graph."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from linkwell_core.columns import WANTED, read_table
from linkwell_core.delimited import Row, count_lines
from linkwell_core.errors import InputError
from linkwell_serving.answers import Query
from linkwell_serving.predictor import Predictor

log = logging.getLogger(__name__)


class Asked(NamedTuple):
    """A query, its line in the file, and the reason if that line cannot be read."""

    query: Query
    line: int | None = None
    problem: str | None = None


@dataclass(frozen=True)
class Queries:
    rows: Iterator[Asked]
    estimated_count: int | None


def read_queries(path: Path, columns: str | None = None) -> Queries:
    """Stream a file whose rows are facts with the wanted name empty or `?`."""
    table = read_table(path, columns, partial=True)
    for note in table.notes:
        log.warning("%s", note)
    first = next(table.rows, None)
    if first is None:
        raise InputError(f"{path} holds no queries")
    return Queries(map(_asked, chain([first], table.rows)), count_lines(path))


def all_queries(predictor: Predictor, relation: str | None = None) -> Queries:
    """A tail query for each head of each relation, or of the one given."""
    entities, relations = predictor.vocabulary.entities, predictor.vocabulary.relations
    heads, relation_ids, _ = predictor.known.queries()
    is_forward = relation_ids < len(relations)
    chosen = np.flatnonzero(
        is_forward if relation is None else relation_ids == relations.id(relation)
    )
    rows = (
        Asked(Query(entities.names[heads[at]], relations.names[relation_ids[at]])) for at in chosen
    )
    return Queries(rows, len(chosen))


def _asked(row: Row) -> Asked:
    head, relation, tail = row.cells
    # An empty cell is the wanted one before a `?` is, so that an entity may be called "?".
    if head and tail:
        head, tail = ("" if name == WANTED else name for name in (head, tail))
    problem = row.problem and f"line {row.line} {row.problem}"
    return Asked(Query(head or None, relation, tail or None), row.line, problem)
