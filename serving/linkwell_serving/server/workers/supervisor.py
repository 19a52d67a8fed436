"""Keeps several workers running. The kernel deals the connections out among them."""

import asyncio
import json
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import asdict
from prometheus_client.multiprocess import mark_process_dead

from linkwell_core import errors
from linkwell_serving.server.log import ServerLog
from linkwell_serving.server.metrics import SHARED_FOLDER_VARIABLE
from linkwell_serving.server.settings import ServerSettings
from linkwell_serving.server.transport.health import Health

_COMMAND = (sys.executable, "-P", "-m", "linkwell_serving.server.workers.worker")
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 30
_EXIT_SECONDS = 3  # past the grace, before a worker is killed
_MAX_REPORT_BYTES = 2**24

log = ServerLog(__name__)


async def supervise(
    settings: ServerSettings, health: Health, stop: asyncio.Event, on_ready: Callable[[], None]
) -> None:
    """Until `stop`. A worker that ends is replaced, unless the server has yet to start."""
    with tempfile.TemporaryDirectory(prefix="linkwell-metrics-") as folder:
        supervisor = _Supervisor(settings, health, stop, on_ready, folder)
        keepers = [asyncio.create_task(supervisor.keep(n + 1)) for n in range(settings.workers)]
        try:
            await asyncio.wait(keepers, return_when=asyncio.FIRST_COMPLETED)
        finally:
            stop.set()
            await asyncio.wait(keepers)
        if failures := [error for keeper in keepers if (error := keeper.exception())]:
            raise failures[0]


@dataclass
class _Supervisor:
    settings: ServerSettings
    health: Health
    stop: asyncio.Event
    on_ready: Callable[[], None]
    metrics_folder: str
    _ready: dict[int, bool] = field(default_factory=dict)  # of running workers that have been ready
    _has_started: bool = False

    async def keep(self, number: int) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while not self.stop.is_set():
            error = await self._run(number)
            if self._ready.pop(number, None) is not None:
                pause = _FIRST_PAUSE_SECONDS
            self._update_health()
            if self.stop.is_set():
                return
            if not self._has_started:
                raise error
            log.error("worker %d ended, and is started again: %s", number, error)
            with suppress(TimeoutError):
                await asyncio.wait_for(self.stop.wait(), pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    async def _run(self, number: int) -> errors.LinkwellError:
        """Run a worker to its end, and say why it ended."""
        worker = await asyncio.create_subprocess_exec(
            *_COMMAND,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=os.environ | {SHARED_FOLDER_VARIABLE: self.metrics_folder},
            start_new_session=True,  # Ctrl-C is for the supervisor
            limit=_MAX_REPORT_BYTES,
        )
        assert worker.stdin is not None and worker.stdout is not None
        worker.stdin.write(f"{json.dumps(asdict(self.settings))}\n".encode())
        dismissal = asyncio.create_task(self._dismiss(worker))
        error: errors.LinkwellError | None = None
        async for line in worker.stdout:
            match json.loads(line) if line.endswith(b"\n") else None:
                case {"log": text, "level": level}:
                    log.log(level, "worker %d: %s", number, text)
                case {"error": text, "kind": kind}:
                    error = getattr(errors, kind)(text)
                case {"ready": is_ready} if is_ready or number in self._ready:
                    self._ready[number] = is_ready
                    self._update_health()
        code = await worker.wait()
        dismissal.cancel()
        mark_process_dead(worker.pid, self.metrics_folder)  # type: ignore[no-untyped-call]
        return error or errors.LinkwellError(f"a worker's process ended with code {code}")

    async def _dismiss(self, worker: asyncio.subprocess.Process) -> None:
        await self.stop.wait()
        self._update_health()
        assert worker.stdin is not None
        worker.stdin.close()
        await asyncio.sleep(self.settings.grace_seconds + _EXIT_SECONDS)
        worker.kill()

    def _update_health(self) -> None:
        is_first = not self._has_started and len(self._ready) == self.settings.workers
        self._has_started |= is_first
        can_answer = any(self._ready.values()) and not self.stop.is_set()
        self.health.set(self._has_started and can_answer)
        if is_first:
            self.on_ready()
