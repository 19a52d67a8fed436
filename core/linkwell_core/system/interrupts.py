"""Lets a long job choose where Ctrl-C and SIGTERM take effect."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def deferred_interrupts(request_stop: Callable[[], object]) -> Iterator[None]:
    """The first signal calls `request_stop`; a further Ctrl-C interrupts at once.

    A further SIGTERM does not, since wrappers such as `timeout` send it twice.
    Only the main thread receives signals, so on any other this does nothing.
    """
    is_requested = False

    def handle(number: int, _: object) -> None:
        nonlocal is_requested
        if not is_requested:
            is_requested = True
            request_stop()
        elif number == signal.SIGINT:
            raise KeyboardInterrupt

    numbers = _SIGNALS if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
