"""Admits, runs and accounts for a call, whichever port it came in by."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from linkwell_core.errors import (
    AuthenticationError,
    LinkwellError,
    OverloadedError,
    ReadOnlyError,
    UnavailableError,
)
from linkwell_serving.server.log import ServerLog
from linkwell_serving.server.metrics import Metrics
from linkwell_serving.server.scheduler import CancelledError, ExpiredError, Scheduler, Task
from linkwell_serving.server.service import SINGLE_METHODS, WRITING_METHODS, Service
from linkwell_serving.server.transport.credentials import NEEDS_TOKEN, NEEDS_WRITER, Credentials

_CLOCK_SLACK = 0.05  # a client's clock may end a call this long before ours would

log = ServerLog(__name__)


class Failure(NamedTuple):
    status: str  # gRPC's name for it
    message: str  # written for users


INTERNAL_FAILURE = Failure("INTERNAL", "internal error; see the server's log")


@dataclass(frozen=True)
class Calls:
    service: Service
    scheduler: Scheduler
    credentials: Credentials
    metrics: Metrics
    on_fault: Callable[[], None]  # hears of each failure that is not the caller's

    def refusal(
        self, method: str, authorization: str | None, certified_names: Callable[[], list[str]]
    ) -> Failure | None:
        """Ask before reading the request, so that a refused call costs little."""
        if self.credentials.are_revoked:  # the fault is ours, and another server may answer
            return self.failure(method, UnavailableError.status, "the server is stopping")
        if not self.credentials.admits(authorization):
            return self.failure(method, AuthenticationError.status, NEEDS_TOKEN)
        if method in WRITING_METHODS:
            if self.credentials.may_write(authorization, certified_names()):
                return None
            return self.failure(method, ReadOnlyError.status, NEEDS_WRITER)
        if method != "GetModelInfo" and (why := self.scheduler.refusal(method in SINGLE_METHODS)):
            return self.failure(method, OverloadedError.status, why)
        return None

    def task(
        self,
        method: str,
        request: bytes,
        arrived: float,
        deadline: float,
        on_end: Callable[[bytes | Failure], object],
    ) -> Task:
        """For the scheduler to begin. `on_end` may be called from any thread."""

        def end(outcome: bytes | Exception) -> None:
            if isinstance(outcome, bytes):
                self.metrics.count_call(method, "OK", time.monotonic() - arrived)
                on_end(outcome)
            else:
                on_end(self._failure_of(method, outcome, deadline))

        return Task(self.service.answer(method, request), deadline, end, len(request))

    def failure(self, method: str, status: str, message: str) -> Failure:
        self.metrics.count_call(method, status)
        return Failure(status, message)

    def _failure_of(self, method: str, error: Exception, deadline: float) -> Failure:
        if isinstance(error, CancelledError) and deadline < time.monotonic() + _CLOCK_SLACK:
            return self.failure(method, ExpiredError.status, "")
        if isinstance(error, LinkwellError) and error.status != "INTERNAL":
            return self.failure(method, error.status, str(error))
        log.error("%s failed", method, exc_info=error)
        self.on_fault()
        return self.failure(method, *INTERNAL_FAILURE)
