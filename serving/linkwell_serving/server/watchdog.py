"""Ends a process that can no longer do its job, so that it is replaced."""

import math
import threading
from collections.abc import Sequence

from linkwell_core.errors import LinkwellError, ModelError, OverloadedError
from linkwell_serving.server.loader import Loader
from linkwell_serving.server.scheduler import Part, Scheduler, Steps, Task
from linkwell_serving.server.transport.credentials import Credentials

TICK_SECONDS = 0.25
STUCK_SECONDS = 120
STALE_SECONDS = 10


class Watchdog:
    """After some CUDA errors every later call fails or hangs, and only a new process recovers.

    It counts its own ticks, since the clock also runs while the process is paused.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        loader: Loader,
        credentials: Credentials,
        threads: Sequence[threading.Thread],
        faulted: threading.Event,
    ) -> None:
        """`faulted` is set after each failure that is not a caller's."""
        self._scheduler, self._loader, self._credentials = scheduler, loader, credentials
        self._threads, self._faulted = threads, faulted
        self._running: dict[object, int] = {}  # the ticks that each piece of work has lasted
        self._stale_ticks = 0
        self._is_checking = False
        self._failure: str | None = None

    def tick(self) -> None:
        self._check_credentials()
        for thread in self._threads:
            if not thread.is_alive():
                raise LinkwellError(f"the server's thread {thread.name} has ended")
        self._check_computing()

    def _check_credentials(self) -> None:
        credentials = self._credentials
        self._stale_ticks = 0 if credentials.refreshed.is_set() else self._stale_ticks + 1
        credentials.refreshed.clear()
        if not credentials.thread.is_alive() or self._stale_ticks * TICK_SECONDS > STALE_SECONDS:
            credentials.revoke_tokens()
            raise LinkwellError("the tokens and certificates are no longer being read")

    def _check_computing(self) -> None:
        self._running = {work: self._running.get(work, -1) + 1 for work in self._scheduler.running}
        if max(self._running.values(), default=0) * TICK_SECONDS > STUCK_SECONDS:
            raise ModelError(f"one batch has been computing for {STUCK_SECONDS} seconds")
        if self._failure:
            raise ModelError(f"the model no longer passes its checks: {self._failure}")
        if self._faulted.is_set() and not self._is_checking:
            self._faulted.clear()
            self._is_checking = True
            self._scheduler.begin(Task(self._check(), math.inf, self._note))

    def _check(self) -> Steps:
        yield Part(self._loader.current().model.scorer.replay_probes)

    def _note(self, error: Exception | None) -> None:
        if isinstance(error, OverloadedError):
            self._faulted.set()
        elif error:
            self._failure = str(error) or repr(error)
        self._is_checking = False
