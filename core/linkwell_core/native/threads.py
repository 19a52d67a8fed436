"""Shares a batch's queries among threads, for compiled functions that treat each on its own."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise


class Threads:
    def __init__(self, count: int) -> None:
        self._count, self._others = count, ThreadPoolExecutor(count, "linkwell-share")

    def share(self, work: Callable[[int, int], None], queries: int, least: int) -> None:
        """`work` gets starts and ends. A thread is woken only for `least` queries or more."""
        parts = max(1, min(self._count, queries // max(1, least)))
        own, *others = pairwise(queries * at // parts for at in range(parts + 1))
        futures = [self._others.submit(work, *bounds) for bounds in others]
        work(*own)
        for future in futures:
            future.result()
