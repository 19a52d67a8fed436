"""Ends a process that can no longer compute, so that it is replaced."""

import math
import threading

from linkwell_core.errors import ModelError, OverloadedError
from linkwell_serving.server.models import Models
from linkwell_serving.server.scheduler import Part, Scheduler, Steps, Task

TICK_SECONDS = 0.25
STUCK_SECONDS = 120


class Watchdog:
    """After some CUDA errors every later call fails or hangs, and only a new process recovers."""

    def __init__(self, scheduler: Scheduler, models: Models, faulted: threading.Event) -> None:
        """`faulted` is set after each failure that is not a caller's."""
        self._scheduler, self._models, self._faulted = scheduler, models, faulted
        self._running: object | None = None
        self._ticks = 0  # not the clock, which also runs while the process is paused
        self._is_checking = False
        self._failure: str | None = None

    def tick(self) -> None:
        running = self._scheduler.running
        self._ticks = self._ticks + 1 if running and running is self._running else 0
        self._running = running
        if self._ticks * TICK_SECONDS > STUCK_SECONDS:
            raise ModelError(f"one batch has been computing for {STUCK_SECONDS} seconds")
        if self._failure:
            raise ModelError(f"the model no longer passes its checks: {self._failure}")
        if self._faulted.is_set() and not self._is_checking:
            self._faulted.clear()
            self._is_checking = True
            self._scheduler.begin(Task(self._check(), math.inf, self._note))

    def _check(self) -> Steps:
        yield Part(self._models.current().replay_probes)

    def _note(self, error: Exception | None) -> None:
        if isinstance(error, OverloadedError):
            self._faulted.set()
        elif error:
            self._failure = str(error) or repr(error)
        self._is_checking = False
