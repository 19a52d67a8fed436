"""Where trials run. Each has a process to itself, so that its crash costs only that trial."""

import logging
import os
import signal
import threading
import warnings
from abc import ABC, abstractmethod
from collections import Counter
from concurrent.futures import BrokenExecutor, CancelledError
from dataclasses import replace
from typing import Any

import loky
import psutil

from linkwell_core.system.cluster import TIMEOUT_SECONDS, Cluster
from linkwell_training.search.trial import Outcome, Trial, TrialData, run_trial

_MAX_LOCAL_WORKERS = 8
_PROCESS_BYTES = 500 * 2**20
_MAX_FAILURES_IN_A_ROW = 5

log = logging.getLogger(__name__)


class Workers(ABC):
    """A set of workers, each known by a name, that run one trial at a time."""

    def __init__(self, data: TrialData) -> None:
        self._data = data
        self._busy: dict[str, tuple[Trial, Any]] = {}  # with its future
        self._failures: Counter[str] = Counter()  # since each worker's last complete trial

    @abstractmethod
    def threads(self) -> dict[str, int]:
        """The workers that there are now, each with its number of threads."""

    @abstractmethod
    def _submit(self, worker: str, *arguments: Any) -> Any:
        """A future of `run_trial(*arguments)`."""

    @abstractmethod
    def close(self) -> None: ...

    @property
    def running(self) -> list[Trial]:
        return [trial for trial, _ in self._busy.values()]

    def idle(self) -> list[str]:
        return [worker for worker in self.usable() if worker not in self._busy]

    def usable(self) -> list[str]:
        """A worker that fails at once would otherwise take most of the trials."""
        return [w for w in self.threads() if self._failures[w] < _MAX_FAILURES_IN_A_ROW]

    def start(self, trial: Trial, merit_to_beat: float) -> None:
        threads = self.threads().get(trial.worker, 1)
        future = self._submit(trial.worker, trial, self._data, merit_to_beat, threads)
        self._busy[trial.worker] = trial, future

    def collect(self) -> list[Outcome]:
        """The trials that have ended since the last call."""
        present = self.threads()
        ended = [w for w, (_, future) in self._busy.items() if future.done() or w not in present]
        outcomes = [self._outcome(*self._busy.pop(worker)) for worker in ended]
        for outcome in outcomes:
            self._count(outcome.trial)
        return outcomes

    def _count(self, trial: Trial) -> None:
        if trial.status == "complete":
            self._failures[trial.worker] = 0
            return
        about = trial.number, trial.settings.model, trial.status, trial.error
        log.warning("trial %d (%s), %s: %s", *about)
        self._failures[trial.worker] += 1
        if self._failures[trial.worker] == _MAX_FAILURES_IN_A_ROW:
            log.warning("worker %s keeps failing, and gets no more trials", trial.worker)

    def _outcome(self, trial: Trial, future: Any) -> Outcome:
        try:
            return self._result(future)
        except BrokenExecutor:
            return Outcome(replace(trial, status="lost", error="its worker died"))
        except Exception as error:
            reason = f"{type(error).__name__}: {error}"
            return Outcome(replace(trial, status="failed", error=reason))

    def _result(self, future: Any) -> Outcome:
        """Raises BrokenExecutor if the worker died."""
        outcome: Outcome = future.result()
        return outcome


class LocalWorkers(Workers):
    """Processes on this machine. A small model trains faster in two than on two threads of one."""

    def __init__(self, data: TrialData, count: int) -> None:
        super().__init__(data)
        self._threads = {str(n): max(1, loky.cpu_count() // count) for n in range(count)}
        self._pools: dict[str, Any] = {}

    @staticmethod
    def count_for(trial_bytes: int, free_bytes: int) -> int:
        fitting = free_bytes // (trial_bytes + _PROCESS_BYTES)
        return max(1, min(int(loky.cpu_count()), fitting, _MAX_LOCAL_WORKERS))

    def threads(self) -> dict[str, int]:
        return self._threads

    def _submit(self, worker: str, *arguments: Any) -> Any:
        if worker not in self._pools:
            # Unlike multiprocessing, loky does not run the caller's script again in the worker.
            self._pools[worker] = loky.ProcessPoolExecutor(
                max_workers=1,
                initializer=_watch_parent,
                initargs=(os.getpid(),),
                env={"OMP_NUM_THREADS": str(self._threads[worker])},
            )
        try:
            return self._pools[worker].submit(run_trial, *arguments)
        except BrokenExecutor:  # it died in its last trial, or since
            self._pools.pop(worker).shutdown(kill_workers=True)
            return self._submit(worker, *arguments)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(kill_workers=True)


class ClusterWorkers(Workers):
    """Workers may join and leave at any time.

    A trial is tied to its worker. Otherwise Dask would pass one that exhausts memory from worker
    to worker, and kill each in turn.
    """

    def __init__(self, data: TrialData, address: str) -> None:
        super().__init__(data)
        self._cluster = Cluster(address, "the trials so far are kept, so continue with --resume")

    def threads(self) -> dict[str, int]:
        return self._cluster.threads()

    def _submit(self, worker: str, *arguments: Any) -> Any:
        # The facts travel with each trial, so that no worker holds the only copy.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._cluster.client.submit(run_trial, *arguments, workers=[worker], pure=False)

    def _result(self, future: Any) -> Outcome:
        try:
            if future.done():
                outcome: Outcome = future.result(timeout=TIMEOUT_SECONDS)
                return outcome
        except (TimeoutError, CancelledError):  # it died between ending and answering
            pass
        finally:
            future.release()
        raise BrokenExecutor

    def close(self) -> None:
        self._cluster.client.close()


def _watch_parent(parent: int) -> None:
    """In a worker: leave Ctrl-C to the search, and end when the search does, even by a kill."""

    def watch() -> None:
        try:
            psutil.Process(parent).wait()
        finally:
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
