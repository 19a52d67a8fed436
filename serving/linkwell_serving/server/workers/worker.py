"""One of several processes on the same ports, as `supervisor.py` starts it.

Its settings are the first line of stdin, and it drains when stdin ends, so it never outlives
its supervisor. Each line of stdout is a JSON report: a log record, readiness, or an error.
"""

import json
import logging
import os
import signal
import sys
import threading
from contextlib import suppress
from functools import partial

from linkwell_core.errors import LinkwellError
from linkwell_serving.server.process import answer_calls, run_until_signal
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


def _stop_when_dismissed() -> None:
    sys.stdin.read()
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    reporter, code = _Reporter(), 0
    logging.basicConfig(handlers=[reporter], format="%(message)s")
    logging.getLogger("linkwell_serving").setLevel(logging.INFO)
    settings = ServerSettings(**json.loads(sys.stdin.readline()))
    threading.Thread(target=_stop_when_dismissed, daemon=True).start()
    health = Health(on_not_serving=partial(reporter.report, ready=False))
    on_ready = partial(reporter.report, ready=True)
    try:
        run_until_signal(lambda stop: answer_calls(settings, health, stop, on_ready))
    except LinkwellError as error:
        reporter.report(error=str(error), kind=type(error).__name__)
        code = error.exit_code
    os._exit(code)  # a load may still be running


if __name__ == "__main__":
    main()
