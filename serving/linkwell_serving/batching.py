"""Gathers concurrent calls into batches, without ever waiting for more."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Generic, TypeVar

from linkwell_core.errors import OverloadedError

Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher(Generic[Item, Result]):
    """Runs `compute` on whatever is waiting; what arrives meanwhile forms the next batch."""

    def __init__(
        self,
        compute: Callable[[Sequence[Item]], Sequence[Result]],
        executor: Executor,
        max_batch: int,
        max_waiting: int,
    ) -> None:
        self._compute = compute
        self._executor = executor
        self._max_batch = max_batch
        self._max_waiting = max_waiting
        self._waiting: deque[tuple[Item, asyncio.Future[Result]]] = deque()
        self._is_busy = False

    def submit(self, item: Item) -> asyncio.Future[Result]:
        """Call on the event loop. Cancelling the future drops the item, if it still waits."""
        if len(self._waiting) >= self._max_waiting:
            raise OverloadedError(f"{self._max_waiting:,} queries are waiting; try again shortly")
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        if not self._is_busy:
            self._start_batch()
        return future

    def _start_batch(self) -> None:
        items: list[Item] = []
        futures = []
        while self._waiting and len(items) < self._max_batch:
            item, future = self._waiting.popleft()
            if not future.cancelled():
                items.append(item)
                futures.append(future)
        self._is_busy = bool(items)
        if items:
            work = asyncio.get_running_loop().run_in_executor(self._executor, self._compute, items)
            work.add_done_callback(lambda done: self._finish_batch(done, futures))

    def _finish_batch(
        self, work: asyncio.Future[Sequence[Result]], futures: list[asyncio.Future[Result]]
    ) -> None:
        self._start_batch()
        error = work.exception()
        for at, future in enumerate(futures):
            if future.cancelled():
                continue
            if error:
                future.set_exception(error)
            else:
                future.set_result(work.result()[at])
