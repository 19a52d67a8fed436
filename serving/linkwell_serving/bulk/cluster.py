"""Spreads a bulk job's chunks over a Dask cluster.

A chunk's task holds its own rows, so Dask gives that of a lost worker to another. Only this process
writes, each chunk once and in order.
"""

import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import CancelledError
from functools import lru_cache, partial
from typing import Any

from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from linkwell_core.errors import InputError, LinkwellError, UnavailableError
from linkwell_core.system.cluster import Cluster
from linkwell_serving.bulk.job import Answered, BulkJob, JobSpec
from linkwell_serving.bulk.queries import QueryRow

_CHUNK_ROWS = 2048  # enough work that Dask's millisecond a task does not count
_CHUNKS_PER_THREAD = 3
_WAIT_SECONDS = 1

_loading = threading.Lock()


def over_cluster(address: str, job: BulkJob, rows: Iterator[QueryRow]) -> Iterator[Answered]:
    # Left to choose, workers with a GPU would answer without the others' approximations.
    loading = replace(job.spec.loading, device=job.predictor.device)
    spec = job.spec._replace(bundle=job.spec.bundle.resolve(), loading=loading)
    version, running = job.predictor.bundle.model_version, deque[Any]()
    with Cluster(address, "nothing was written, so run the job again") as cluster:
        for chunk in job.chunks(rows, _CHUNK_ROWS):
            # Bound here, since Dask would search its arguments for other tasks, row by row.
            task = partial(_answer, spec, version, chunk)
            running.append(cluster.client.submit(task, pure=False))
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


def _answer(spec: JobSpec, version: str, rows: list[QueryRow]) -> Answered:
    with _loading:
        job = _loaded(spec, version)
    return job.answer(rows)


@lru_cache(1)
def _loaded(spec: JobSpec, version: str) -> BulkJob:
    try:
        job = BulkJob(spec)
    except LinkwellError as error:
        raise type(error)(
            f"a Dask worker cannot load the bundle from the same path: {error}"
        ) from error
    if job.predictor.bundle.model_version != version:
        raise InputError(f"a Dask worker has another model than this machine at {spec.bundle}")
    threadpool_limits(1, "blas")
    return job
