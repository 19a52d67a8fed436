"""Shows log records on stderr, as text for people or as JSON for collectors."""

import json
import logging
from datetime import UTC, datetime

from linkwell.cli.terminal import drop_failed_writes, remark
from linkwell_core.errors import InputError

_LOGGERS = ("linkwell", "linkwell_core", "linkwell_export", "linkwell_serving", "linkwell_training")


class _Text(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = {logging.WARNING: "note: ", logging.ERROR: "error: "}.get(record.levelno, "")
        try:
            for line in f"{prefix}{self.format(record)}".split("\n"):
                remark(line)
        except Exception:
            self.handleError(record)


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": super().format(record),
        }
        return json.dumps(entry)


def show_logs(log_format: str = "text") -> None:
    if log_format not in ("text", "json"):
        raise InputError(f"unknown log format {log_format!r}; choose text or json")
    drop_failed_writes("stderr")
    handler = logging.StreamHandler() if log_format == "json" else _Text()
    for name in _LOGGERS:
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO)
    if log_format == "json":
        handler.setFormatter(_Json())
        logging.root.handlers = [handler]  # the libraries' warnings too
        logging.captureWarnings(True)
