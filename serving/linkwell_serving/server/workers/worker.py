"""One of several processes on the same ports, as `supervisor.py` starts it.

Its settings are the first line of stdin, and it drains when stdin ends, so it never outlives
its supervisor. Each line of stdout is a JSON report: a log record, readiness, or an error.
"""

import asyncio
import json
import logging
import os
import sys
from contextlib import suppress

import uvloop

from linkwell_core.errors import LinkwellError
from linkwell_core.system.interrupts import deferred_interrupts
from linkwell_serving.server.process import answer_calls
from linkwell_serving.server.settings import ServerSettings
from linkwell_serving.server.transport.health import Health


class _Reporter(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        # Libraries print to stdout, and must not end up among the reports.
        self._pipe = os.fdopen(os.dup(1), "wb", buffering=0)
        os.dup2(2, 1)

    def report(self, **fields: object) -> None:
        assert self.lock is not None
        with self.lock, suppress(OSError):
            self._pipe.write(f"{json.dumps(fields)}\n".encode())

    def emit(self, record: logging.LogRecord) -> None:
        self.report(level=record.levelno, log=self.format(record))


async def _work(settings: ServerSettings, reporter: _Reporter) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    stdin = asyncio.StreamReader()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(stdin), sys.stdin)
    dismissed = asyncio.ensure_future(stdin.read())
    dismissed.add_done_callback(lambda _: stop.set())
    # systemd signals every process of a service, not only the first.
    with deferred_interrupts(lambda: loop.call_soon_threadsafe(stop.set)):
        health = Health(on_not_serving=lambda: reporter.report(ready=False))
        await answer_calls(settings, health, stop, lambda: reporter.report(ready=True))


def main() -> None:
    reporter, code = _Reporter(), 0
    logging.basicConfig(handlers=[reporter], format="%(message)s")
    logging.getLogger("linkwell_serving").setLevel(logging.INFO)
    try:
        uvloop.run(_work(ServerSettings(**json.loads(sys.stdin.readline())), reporter))
    except LinkwellError as error:
        reporter.report(error=str(error), kind=type(error).__name__)
        code = error.exit_code
    os._exit(code)  # a load may still be running


if __name__ == "__main__":
    main()
