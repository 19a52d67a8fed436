"""Answers any number of queries into a file, in constant memory."""

import json
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from linkwell_core.errors import InputError
from linkwell_core.files import new_file
from linkwell_core.progress import OnProgress, Progress, ignore_progress
from linkwell_core.tables import choose_format, escape_tsv_breaks, table_writer
from linkwell_serving.answers import Query, answer_count
from linkwell_serving.index import Ranking
from linkwell_serving.predictor import BATCH_SIZE, Predictor
from linkwell_serving.queries import Asked, Queries
from linkwell_serving.runtime import usable_cores

_MAX_CHUNK_PREDICTIONS = 100_000
_MAX_WORKERS = 16  # more would only wait for the one thread that reads and writes
_SCHEMA = pa.schema(
    {
        "head": pa.string(),
        "relation": pa.string(),
        "tail": pa.string(),
        "rank": pa.int32(),
        "entity": pa.string(),
        "score": pa.float32(),
        "error": pa.string(),
    }
)

# Queries, each with its ranking or the text of its error.
_Chunk = list[tuple[Query, Ranking | str]]


@dataclass(frozen=True)
class BulkResult:
    queries: int
    failed: int
    first_error: str | None


class BulkJob:
    """On a CPU each core answers its own chunk, which beats sharing every product among them."""

    def __init__(self, bundle: Path, device: str, k: int, include_known: bool) -> None:
        self.predictor = Predictor(bundle, device, threads=1)
        self._workers = min(usable_cores(), _MAX_WORKERS)
        self._k = answer_count(k, len(self.predictor.vocabulary.entities))
        self._include_known = include_known

    def write(
        self, queries: Queries, out: Path, on_progress: OnProgress = ignore_progress
    ) -> BulkResult:
        """Write the answers in input order. A bad query becomes an error entry."""
        vocabulary = self.predictor.vocabulary
        names = vocabulary.entities.names
        suffix = choose_format(out, chain(names, vocabulary.relations.names))
        done, failed, first_error, started = 0, 0, None, time.monotonic()
        with (
            threadpool_limits(1, "blas"),
            new_file(out) as scratch,
            scratch.open("wb") as file,
            _chunk_writer(file, suffix, names) as write,
        ):
            for chunk in self._answer_all(queries.rows):
                write(chunk)
                errors = [outcome for _, outcome in chunk if isinstance(outcome, str)]
                done, failed = done + len(chunk), failed + len(errors)
                first_error = first_error or next(iter(errors), None)
                on_progress(_progress(done, queries.estimated_count, time.monotonic() - started))
        return BulkResult(done, failed, first_error)

    def _answer_all(self, rows: Iterator[Asked]) -> Iterator[_Chunk]:
        size = min(BATCH_SIZE, max(1, _MAX_CHUNK_PREDICTIONS // self._k))
        running: deque[Future[_Chunk]] = deque()
        with ThreadPoolExecutor(self._workers, "linkwell-bulk") as executor:
            while chunk := list(islice(rows, size)):
                running.append(executor.submit(self._answer, chunk))
                if len(running) > self._workers:
                    yield running.popleft().result()
            yield from (future.result() for future in running)

    def _answer(self, rows: list[Asked]) -> _Chunk:
        readable = [row.query for row in rows if not row.problem]
        outcomes = iter(self.predictor.rank_batch(readable, self._k, self._include_known))
        chunk: _Chunk = []
        for query, line, problem in rows:
            outcome = problem or next(outcomes)
            chunk.append(
                (query, f"line {line}: {outcome}" if isinstance(outcome, InputError) else outcome)
            )
        return chunk


def _progress(done: int, total: int | None, seconds: float) -> Progress:
    detail = f"{done:,} queries"
    if not total:
        return Progress("predicting", detail=detail)
    return Progress("predicting", done / total, seconds * (total / done - 1), detail)


@contextmanager
def _chunk_writer(
    file: BinaryIO, suffix: str, names: list[str]
) -> Iterator[Callable[[_Chunk], object]]:
    if suffix == ".jsonl":
        texts = [json.dumps(name, ensure_ascii=False) for name in names]
        yield lambda chunk: file.write("".join(_json_line(*a, texts) for a in chunk).encode())
    else:
        entities = pa.array(names, pa.string())
        with table_writer(file, suffix, _SCHEMA) as write:
            yield lambda chunk: write(_table(chunk, entities, is_tsv=suffix == ".tsv"))


def _json_line(query: Query, outcome: Ranking | str, json_names: list[str]) -> str:
    if isinstance(outcome, str):
        return json.dumps(query._asdict() | {"error": outcome}, ensure_ascii=False) + "\n"
    # Nine digits give a float32 back exactly; joining text is far faster than `json` here.
    predictions = ", ".join(
        f'{{"entity": {json_names[at]}, "score": {score:.9g}}}'
        for at, score in zip(*outcome, strict=True)
    )
    opening = json.dumps(query._asdict(), ensure_ascii=False).removesuffix("}")
    return f'{opening}, "predictions": [{predictions}]}}\n'


def _table(chunk: _Chunk, entities: pa.Array, is_tsv: bool) -> pa.Table:
    """A row for each prediction; one for a query with an error, or with no candidate left."""
    queries, errors, sizes = [], [], []
    ranks: list[int | None] = []
    ids: list[int | None] = []
    scores: list[float | None] = []
    for query, outcome in chunk:
        error = outcome if isinstance(outcome, str) else None
        if error and is_tsv:
            query = Query._make(name and escape_tsv_breaks(name) for name in query)
            error = escape_tsv_breaks(error)
        found = outcome if isinstance(outcome, Ranking) else Ranking([], [])
        queries.append(query)
        errors.append(error)
        sizes.append(len(found.ids) or 1)
        ranks += range(1, len(found.ids) + 1) or [None]
        ids += found.ids or [None]
        scores += found.scores or [None]
    owners = np.arange(len(chunk)).repeat(sizes)
    head, relation, tail, error_texts = (
        pa.array(column, pa.string()).take(owners)
        for column in (*zip(*queries, strict=True), errors)
    )
    predictions = (
        pa.array(ranks, pa.int32()),
        entities.take(pa.array(ids, pa.int64())),
        pa.array(scores, pa.float32()),
    )
    return pa.table([head, relation, tail, *predictions, error_texts], schema=_SCHEMA)
