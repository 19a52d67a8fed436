"""What the jobs that go through a file's rows share: chunks, progress and a result."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Any, NamedTuple, TypeVar

from linkwell_core.system.clock import Clock
from linkwell_core.system.progress import OnProgress, Progress

Item = TypeVar("Item")


@dataclass(frozen=True)
class BulkResult:
    queries: int  # the rows that were read
    failed: int
    first_error: str | None


class Answered(NamedTuple):
    rendered: Any
    rows: int
    errors: list[str]


class Tally:
    """Reports how many of about `total` things are done."""

    def __init__(self, on_progress: OnProgress, task: str, things: str, total: int | None) -> None:
        self._on_progress, self._task, self._things, self._total = on_progress, task, things, total
        self._clock, self.done = Clock(), 0

    def add(self, count: int) -> None:
        self.done += count
        done, total, detail = self.done, self._total, f"{self.done:,} {self._things}"
        if not (total and done):
            return self._on_progress(Progress(self._task, detail=detail))
        left = self._clock.used * (total / done - 1)
        return self._on_progress(Progress(self._task, done / total, left, detail))


def in_chunks(rows: Iterator[Item], sizes: Iterable[int]) -> Iterator[list[Item]]:
    return takewhile(bool, (list(islice(rows, size)) for size in sizes))


def write_all(
    chunks: Iterable[Answered], write: Callable[[Any], object], tally: Tally
) -> BulkResult:
    failed, first_error = 0, None
    for rendered, count, errors in chunks:
        write(rendered)
        failed, first_error = failed + len(errors), first_error or next(iter(errors), None)
        tally.add(count)
    return BulkResult(tally.done, failed, first_error)
