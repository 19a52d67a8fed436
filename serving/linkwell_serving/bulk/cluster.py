"""Spreads a bulk job's chunks over a Dask cluster.

A chunk's task holds its own rows, so Dask gives that of a lost worker to another. Only this process
writes, each chunk once and in order.
"""

import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import CancelledError
from functools import lru_cache
from typing import Any

from threadpoolctl import threadpool_limits

from linkwell_core.errors import InputError, LinkwellError, UnavailableError
from linkwell_core.system.cluster import Cluster
from linkwell_serving.bulk.job import Answered, BulkJob, Order
from linkwell_serving.bulk.queries import Asked

_CHUNK_ROWS = 2048  # enough work that Dask's millisecond a task does not count
_CHUNKS_PER_THREAD = 3
_WAIT_SECONDS = 1

_loading = threading.Lock()


def over_cluster(address: str, job: BulkJob, rows: Iterator[Asked]) -> Iterator[Answered]:
    # Left to choose, workers with a GPU would answer without the shortcuts that the others take.
    order = job.order._replace(bundle=job.order.bundle.resolve(), device=job.predictor.device)
    version, running = job.predictor.bundle.model_version, deque[Any]()
    with Cluster(address, "nothing was written, so run the job again") as cluster:
        for chunk in job.chunks(rows, _CHUNK_ROWS):
            task = _Task(order, version, chunk)
            running.append(cluster.client.submit(task.run, pure=False))
            while len(running) > _CHUNKS_PER_THREAD * sum(cluster.threads().values()):
                yield _awaited(cluster, running.popleft())
        while running:
            yield _awaited(cluster, running.popleft())


def _awaited(cluster: Cluster, future: Any) -> Answered:
    from distributed import KilledWorker

    while True:
        try:
            answered: Answered = future.result(timeout=_WAIT_SECONDS)
        except TimeoutError:
            cluster.threads()  # which gives up on a cluster that stays empty
        except KilledWorker as error:
            raise UnavailableError(
                "several workers died on the same queries; give each more memory"
            ) from error
        except CancelledError as error:
            raise cluster.lost("the Dask scheduler") from error
        else:
            return answered


class _Task:
    """An object, since Dask would search plain lists and tuples for other tasks, row by row."""

    def __init__(self, order: Order, version: str, rows: list[Asked]) -> None:
        self._order, self._version, self._rows = order, version, rows

    def run(self) -> Answered:
        with _loading:
            job = _loaded(self._order, self._version)
        return job.answer(self._rows)


@lru_cache(1)
def _loaded(order: Order, version: str) -> BulkJob:
    try:
        job = BulkJob(order)
    except LinkwellError as error:
        raise type(error)(
            f"a Dask worker cannot load the bundle from the same path: {error}"
        ) from error
    if job.predictor.bundle.model_version != version:
        raise InputError(f"a Dask worker has another model than this machine at {order.bundle}")
    threadpool_limits(1, "blas")
    return job
