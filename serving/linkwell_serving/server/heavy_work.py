"""Keeps long work in Python from holding up the queries that run beside it."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# How long one thread may keep the interpreter from another. A query takes it back dozens of times.
# Among queries alone, Python's usual 5 ms wastes less on switching.
_SWITCH_SECONDS = 0.0001

_lock = threading.Lock()
_replaced: list[float] = []  # an interval for each piece of heavy work; the first is the usual one


@contextmanager
def heavy_work() -> Iterator[None]:
    with _lock:
        _replaced.append(sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        yield
    finally:
        with _lock:
            sys.setswitchinterval(_replaced.pop())
