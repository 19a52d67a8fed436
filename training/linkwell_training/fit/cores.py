"""Leaves other programs the cores that they take.

PyTorch's threads spin while they wait for each other. With one too many, each small operation waits
for the system to run the last of them, and training slows to a third of one thread's pace.
"""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import psutil
import torch

from linkwell_core.system.progress import OnProgress, Progress

_SECONDS_APART = 0.5
_TAKEN_FROM = 0.4  # the share of a core that others may use without taking it


@contextmanager
def sharing_cores(on_progress: OnProgress) -> Iterator[OnProgress]:
    """Gives a callback that also sets the number of threads, from the thread that computes."""
    most, process = torch.get_num_threads(), psutil.Process()
    everyone = range(len(psutil.cpu_times(percpu=True)))
    cores = process.cpu_affinity() if hasattr(process, "cpu_affinity") else everyone
    last = time.monotonic(), _used_by_others(cores)

    def report(progress: Progress) -> None:
        nonlocal last
        if (now := time.monotonic()) - last[0] >= _SECONDS_APART:
            used = _used_by_others(cores)
            taken = math.ceil((used - last[1]) / (now - last[0]) - _TAKEN_FROM)
            if (threads := max(1, min(most, len(cores) - taken))) != torch.get_num_threads():
                torch.set_num_threads(threads)
            last = now, used
        on_progress(progress)

    try:
        yield report if most > 1 else on_progress
    finally:
        torch.set_num_threads(most)


def _used_by_others(cores: Sequence[int]) -> float:
    """In seconds, since some fixed time."""
    times = (own for at, own in enumerate(psutil.cpu_times(percpu=True)) if at in cores)
    return sum(own.user + own.system for own in times) - time.process_time()
