"""Writes a bulk job's answers as JSON lines, or as the rows of a table."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from linkwell_core.paths.evidence import Evidence, in_words
from linkwell_core.tables import escape_tsv_breaks, table_writer
from linkwell_serving.answers import Options, Query
from linkwell_serving.ranker import Ranking

# Queries, each with its ranking or the text of its error.
Chunk = list[tuple[Query, Ranking | str]]

_TYPES = {
    "head": pa.string(),
    "relation": pa.string(),
    "tail": pa.string(),
    "rank": pa.int32(),
    "entity": pa.string(),
    "score": pa.float32(),
    "probability": pa.float32(),
    "known": pa.bool_(),
    "evidence": pa.string(),
    "error": pa.string(),
}


@contextmanager
def chunk_writer(
    file: BinaryIO, suffix: str, names: list[str], options: Options
) -> Iterator[Callable[[Chunk], object]]:
    """`known` and `evidence` are written only when `options` ask for them."""
    if suffix == ".jsonl":
        texts = [json.dumps(name, ensure_ascii=False) for name in names]
        yield lambda chunk: file.write(
            "".join(_json_line(*answer, texts, options) for answer in chunk).encode()
        )
    else:
        wanted = {"known": options.include_known, "evidence": options.explain}
        schema = pa.schema({name: kind for name, kind in _TYPES.items() if wanted.get(name, True)})
        entities = pa.array(names, pa.string())
        with table_writer(file, suffix, schema) as write:
            yield lambda chunk: write(_table(chunk, schema, entities, is_tsv=suffix == ".tsv"))


def _json_line(
    query: Query, outcome: Ranking | str, json_names: list[str], options: Options
) -> str:
    if isinstance(outcome, str):
        return json.dumps(query._asdict() | {"error": outcome}, ensure_ascii=False) + "\n"
    predictions = []
    # Nine digits give a float32 back exactly; joining text is far faster than `json` here.
    for at, score, probability, known, evidence in zip(*outcome, strict=True):
        chance = "null" if probability is None else f"{probability:.9g}"
        text = f'{{"entity": {json_names[at]}, "score": {score:.9g}, "probability": {chance}'
        if options.include_known:
            text += ', "known": true' if known else ', "known": false'
        if evidence is not None:
            text += f', "evidence": {json.dumps(json_evidence(evidence), ensure_ascii=False)}'
        predictions.append(text + "}")
    opening = json.dumps(query._asdict(), ensure_ascii=False).removesuffix("}")
    return f'{opening}, "predictions": [{", ".join(predictions)}]}}\n'


def json_evidence(evidence: Sequence[Evidence]) -> list[dict[str, Any]]:
    return [path._asdict() | {"confidence": path.confidence} for path in evidence]


def _table(chunk: Chunk, schema: pa.Schema, entities: pa.Array, is_tsv: bool) -> pa.Table:
    """A row for each prediction; one for a query with an error, or with no candidate left."""
    queries, sizes = [], []
    answers: dict[str, list[Any]] = {
        name: [] for name in ("rank", "entity", "score", "probability", "known", "evidence")
    }
    for query, outcome in chunk:
        error = outcome if isinstance(outcome, str) else None
        texts = (*query, error)
        queries.append([t and escape_tsv_breaks(t) for t in texts] if error and is_tsv else texts)
        found = outcome if isinstance(outcome, Ranking) else Ranking.of_new([], [], [])
        sizes.append(len(found.ids) or 1)
        ranks = range(1, len(found.ids) + 1)
        fields: list[Sequence[Any]] = [ranks, *found]
        for column, values in zip(answers.values(), fields, strict=True):
            column += values or [None]
    owners = np.arange(len(chunk)).repeat(sizes)
    columns = {
        name: pa.array(column, pa.string()).take(owners)
        for name, column in zip((*Query._fields, "error"), zip(*queries, strict=True), strict=True)
    }
    columns["entity"] = entities.take(pa.array(answers.pop("entity"), pa.int64()))
    if "evidence" in schema.names:
        answers["evidence"] = [None if e is None else in_words(e) for e in answers["evidence"]]
    columns |= {
        name: pa.array(answers[name], _TYPES[name]) for name in answers.keys() & schema.names
    }
    return pa.table(columns, schema=schema)
