"""Where a bulk job's queries come from: a file, or the bundle's own graph."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from linkwell_core.arrays import Ids
from linkwell_core.errors import InputError
from linkwell_core.io.delimited import Row
from linkwell_core.io.headers import read_table
from linkwell_core.io.records import Input, count_records
from linkwell_core.ranking.suggestions import USUAL_SHARE
from linkwell_serving.batches import query_of
from linkwell_serving.predictor import Predictor
from linkwell_serving.types import Query

log = logging.getLogger(__name__)


class QueryRow(NamedTuple):
    """A query, its line in the file, and the reason if that line cannot be read."""

    query: Query
    line: int | None = None
    problem: str | None = None


@dataclass(frozen=True)
class Queries:
    rows: Iterator[QueryRow]
    estimated_count: int | None


def read_queries(path: Input, columns: str | None = None) -> Queries:
    """Stream a file whose rows are facts with the wanted name empty or `?`."""
    table = read_table(path, columns, partial=True)
    for note in table.notes:
        log.warning("%s", note)
    first = next(table.rows, None)
    if first is None:
        raise InputError(f"{path} holds no queries")
    return Queries(map(_query_row, chain([first], table.rows)), count_records(path))


def all_queries(predictor: Predictor, relation: str | None = None) -> Queries:
    """A tail query of each relation, or the one given, for its heads, all of their types, and
    whatever else would usually have it.
    """
    entities, relations = predictor.vocabulary.entities, predictor.vocabulary.relations
    chosen = range(len(relations)) if relation is None else [relations.id(relation)]

    def heads(relation: int) -> Ids:
        seen = predictor.knowledge.seen_answers(relation + len(relations))
        usual = predictor.knowledge.base.habits.usual_holders(relation, USUAL_SHARE)
        return np.union1d(predictor.vocabulary.types.with_their_kind(seen), usual)

    # An entity's queries come together, so that the encoder shares its part of their work.
    keys = np.concatenate([heads(at) * len(relations) + at for at in chosen])
    keys.sort()
    pairs = (divmod(int(key), len(relations)) for key in keys)
    rows = (QueryRow(Query(entities.names[head], relations.names[at])) for head, at in pairs)
    return Queries(rows, len(keys))


def _query_row(row: Row) -> QueryRow:
    return QueryRow(query_of(row.cells), row.line, row.problem and f"line {row.line} {row.problem}")
