"""Runs trials on a Dask cluster."""

import warnings
from concurrent.futures import BrokenExecutor, CancelledError
from typing import Any

from linkwell_core.system.cluster import TIMEOUT_SECONDS, Cluster
from linkwell_training.search.trial import Outcome, TrialData, run_trial
from linkwell_training.search.workers import Workers


class ClusterWorkers(Workers):
    """Workers may join and leave at any time.

    A trial is tied to its worker. Otherwise Dask would pass one that exhausts memory from worker
    to worker, and kill each in turn.
    """

    def __init__(self, data: TrialData, address: str) -> None:
        super().__init__(data)
        self._cluster = Cluster(address, "the trials so far are kept, so continue with --resume")
        self._client = self._cluster.client

    def threads(self) -> dict[str, int]:
        return self._cluster.threads()

    def _submit(self, worker: str, *arguments: Any) -> Any:
        # The facts travel with each trial, so that no worker holds the only copy.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(run_trial, *arguments, workers=[worker], pure=False)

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
        self._client.close()
