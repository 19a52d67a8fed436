"""Runs trials on a Dask cluster."""

import logging
import time
import warnings
from concurrent.futures import BrokenExecutor, CancelledError
from importlib import metadata
from typing import Any

from linkwell_core.errors import InputError, SetupError, UnavailableError
from linkwell_training.search.trial import Bench, Outcome, run_trial
from linkwell_training.search.workers import Workers

_TIMEOUT_SECONDS = 10
_ROLL_CALL_SECONDS = 0.5
_DESERTED_SECONDS = 60

log = logging.getLogger(__name__)


class ClusterWorkers(Workers):
    """Workers may join and leave at any time.

    A trial is tied to its worker. Otherwise Dask would pass one that exhausts memory from worker
    to worker, and kill each in turn.
    """

    def __init__(self, bench: Bench, address: str) -> None:
        super().__init__(bench)
        self._address = address
        self._client = _connect(address)
        self._present: dict[str, int] = {}
        self._asked_at = -_ROLL_CALL_SECONDS
        self._staffed_at = time.monotonic()

    def threads(self) -> dict[str, int]:
        if time.monotonic() - self._asked_at >= _ROLL_CALL_SECONDS:
            try:
                present = self._client.nthreads(callback_timeout=_TIMEOUT_SECONDS)
            except Exception as error:  # Dask has no one error for a lost connection
                raise self._lost("the Dask scheduler") from error
            if self._present and not present:
                log.warning("the cluster has no worker left; waiting for one")
            self._present, self._asked_at = present, time.monotonic()
            if present:
                self._staffed_at = self._asked_at
            elif self._asked_at - self._staffed_at > _DESERTED_SECONDS:
                raise self._lost("every worker of the Dask scheduler")
        return self._present

    def _lost(self, what: str) -> UnavailableError:
        return UnavailableError(
            f"lost {what} at {self._address}; the trials so far are kept, so continue with --resume"
        )

    def _submit(self, worker: str, *arguments: Any) -> Any:
        # The facts travel with each trial, so that no worker holds the only copy.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(run_trial, *arguments, workers=[worker], pure=False)

    def _result(self, worker: str, future: Any) -> Outcome:
        try:
            if future.done():
                outcome: Outcome = future.result(timeout=_TIMEOUT_SECONDS)
                return outcome
        except (TimeoutError, CancelledError):  # it died between ending and answering
            pass
        finally:
            future.release()
        raise BrokenExecutor

    def close(self) -> None:
        self._client.close()


def _connect(address: str) -> Any:
    try:
        import distributed
    except ModuleNotFoundError as error:
        raise SetupError(
            "--cluster needs Dask; install linkwell with its dask extra, for example "
            'pip install ".[cpu,train,dask]" in its checkout'
        ) from error
    try:
        client = distributed.Client(address, timeout=_TIMEOUT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise InputError(
            f"--cluster {address!r} is not an address such as tcp://host:8786"
        ) from error
    except OSError as error:
        raise UnavailableError(f"cannot reach a Dask scheduler at {address}") from error
    try:
        client.wait_for_workers(1, timeout=_TIMEOUT_SECONDS)
    except TimeoutError as error:
        client.close()
        raise UnavailableError(
            f"the Dask scheduler at {address} has no workers; start one with dask worker {address}"
        ) from error
    wanted = metadata.version("linkwell")
    for worker, found in client.run(metadata.version, "linkwell", on_error="return").items():
        if found != wanted:
            client.close()
            raise SetupError(
                f"the Dask worker {worker} needs linkwell {wanted} with its train extra, and has "
                f"{found if isinstance(found, str) else 'none'}"
            )
    return client
