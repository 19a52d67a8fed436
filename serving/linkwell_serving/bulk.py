"""Answers any number of queries into a file, in constant memory."""

import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from threadpoolctl import threadpool_limits

from linkwell_core.devices import usable_cores
from linkwell_core.errors import InputError
from linkwell_core.files import new_file
from linkwell_core.progress import OnProgress, Progress, ignore_progress
from linkwell_core.tables import choose_format
from linkwell_serving.answer_files import Chunk, chunk_writer
from linkwell_serving.answers import Options
from linkwell_serving.predictor import Predictor
from linkwell_serving.queries import Asked, Queries
from linkwell_serving.ranker import BATCH_SIZE

_MAX_CHUNK_PREDICTIONS = 100_000
_MAX_WORKERS = 16  # more would only wait for the one thread that reads and writes


@dataclass(frozen=True)
class BulkResult:
    queries: int
    failed: int
    first_error: str | None


class BulkJob:
    """On a CPU each core answers its own chunk, which beats sharing every product among them."""

    def __init__(self, bundle: Path, device: str, options: Options, rerank: bool) -> None:
        self.predictor = Predictor(bundle, device, threads=1, rerank=rerank)
        self._workers = min(usable_cores(), _MAX_WORKERS)
        self._options, self._wanted = options, self.predictor.checked(options)

    def write(
        self, queries: Queries, out: Path, on_progress: OnProgress = ignore_progress
    ) -> BulkResult:
        """Write the answers in input order. A bad query becomes an error entry."""
        vocabulary = self.predictor.vocabulary
        suffix = choose_format(out, chain(vocabulary.entities.names, vocabulary.relations.names))
        done, failed, first_error, started = 0, 0, None, time.monotonic()
        with (
            threadpool_limits(1, "blas"),
            new_file(out) as scratch,
            scratch.open("wb") as file,
            chunk_writer(file, suffix, vocabulary.entities, self._options) as write,
        ):
            for chunk in self._answer_all(queries.rows):
                write(chunk)
                errors = [outcome for _, outcome in chunk if isinstance(outcome, str)]
                done, failed = done + len(chunk), failed + len(errors)
                first_error = first_error or next(iter(errors), None)
                on_progress(_progress(done, queries.estimated_count, time.monotonic() - started))
        return BulkResult(done, failed, first_error)

    def _answer_all(self, rows: Iterator[Asked]) -> Iterator[Chunk]:
        size = min(BATCH_SIZE, max(1, _MAX_CHUNK_PREDICTIONS // self._wanted.k))
        running: deque[Future[Chunk]] = deque()
        with ThreadPoolExecutor(self._workers, "linkwell-bulk") as executor:
            while chunk := list(islice(rows, size)):
                running.append(executor.submit(self._answer, chunk))
                if len(running) > self._workers:
                    yield running.popleft().result()
            yield from (future.result() for future in running)

    def _answer(self, rows: list[Asked]) -> Chunk:
        readable = [row.query for row in rows if not row.problem]
        outcomes = iter(self.predictor.rank_batch(readable, self._wanted))
        chunk: Chunk = []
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
