"""Computes batches of single queries on some threads, and the parts of larger calls on others."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple

from linkwell_core.errors import LinkwellError, OverloadedError
from linkwell_serving.server.heavy_work import heavy_work
from linkwell_serving.server.log import ServerLog

COMPUTE_THREAD = "linkwell-predict"
# A call has one part running at a time, so whatever that costs, a thread is left for the others.
PART_THREADS = 2
_LEAST_FOR_ANOTHER_THREAD = 8  # waiting queries; fewer are better left to grow into a batch
# In times a batch's own: for the one thread that computes, and for any more.
_MOST_GIVEN_WAY, _MOST_GIVEN_WAY_BESIDE_OTHERS = 1, 20
# A larger call takes a place for each part, or for each this many bytes of its request.
_BYTES_PER_PLACE = 2**16
_LARGEST_SHARE = 1 / 16  # of the room, for one call
_BULK_SHARE = 3 / 4  # for all calls that take several places

log = ServerLog(__name__)


class ExpiredError(LinkwellError):
    status = "DEADLINE_EXCEEDED"


class CancelledError(LinkwellError):
    status = "CANCELLED"


class Single(NamedTuple):
    """Neighbours in the queue with the same `compute` share a batch."""

    compute: Callable[[Sequence[Any]], Iterable[Any]]
    item: Any


class Part(NamedTuple):
    """One of the `parts` of a larger call. They are admitted together, with the first."""

    compute: Callable[[], Any]
    parts: int = 1


# A call yields the work that it needs, is sent each result or thrown its error, and returns.
# A future is work that another thread does.
Steps = Generator[Single | Part | Future[Any], Any, Any]


@dataclass(eq=False, slots=True)
class Task:
    steps: Steps
    deadline: float  # on `time.monotonic`
    on_end: Callable[[Any], None]  # gets what `steps` returned, or its error
    request_bytes: int = 0
    reserved: int = 0
    is_cancelled: bool = False


class Scheduler:
    """Runs whatever is waiting, and never waits for more. Any thread may use it.

    Single queries and larger calls each have their own room and threads, so neither kind can
    shut the other out. A larger call queues one part at a time, so those take turns.
    """

    def __init__(
        self, max_batch: int, room: int, on_batch: Callable[[int], None], batch_threads: int = 1
    ) -> None:
        self._max_batch, self._room, self._on_batch = max_batch, room, on_batch
        self._singles: OrderedDict[Task, Single] = OrderedDict()
        self._parts: OrderedDict[Task, Part] = OrderedDict()
        self._reserved, self._batch_threads = 0, batch_threads
        self._batch_seconds = 0.0
        # Under overload, computing holds back the thread that refuses calls. This may pause for it.
        self.give_way: Callable[[float], None] = lambda seconds: None
        self._running: set[object] = set()
        self._computing_parts = self._computing_batches = 0
        self._is_closed = False
        self._lock = threading.Lock()
        self._has_singles = threading.Condition(self._lock)
        self._has_parts = threading.Condition(self._lock)
        self.threads = [
            threading.Thread(target=run, name=COMPUTE_THREAD, daemon=True)
            for run in [*batch_threads * [self._run_batches], *PART_THREADS * [self._run_parts]]
        ]
        for thread in self.threads:
            thread.start()

    @property
    def running(self) -> set[object]:
        """Another object for each batch or part that is being computed."""
        return self._running.copy()

    @property
    def depths(self) -> tuple[int, int]:
        """The single queries that wait, and the larger calls that have yet to end."""
        return len(self._singles), len(self._parts) + self._computing_parts

    def refusal(self, is_single: bool, share: int = 1) -> str | None:
        """Why there is no room for one more such call, if there is none."""
        if is_single and len(self._singles) >= self._room:
            return "the queue of single queries is full; try again shortly"
        room = self._room if share == 1 else _BULK_SHARE * self._room
        if not is_single and self._reserved + share > room:
            return "the queue of larger calls is full; try again shortly"
        return None

    def begin(self, task: Task, *, is_alone: bool = False) -> None:
        """The steps before the first work run on the caller's thread, so they must be quick.

        So does a single query that `is_alone`, which would otherwise wait for a thread to wake.
        """
        is_mine = is_alone and self._claim_if_idle()
        self._advance(task, None)
        if is_mine:
            self._watched(self._run_singles)
            with self._lock:
                self._computing_batches -= 1
                if self._needs_thread():
                    self._has_singles.notify()

    def cancel(self, task: Task) -> None:
        """Work that has begun is finished, but no more is done."""
        with self._lock:
            task.is_cancelled = True
            was_waiting = self._singles.pop(task, None) or self._parts.pop(task, None)
        if was_waiting:
            self._advance(task, CancelledError())

    def close(self) -> None:
        """Begin no more work. What has begun cannot be interrupted, and is not waited for."""
        with self._lock:
            self._is_closed = True
            self._has_singles.notify_all()
            self._has_parts.notify_all()
        for thread in self.threads:
            thread.join(0.2)

    def _advance(self, task: Task, outcome: Any) -> None:
        """Give `task` an outcome, and queue what it needs next or end it."""
        try:
            while True:
                if task.is_cancelled:
                    outcome = CancelledError()
                is_error = isinstance(outcome, Exception)
                work = task.steps.throw(outcome) if is_error else task.steps.send(outcome)
                if isinstance(work, Future):
                    work.add_done_callback(
                        lambda done: self._advance(task, done.exception() or done.result())
                    )
                    return
                if (outcome := self._enqueue(task, work)) is None:
                    return
        except StopIteration as end:
            outcome = end.value
        except Exception as error:
            outcome = error
        if task.reserved:
            with self._lock:
                self._reserved -= task.reserved
        try:
            task.on_end(outcome)
        except Exception:
            log.exception("ending a call failed")
        if isinstance(outcome, Exception):  # or it would hold a request and a model in a cycle
            outcome.__traceback__ = outcome.__context__ = None

    def _enqueue(self, task: Task, work: Single | Part) -> Exception | None:
        with self._lock:
            if task.is_cancelled:
                return CancelledError()
            parts = work.parts if isinstance(work, Part) else 0
            places = max(parts, task.request_bytes // _BYTES_PER_PLACE)
            share = min(places, max(1, int(_LARGEST_SHARE * self._room)))
            if share > task.reserved:
                if refusal := self.refusal(False, share):
                    return OverloadedError(refusal)
                self._reserved += share - task.reserved
                task.reserved = share
            if isinstance(work, Part):
                self._parts[task] = work
                self._has_parts.notify()
            elif refusal := self.refusal(True):
                return OverloadedError(refusal)
            else:
                self._singles[task] = work
                if self._needs_thread():
                    self._has_singles.notify()
        return None

    def _claim_if_idle(self) -> bool:
        """The next batch, for the calling thread."""
        with self._lock:
            is_idle = not (self._singles or self._computing_batches)
            self._computing_batches += is_idle
        return is_idle

    def _needs_thread(self) -> bool:
        least = _LEAST_FOR_ANOTHER_THREAD if self._computing_batches else 1
        return len(self._singles) >= least and self._computing_batches < self._batch_threads

    def _run_batches(self) -> None:
        while True:
            with self._lock:
                self._has_singles.wait_for(lambda: self._needs_thread() or self._is_closed)
                if self._is_closed:
                    return
                self._computing_batches += 1
            started = time.monotonic()
            self._watched(self._run_singles)
            if len(self._singles) > self._max_batch:
                most = _MOST_GIVEN_WAY_BESIDE_OTHERS if self._running else _MOST_GIVEN_WAY
                self.give_way(most * (time.monotonic() - started))
            with self._lock:
                self._computing_batches -= 1

    def _run_parts(self) -> None:
        while True:
            with self._lock:
                self._has_parts.wait_for(lambda: self._parts or self._is_closed)
                if self._is_closed:
                    return
            with heavy_work():
                self._watched(self._run_part)

    def _watched(self, run: Callable[[], None]) -> None:
        self._running.add(mark := object())
        run()
        self._running.remove(mark)

    def _run_singles(self) -> None:
        batch, expired = self._take_singles()
        for task in expired:
            self._advance(task, _expired())
        if not batch:
            return
        started, works = time.monotonic(), list(batch.values())
        outcomes = _outcomes(works[0].compute, [work.item for work in works])
        self._on_batch(len(batch))
        for task, outcome in zip(batch, outcomes, strict=True):
            self._advance(task, outcome)
        self._batch_seconds = time.monotonic() - started

    def _take_singles(self) -> tuple[dict[Task, Single], list[Task]]:
        batch: dict[Task, Single] = {}
        expired, now, compute = [], time.monotonic(), None
        with self._lock:
            while self._singles and len(batch) < self._max_batch:
                task, work = next(iter(self._singles.items()))
                if batch and work.compute != compute:
                    break
                # With more waiting than a batch takes, a query that would end late gives way.
                # Otherwise a long queue would spend its work on answers that nobody waits for.
                gives_way = len(self._singles) + len(batch) > self._max_batch
                margin = 2 * self._batch_seconds if gives_way else 0
                del self._singles[task]
                if task.deadline > now + margin:
                    batch[task], compute = work, work.compute
                else:
                    expired.append(task)
        return batch, expired

    def _run_part(self) -> None:
        with self._lock:
            if not self._parts:
                return
            task, work = self._parts.popitem(last=False)
            self._computing_parts += 1
        if task.deadline > time.monotonic():
            self._advance(task, *_outcomes(lambda _: [work.compute()], [None]))
        else:
            self._advance(task, _expired())
        with self._lock:
            self._computing_parts -= 1


def _expired() -> ExpiredError:
    return ExpiredError("the call could not be answered before its deadline")


def _outcomes(compute: Callable[[Sequence[Any]], Iterable[Any]], items: list[Any]) -> list[Any]:
    """Each item's result or error. If a batch fails, each runs alone, so only the cause fails."""
    try:
        return list(compute(items))
    except Exception as error:
        if len(items) == 1:
            return [error]
    return [outcome for item in items for outcome in _outcomes(compute, [item])]
