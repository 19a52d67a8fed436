"""A connection to a Dask cluster, whose workers may join and leave at any time."""

import logging
import time
from importlib import metadata
from typing import Any, Self

from linkwell_core.errors import InputError, SetupError, UnavailableError

TIMEOUT_SECONDS = 10
_ROLL_CALL_SECONDS = 0.5
_DESERTED_SECONDS = 60

log = logging.getLogger(__name__)


class Cluster:
    def __init__(self, address: str, remedy: str) -> None:
        """`remedy` says what to do if the cluster is lost."""
        self._address, self._remedy = address, remedy
        self.client = _connect(address)
        self._present: dict[str, int] = {}
        self._asked_at = -_ROLL_CALL_SECONDS
        self._staffed_at = time.monotonic()

    def threads(self) -> dict[str, int]:
        """Of each worker that is present."""
        if time.monotonic() - self._asked_at >= _ROLL_CALL_SECONDS:
            try:
                present = self.client.nthreads(callback_timeout=TIMEOUT_SECONDS)
            except Exception as error:  # Dask has no one error for a lost connection
                raise self.lost("the Dask scheduler") from error
            if self._present and not present:
                log.warning("the cluster has no worker left; waiting for one")
            self._present, self._asked_at = present, time.monotonic()
            if present:
                self._staffed_at = self._asked_at
            elif self._asked_at - self._staffed_at > _DESERTED_SECONDS:
                raise self.lost("every worker of the Dask scheduler")
        return self._present

    def lost(self, what: str) -> UnavailableError:
        return UnavailableError(f"lost {what} at {self._address}; {self._remedy}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()


def _connect(address: str) -> Any:
    try:
        import distributed
    except ModuleNotFoundError as error:
        raise SetupError(
            "--cluster needs Dask; install linkwell with its dask extra, for example "
            'pip install ".[cpu,dask]" in its checkout'
        ) from error
    try:
        client = distributed.Client(address, timeout=TIMEOUT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise InputError(
            f"--cluster {address!r} is not an address such as tcp://host:8786"
        ) from error
    except OSError as error:
        raise UnavailableError(f"cannot reach a Dask scheduler at {address}") from error
    try:
        client.wait_for_workers(1, timeout=TIMEOUT_SECONDS)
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
                f"the Dask worker {worker} needs linkwell {wanted}, and has "
                f"{found if isinstance(found, str) else 'none'}"
            )
    return client
