"""Answers any number of queries into a file, in constant memory."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from linkwell_core.graph.knowledge import MAX_BATCH_SIZE
from linkwell_core.io.writing import choose_format
from linkwell_core.ranking.options import LoadOptions, PredictOptions
from linkwell_core.ranking.ranker import Lookup
from linkwell_core.system.devices import usable_cores
from linkwell_core.system.files import new_file
from linkwell_core.system.progress import OnProgress, Progress
from linkwell_serving.bulk.answer_files import AnswerFormat, Chunk, Rendered
from linkwell_serving.bulk.queries import Queries, QueryRow
from linkwell_serving.predictor import Predictor

_MAX_CHUNK_PREDICTIONS = 100_000
_MAX_WORKERS = 16  # more would only wait for the one thread that reads and writes


@dataclass(frozen=True)
class BulkResult:
    queries: int
    failed: int
    first_error: str | None


class JobSpec(NamedTuple):
    """All that a process needs to answer any part of a job."""

    bundle: Path
    loading: LoadOptions
    options: PredictOptions
    suffix: str


class Answered(NamedTuple):
    rendered: Rendered
    queries: int
    errors: list[str]


# Answers chunks of rows, in their order.
Spread = Callable[["BulkJob", Iterator[QueryRow]], Iterator[Answered]]


def over_cores(job: "BulkJob", rows: Iterator[QueryRow]) -> Iterator[Answered]:
    """Each core answers its own chunk, which beats sharing every product among them."""
    workers, running = min(usable_cores(), _MAX_WORKERS), deque[Future[Answered]]()
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(workers, "linkwell-bulk") as executor:
        for chunk in job.chunks(rows, MAX_BATCH_SIZE):
            running.append(executor.submit(job.answer, chunk))
            if len(running) > 2 * workers:
                yield running.popleft().result()
        yield from (future.result() for future in running)


class BulkJob:
    def __init__(self, spec: JobSpec) -> None:
        self.spec = spec
        self.predictor = Predictor(spec.bundle, spec.loading, threads=1)
        self._checked = self.predictor.checked(spec.options)
        self._format = AnswerFormat(spec.suffix, self.predictor.vocabulary.entities, spec.options)

    def write(
        self, queries: Queries, out: Path, force: bool, on_progress: OnProgress, spread: Spread
    ) -> BulkResult:
        """Write the answers in input order. A bad query becomes an error entry."""
        vocabulary = self.predictor.vocabulary
        choose_format(out, chain(vocabulary.entities.names, vocabulary.relations.names))
        done, failed, first_error, started = 0, 0, None, time.monotonic()
        with (
            new_file(out, force) as scratch,
            scratch.open("wb") as file,
            self._format.writer(file) as write,
        ):
            for rendered, count, errors in spread(self, queries.rows):
                write(rendered)
                done, failed = done + count, failed + len(errors)
                first_error = first_error or next(iter(errors), None)
                on_progress(_progress(done, queries.estimated_count, time.monotonic() - started))
        return BulkResult(done, failed, first_error)

    def chunks(self, rows: Iterator[QueryRow], most: int) -> Iterator[list[QueryRow]]:
        size = min(most, max(1, _MAX_CHUNK_PREDICTIONS // self._checked.options.k))
        return iter(lambda: list(islice(rows, size)), [])

    def answer(self, rows: list[QueryRow]) -> Answered:
        readable = [row.query for row in rows if not row.problem]
        outcomes = iter(self.predictor.resolve_all(readable, self._checked))
        lookups, errors = list[Lookup](), list[str | None]()
        for row in rows:
            if row.problem:
                errors.append(row.problem)
            elif isinstance(outcome := next(outcomes), Lookup):
                lookups.append(outcome)
                errors.append(None)
            else:
                errors.append(f"line {row.line}: {outcome}")
        queries, entities = [row.query for row in rows], [lookup.entity for lookup in lookups]
        chunk = Chunk(queries, errors, entities, self.predictor.search(lookups))
        return Answered(self._format.render(chunk), len(rows), [*filter(None, errors)])


def _progress(done: int, total: int | None, seconds: float) -> Progress:
    detail = f"{done:,} queries"
    if not total:
        return Progress("predicting", detail=detail)
    return Progress("predicting", done / total, seconds * (total / done - 1), detail)
