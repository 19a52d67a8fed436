"""Writes to the journal and follows it, from one thread, so that no read waits for a database."""

import queue
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from linkwell_core.errors import (
    InputError,
    LinkwellError,
    OverloadedError,
    SetupError,
    UnavailableError,
    UnknownNameError,
)
from linkwell_core.graph.facts import Fact
from linkwell_core.journal.database import Journal
from linkwell_core.journal.marks import Change
from linkwell_serving.live.snapshot import Snapshot
from linkwell_serving.server.heavy_work import heavy_work
from linkwell_serving.server.log import ServerLog

_POLL_SECONDS = 0.05
_RETRY_SECONDS = 0.5  # while the journal is down
_ROWS_WHEN_QUIET, _ROWS_WHEN_BUSY = 16, 1  # stale ones, that are refreshed at each poll
_MAX_WAITING = 256
_MAX_WAIT_SECONDS = 10  # a caller has probably given up by then, and tried elsewhere

log = ServerLog(__name__)


class Written(NamedTuple):
    snapshot: Snapshot  # which has the write
    revision: int
    new_entities: list[str]


class Follower:
    def __init__(self, journal: Journal, loaded: Callable[[], Snapshot], max_overlay: int) -> None:
        """`loaded` gives the bundle to serve. It takes over once it has every change."""
        self._journal, self._loaded, self._max_overlay = journal, loaded, max_overlay
        self.current = loaded()
        self._checked_at, self._is_down = time.monotonic(), False
        self._polled_state = self.current.state
        self._jobs = queue.Queue[tuple[Callable[[], Any], Future[Any], float]](_MAX_WAITING)
        self._stop = threading.Event()
        self.thread = threading.Thread(target=self._run, name="linkwell-journal", daemon=True)

    @property
    def lag(self) -> float:
        """The seconds since it last had all of the journal."""
        return time.monotonic() - self._checked_at

    def write(self, facts: Iterable[Fact], is_added: bool) -> Future[Written]:
        return self._submit(partial(self._write, facts, is_added))

    def reach(self, revision: int) -> Future[Snapshot]:
        return self._submit(partial(self._reach, revision))

    def close(self) -> None:
        self._stop.set()
        self.thread.join(0.2)

    def _submit(self, work: Callable[[], Any]) -> Future[Any]:
        future = Future[Any]()
        try:
            self._jobs.put_nowait((work, future, time.monotonic() + _MAX_WAIT_SECONDS))
        except queue.Full:
            raise OverloadedError(
                "too many calls wait for the journal; try again shortly"
            ) from None
        return future

    def _run(self) -> None:
        next_poll = 0.0
        while not self._stop.is_set():
            if time.monotonic() >= next_poll:
                self._poll()
                next_poll = time.monotonic() + (_RETRY_SECONDS if self._is_down else _POLL_SECONDS)
            with suppress(queue.Empty):
                self._do(*self._jobs.get(timeout=max(0, next_poll - time.monotonic())))
        self._journal.close()

    @heavy_work()
    def _do(self, work: Callable[[], Any], future: Future[Any], deadline: float) -> None:
        if future.set_running_or_notify_cancel():
            try:
                if time.monotonic() > deadline:
                    raise UnavailableError(
                        "the journal did not answer in time; nothing was written"
                    )
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

    @heavy_work()
    def _poll(self) -> None:
        try:
            is_quiet = self.current.state == self._polled_state
            self._polled_state = self.current.state
            self.current = self.current.refreshed(_ROWS_WHEN_QUIET if is_quiet else _ROWS_WHEN_BUSY)
            self._catch_up()
        except LinkwellError as error:
            if not self._is_down:
                log.error("%s; answers stay at revision %d", error, self.current.state.revision)
            self._is_down = True
        else:
            if self._is_down:
                log.info("The journal is back.")
            self._is_down = False

    def _catch_up(self) -> Snapshot:
        loaded, started = self._loaded(), time.monotonic()
        start = self.current if loaded.origin is self.current.origin else loaded
        self.current, self._checked_at = start.caught_up(self._journal), started
        return self.current

    def _reach(self, revision: int) -> Snapshot:
        if self.current.state.revision < revision > (last := self._catch_up().state.revision):
            raise InputError(
                f"revision {revision:,} was asked for, but the journal ends at {last:,}"
            )
        return self.current

    def _write(self, asked: Iterable[Fact], is_added: bool) -> Written:
        facts = [*asked]
        try:
            facts = self.current.model.spelt_out(facts, may_be_new=is_added)
        except UnknownNameError:  # which another server may just have added
            facts = self._catch_up().model.spelt_out(facts, may_be_new=is_added)
        before = self.current
        if before.overlay + len(facts) > self._max_overlay:
            raise SetupError(
                f"a model may lag its journal by {self._max_overlay:,} facts; learn them with "
                "linkwell update --journal, and export the new run"
            )
        # Also what changes nothing here: under another bundle it might.
        changes = [Change(is_added, fact) for fact in facts]
        state = self._journal.append(changes)
        if state.follows(before.state) and state.revision == before.state.revision + 1:
            self.current = before.after(changes, state)
        else:
            self._catch_up()
        vocabulary = before.model.vocabulary
        names = dict.fromkeys(name for fact in facts for name in vocabulary.entities_in(fact))
        known = vocabulary.entities.ids
        return Written(self.current, state.revision, [name for name in names if name not in known])
