"""Writes a bulk job's answers as JSON lines, or as the rows of a table."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from linkwell_core.paths.evidence import Evidence, in_words
from linkwell_core.tables import escape_tsv_breaks, table_writer
from linkwell_core.vocabulary import Names
from linkwell_serving.answers import Options, Query
from linkwell_serving.ranker import Ranking

# Queries, each with its ranking or the text of its error.
Chunk = list[tuple[Query, Ranking | str]]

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


@contextmanager
def chunk_writer(
    file: BinaryIO, suffix: str, entities: Names, options: Options
) -> Iterator[Callable[[Chunk], object]]:
    """`known` and `evidence` are written only when `options` ask, and labels if any exist."""
    labels = [*map(entities.label, range(len(entities)))]
    if suffix == ".jsonl":
        texts = [json.dumps(name, ensure_ascii=False) for name in entities.names]
        if entities.labels:
            pairs = zip(texts, labels, strict=True)
            texts = [f'{a}, "label": {json.dumps(b, ensure_ascii=False)}' for a, b in pairs]
        yield lambda chunk: file.write(
            "".join(_json_line(*answer, texts, options) for answer in chunk).encode()
        )
    else:
        wanted = {"known": options.include_known, "evidence": options.explain}
        wanted |= dict.fromkeys(("query_label", "label"), bool(entities.labels))
        schema = pa.schema({name: kind for name, kind in _TYPES.items() if wanted.get(name, True)})
        is_tsv = suffix == ".tsv"
        labels = [label and escape_tsv_breaks(label) for label in labels] if is_tsv else labels
        by_id = {"entity": pa.array(entities.names), "label": pa.array(labels, pa.string())}
        with table_writer(file, suffix, schema) as write:
            yield lambda chunk: write(_table(chunk, schema, entities, by_id, is_tsv))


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
    return [
        {name: v for name, v in path._asdict().items() if v != ()} | {"confidence": path.confidence}
        for path in evidence
    ]


def _table(
    chunk: Chunk, schema: pa.Schema, entities: Names, by_id: dict[str, pa.Array], is_tsv: bool
) -> pa.Table:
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
    ids = pa.array(answers.pop("entity"), pa.int64())
    columns |= {name: texts.take(ids) for name, texts in by_id.items() if name in schema.names}
    if "query_label" in schema.names:
        given = (
            None if isinstance(o, str) else entities.id(q.head or q.tail or "") for q, o in chunk
        )
        columns["query_label"] = by_id["label"].take(pa.array(given, pa.int64()).take(owners))
    if "evidence" in schema.names:
        words = (None if e is None else in_words(e) for e in answers["evidence"])
        answers["evidence"] = [w and escape_tsv_breaks(w) for w in words] if is_tsv else [*words]
    columns |= {
        name: pa.array(answers[name], _TYPES[name]) for name in answers.keys() & schema.names
    }
    return pa.table(columns, schema=schema)
