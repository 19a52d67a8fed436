"""Turns a chunk of a bulk job's answers into JSON lines or a table, a column at a time."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linkwell_core.graph.adjacency import enumerate_runs
from linkwell_core.graph.vocabulary import Names
from linkwell_core.io.writing import as_lines, escape_tsv_breaks, table_writer
from linkwell_core.ranking.options import PredictOptions
from linkwell_core.ranking.rankings import Rankings
from linkwell_core.rules.evidence import Evidence, in_words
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

    def __init__(self, suffix: str, entities: Names, options: PredictOptions) -> None:
        self._suffix, self._is_tsv = suffix, suffix == ".tsv"
        wanted = {"known": options.include_known, "evidence": options.explain}
        wanted |= dict.fromkeys(("query_label", "label"), bool(entities.labels))
        self._schema = pa.schema({n: kind for n, kind in _TYPES.items() if wanted.get(n, True)})
        self._by_id = {"entity": pa.array(entities.names, pa.large_string())}
        if entities.labels:
            labels = map(self._cell, map(entities.label, range(len(entities))))
            self._by_id["label"] = pa.array(labels, pa.large_string())

    @contextmanager
    def writer(self, file: BinaryIO) -> Iterator[Callable[[Rendered], object]]:
        if self._suffix == ".jsonl":
            yield file.write
        else:
            with table_writer(file, self._suffix, self._schema) as write:
                yield write

    def render(self, chunk: Chunk) -> Rendered:
        found = chunk.rankings
        answers = {
            name: texts.take(found.ids).cast(pa.string()) for name, texts in self._by_id.items()
        }
        answers["score"] = pa.array(found.scores)
        answers["probability"] = pa.array(found.probabilities, from_pandas=True)
        if "known" in self._schema.names:
            answers["known"] = pa.array(found.known)
        if "evidence" in self._schema.names:
            texts = (self._evidence(paths or ()) for paths in found.evidence)
            answers["evidence"] = pa.array(texts, pa.string())
        return (_json_lines if self._suffix == ".jsonl" else self._table)(chunk, answers)

    def _evidence(self, paths: Sequence[Evidence]) -> str | None:
        if self._suffix == ".jsonl":
            return json.dumps(json_evidence(paths), ensure_ascii=False)
        return self._cell(in_words(paths))

    def _cell(self, text: str | None) -> str | None:
        return escape_tsv_breaks(text) if text and self._is_tsv else text

    def _table(self, chunk: Chunk, answers: dict[str, Any]) -> pa.Table:
        """A row for each prediction; one for a query with an error, or with no candidate left."""
        sizes = chunk.sizes()
        owners, places = enumerate_runs(sizes.clip(1))
        is_empty = (sizes == 0)[owners]
        chosen = pa.array((sizes.cumsum() - sizes)[owners] + places, mask=is_empty)
        columns = {name: values.take(chosen) for name, values in answers.items()}
        columns["rank"] = pa.array(places + 1, pa.int32(), mask=is_empty)
        asked = *zip(*chunk.queries, strict=True), chunk.errors
        for name, texts in zip((*Query._fields, "error"), asked, strict=True):
            columns[name] = pa.array(map(self._cell, texts), pa.string()).take(owners)
        if "label" in self._by_id:
            given = iter(chunk.entities)
            ids = pa.array([None if error else next(given) for error in chunk.errors], pa.int64())
            columns["query_label"] = self._by_id["label"].take(ids.take(owners))
        return pa.table(columns, schema=self._schema)


def _json_lines(chunk: Chunk, answers: dict[str, Any]) -> bytes:
    predictions = _json_objects({name: _json(name, values) for name, values in answers.items()})
    firsts = np.append(0, chunk.sizes().cumsum()).astype(np.int32)
    listed = pc.binary_join(pa.ListArray.from_arrays(firsts, predictions), ", ")
    queries = zip(Query._fields, zip(*chunk.queries, strict=True), strict=True)
    asked = {name: _json(name, pa.array(texts, pa.string())) for name, texts in queries}
    lines = _json_objects(
        asked | {"predictions": pc.binary_join_element_wise("[", listed, "]", "")}
    )
    if any(chunk.errors):
        errors = pa.array(chunk.errors, pa.string())
        failures = _json_objects(asked | {"error": _json("error", errors)})
        lines = pc.if_else(errors.is_valid(), failures, lines)
    return as_lines(lines)


def _json_objects(fields: dict[str, Any]) -> Any:
    parts = [part for name, texts in fields.items() for part in (f', "{name}": ', texts)]
    return pc.binary_join_element_wise("{" + parts[0][2:], *parts[1:], "}", "")


def _json(name: str, values: Any) -> Any:
    """Each value as JSON text. A float gets the fewest digits that give its float32 back."""
    if name == "evidence" or values.type != pa.string():
        return values.cast(pa.string()).fill_null("null")
    if pc.any(pc.match_substring_regex(values, r'["\\\x00-\x1f]')).as_py():
        return pa.array([json.dumps(text, ensure_ascii=False) for text in values.to_pylist()])
    return pc.binary_join_element_wise('"', values, '"', "").fill_null("null")


def json_evidence(evidence: Sequence[Evidence]) -> list[dict[str, Any]]:
    return [
        {name: v for name, v in path._asdict().items() if v != ()} | {"confidence": path.confidence}
        for path in evidence
    ]
