"""Where a bulk job's queries come from: a file, or the bundle's own graph."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from linkwell_core.arrays import Ids
from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_core.io.listed import read_rows
from linkwell_core.io.opening.inputs import Input
from linkwell_core.io.opening.rows import Row
from linkwell_core.io.options import ReadOptions
from linkwell_core.ranking.suggestions import USUAL_SHARE
from linkwell_serving.batches import query_of
from linkwell_serving.predictor import Predictor
from linkwell_serving.types import Query


class QueryRow(NamedTuple):
    """A query, its line in the file, and the reason if that line cannot be read."""

    query: Query
    line: int | None = None
    problem: str | None = None


@dataclass(frozen=True)
class Queries:
    rows: Iterator[QueryRow]
    estimated_count: int | None


def read_queries(path: Input, options: ReadOptions, graph: Vocabulary) -> Queries:
    """Stream a file whose rows are facts with the wanted name empty or `?`."""
    rows, count = read_rows(path, options, graph, is_partial=True)
    return Queries(map(_query_row, rows), count)


def all_queries(predictor: Predictor, relation: str | None = None) -> Queries:
    """A tail query of each relation, or the one given, for its heads, all of their types, and
    whatever else would usually have it.
    """
    entities, relations = predictor.vocabulary.entities, predictor.vocabulary.relations
    chosen = range(len(relations)) if relation is None else [relations.id(relation)]

    def heads(relation: int) -> Ids:
        seen = predictor.knowledge.seen_answers(relation + len(relations))
        usual = predictor.knowledge.usual_holders(relation, USUAL_SHARE)
        return np.union1d(predictor.vocabulary.types.with_their_kind(seen), usual)

    # An entity's queries come together, so that the encoder shares its part of their work.
    keys = np.concatenate([heads(at) * len(relations) + at for at in chosen])
    keys.sort()
    pairs = (divmod(int(key), len(relations)) for key in keys)
    rows = (QueryRow(Query(entities.names[head], relations.names[at])) for head, at in pairs)
    return Queries(rows, len(keys))


def _query_row(row: Row) -> QueryRow:
    return QueryRow(query_of(row.cells), row.line, row.problem and f"line {row.line} {row.problem}")
