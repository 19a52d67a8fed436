"""Shows log records on stderr, as text for people or as JSON for collectors."""

import json
import logging
import sys
from datetime import UTC, datetime

from linkwell.terminal import remark
from linkwell_core.errors import InputError

_LOGGERS = ("linkwell", "linkwell_core", "linkwell_export", "linkwell_serving", "linkwell_training")


class _Text(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = {logging.WARNING: "note: ", logging.ERROR: "error: "}.get(record.levelno, "")
        for line in f"{prefix}{self.format(record)}".split("\n"):
            remark(line)


class _Json(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": self.format(record),
        }
        print(json.dumps(entry), file=sys.stderr, flush=True)


def show_logs(log_format: str = "text") -> None:
    if log_format not in ("text", "json"):
        raise InputError(f"unknown log format {log_format!r}; choose text or json")
    handler = _Json() if log_format == "json" else _Text()
    for name in _LOGGERS:
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO)
    if log_format == "json":  # the libraries' warnings too
        logging.root.handlers = [handler]
        logging.captureWarnings(True)
