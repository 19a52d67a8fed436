"""How long jobs tell their caller where they are. Libraries report; the CLI draws."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    task: str
    fraction: float | None = None  # None when the size of the job is not known
    seconds_left: float | None = None
    detail: str = ""


OnProgress = Callable[[Progress], None]


def ignore_progress(progress: Progress) -> None:
    """The default for callers that draw nothing."""


def reporter(on_progress: OnProgress, task: str) -> Callable[[float], None]:
    """For work that knows only the fraction that it has done."""
    return lambda fraction: on_progress(Progress(task, fraction))
