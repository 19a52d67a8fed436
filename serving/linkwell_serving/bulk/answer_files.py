"""Turns a chunk of a bulk job's answers into JSON lines or a table, a column at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linkwell_core.graph.adjacency import enumerate_runs
from linkwell_core.graph.vocabulary import UNKNOWN, Names
from linkwell_core.io.output.cells import Cells
from linkwell_core.io.output.destination import Destination
from linkwell_core.io.output.writing import JSON, as_lines, json_objects
from linkwell_core.ranking.options import PredictOptions
from linkwell_core.ranking.rankings import Rankings
from linkwell_serving.types import Query

Rendered = Any  # bytes of JSON lines, or an Arrow table

_TYPES = {
    "head": pa.string(),
    "relation": pa.string(),
    "tail": pa.string(),
    "query_label": pa.string(),
    "rank": pa.int32(),
    "entity": pa.string(),
    "label": pa.string(),
    "score": pa.float32(),
    "probability": pa.float32(),
    "known": pa.bool_(),
    "evidence": pa.string(),
    "error": pa.string(),
}


class Chunk(NamedTuple):
    queries: Sequence[Query]
    errors: Sequence[str | None]
    # Of the queries that have no error:
    entities: list[int]  # the one that each gives
    rankings: Rankings

    def sizes(self) -> Any:
        sizes = np.zeros(len(self.queries), np.int64)
        sizes[[error is None for error in self.errors]] = np.diff(self.rankings.firsts)
        return sizes


class AnswerFormat:
    """`known` and `evidence` are written only when `options` ask, and labels if any exist."""

    def __init__(self, suffix: str, has_labels: bool, options: PredictOptions) -> None:
        self._suffix, self._cells = suffix, Cells(suffix)
        wanted = {"known": options.include_known, "evidence": options.explain}
        wanted |= dict.fromkeys(("query_label", "label"), has_labels)
        self._schema = pa.schema({n: kind for n, kind in _TYPES.items() if wanted.get(n, True)})

    @contextmanager
    def writer(self, out: Destination) -> Iterator[Callable[[Rendered], object]]:
        if self._suffix == ".jsonl":
            with out.file() as file:
                yield file.write
        else:
            with out.writer(self._schema) as write:
                yield write

    def render(self, chunk: Chunk, entities: Names) -> Rendered:
        found = chunk.rankings
        answers = {"entity": self._cells.names(entities, found.ids)}
        if entities.labels:
            answers["label"] = self._cells.labels(entities, found.ids)
        answers["score"] = pa.array(found.scores)
        answers["probability"] = pa.array(found.probabilities, from_pandas=True)
        if "known" in self._schema.names:
            answers["known"] = pa.array(found.known)
        if "evidence" in self._schema.names:
            answers["evidence"] = self._cells.evidence(found.evidence)
        if self._suffix == ".jsonl":
            return _json_lines(chunk, answers)
        return self._table(chunk, answers, entities)

    def _table(self, chunk: Chunk, answers: dict[str, Any], entities: Names) -> pa.Table:
        """A row for each prediction; one for a query with an error, or with no candidate left."""
        sizes = chunk.sizes()
        owners, places = enumerate_runs(sizes.clip(1))
        is_empty = (sizes == 0)[owners]
        chosen = pa.array((sizes.cumsum() - sizes)[owners] + places, mask=is_empty)
        columns = {name: values.take(chosen) for name, values in answers.items()}
        columns["rank"] = pa.array(places + 1, pa.int32(), mask=is_empty)
        asked = *zip(*chunk.queries, strict=True), chunk.errors
        for name, texts in zip((*Query._fields, "error"), asked, strict=True):
            columns[name] = self._cells.texts(texts).take(owners)
        if entities.labels:
            given = iter(chunk.entities)
            ids = np.array([UNKNOWN if error else next(given) for error in chunk.errors])
            columns["query_label"] = self._cells.labels(entities, ids).take(owners)
        return pa.table(columns, schema=self._schema)


def _json_lines(chunk: Chunk, answers: dict[str, Any]) -> bytes:
    firsts = np.append(0, chunk.sizes().cumsum()).astype(np.int32)
    listed = pc.binary_join(pa.ListArray.from_arrays(firsts, json_objects(answers)), ", ")
    queries = zip(Query._fields, zip(*chunk.queries, strict=True), strict=True)
    asked = {name: pa.array(texts, pa.string()) for name, texts in queries}
    predictions = pc.binary_join_element_wise("[", listed, "]", "").cast(JSON)
    lines = json_objects(asked | {"predictions": predictions})
    if any(chunk.errors):
        errors = pa.array(chunk.errors, pa.string())
        lines = pc.if_else(errors.is_valid(), json_objects(asked | {"error": errors}), lines)
    return as_lines(lines)
