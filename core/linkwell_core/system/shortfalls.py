"""Warns of what a job had to leave out, and keeps that for its report."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener = ContextVar[Callable[[str], None]]("shortfalls", default=lambda _: None)

log = logging.getLogger(__name__)


def fell_short(text: str) -> None:
    log.warning("%s", text)
    _listener.get()(text)


@contextmanager
def collected() -> Iterator[list[str]]:
    """Those of this thread."""
    token = _listener.set((found := list[str]()).append)
    try:
        yield found
    finally:
        _listener.reset(token)
