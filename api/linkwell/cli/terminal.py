"""The terminal: results on stdout; notes and progress on stderr."""

import io
import json
import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import Any, Literal

from rich import progress as bars
from rich.console import Console

from linkwell_core.system.durations import format_duration
from linkwell_core.system.printing import Printable, printable
from linkwell_core.system.progress import OnProgress, Progress

# Users' names are text: never markup or emoji codes.
stdout = Console(markup=False, emoji=False, highlight=False)
stderr = Console(markup=False, emoji=False, highlight=False, stderr=True)

_LOG_LINE_SECONDS = 15


class _LossyFile(io.FileIO):
    def write(self, data: Any) -> int:
        with suppress(OSError):
            return super().write(data) or len(data)
        return len(data)


def drop_failed_writes(name: Literal["stdout", "stderr"]) -> None:
    """From now on, a full disk or a closed pipe loses this stream's text, and stops nothing."""
    stream = getattr(sys, name)
    if stream is not None and stream is getattr(sys, f"__{name}__"):  # and not yet replaced
        file = io.BufferedWriter(_LossyFile(stream.fileno(), "w", closefd=False))
        lossy = io.TextIOWrapper(file, stream.encoding, stream.errors, line_buffering=True)
        setattr(sys, name, lossy)


def say(text: str = "") -> None:
    stdout.print(printable(text), soft_wrap=True)


def say_lines(result: Printable) -> None:
    for line in result.lines():
        say(line)


def say_json(result: Any) -> None:
    print(json.dumps(asdict(result), indent=2, ensure_ascii=False))


def remark(text: str) -> None:
    stderr.print(printable(text), soft_wrap=True)


@contextmanager
def progress_display() -> Iterator[OnProgress]:
    """A bar on a terminal; elsewhere, a line now and then."""
    if not stderr.is_terminal:
        yield _LogLines()
        return
    columns = (
        bars.TextColumn("{task.description}"),
        bars.BarColumn(bar_width=16),
        bars.TextColumn("{task.fields[status]}"),
    )
    display = bars.Progress(*columns, console=stderr, transient=True, refresh_per_second=4)
    with display:
        task = display.add_task("loading", total=None, status="")
        yield lambda now: display.update(
            task,
            description=now.task,
            total=None if now.fraction is None else 1,
            completed=now.fraction,
            status=_status(now),
        )


class _LogLines:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, now: Progress) -> None:
        if time.monotonic() - self._last >= _LOG_LINE_SECONDS:
            self._last = time.monotonic()
            remark(f"{now.task}: {_status(now)}")


def _status(now: Progress) -> str:
    parts = [] if now.fraction is None else [f"{now.fraction:.0%}"]
    if now.seconds_left is not None:
        parts.append(f"{format_duration(max(1, math.ceil(now.seconds_left)))} left")
    return ", ".join(filter(None, [*parts, now.detail]))
