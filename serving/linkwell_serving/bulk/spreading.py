"""Spreads the chunks of a bulk job over this machine's cores, or over a Dask cluster.

A chunk's task holds its own rows, so Dask gives that of a lost worker to another. Only this process
writes, each chunk once and in order.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from linkwell_core.errors import InputError, LinkwellError, UnavailableError
from linkwell_core.graph.facts import Fact
from linkwell_core.graph.knowledge import MAX_BATCH_SIZE
from linkwell_core.ranking.options import LoadOptions
from linkwell_core.system.cluster import Cluster
from linkwell_core.system.devices import usable_cores
from linkwell_serving.predictor import Predictor

Chunk = TypeVar("Chunk")
Result = TypeVar("Result")

_MAX_THREADS = 16  # more would only wait for the one that reads and writes
_CLUSTER_CHUNK_SIZE = 2048  # enough work that Dask's millisecond a task does not count
_CHUNKS_PER_THREAD = 3
_WAIT_SECONDS = 1

_loading = threading.Lock()


class Workers:
    """Each works on its own chunk, which beats sharing every product among them."""

    def __init__(self, bundle: Path, loading: LoadOptions, cluster: str | None) -> None:
        self.predictor = Predictor(bundle, loading, threads=1)
        self.chunk_size = MAX_BATCH_SIZE if cluster is None else _CLUSTER_CHUNK_SIZE
        # Left to choose, workers with a GPU would answer without the others' approximations.
        loading = replace(loading, device=self.predictor.device)
        self._model = _Model(bundle.resolve(), loading, self.predictor.bundle.model_version)
        self._cluster = cluster

    def give(self, facts: Sequence[Fact]) -> None:
        """They hold for all the work. Call it once."""
        self.predictor = self.predictor.given(facts).tidied()
        self._model = self._model._replace(given=msgspec.msgpack.encode(facts))

    def chunk_sizes(self, count: int | None, most: int) -> Iterator[int]:
        """Without end. They shrink toward the last of about `count` rows, so that all the threads
        finish together.
        """
        left, shares = count or 0, 2 * _thread_count()
        while True:
            size = self.chunk_size if self._cluster else max(self.chunk_size, left // shares)
            yield (size := min(most, size))
            left -= size

    def map(
        self, work: Callable[[Predictor, Chunk], Result], chunks: Iterable[Chunk]
    ) -> Iterator[Result]:
        """In order, with only a few chunks in memory. A cluster gets `work` as a pickle."""
        if self._cluster is None:
            return _over_cores(partial(work, self.predictor), chunks)
        return _over_cluster(self._cluster, partial(_on_a_worker, self._model, work), chunks)


class _Model(NamedTuple):
    bundle: Path
    loading: LoadOptions
    version: str
    given: bytes = msgspec.msgpack.encode([])  # which is quick to pickle, and to hash


def _thread_count() -> int:
    return min(usable_cores(), _MAX_THREADS)


def _over_cores(work: Callable[[Chunk], Result], chunks: Iterable[Chunk]) -> Iterator[Result]:
    threads, running = _thread_count(), deque[Future[Result]]()
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads, "linkwell-bulk") as executor:
        try:
            for chunk in chunks:
                running.append(executor.submit(work, chunk))
                if len(running) > 2 * threads:
                    yield running.popleft().result()
            yield from (future.result() for future in running)
        finally:
            executor.shutdown(cancel_futures=True)


def _over_cluster(
    address: str, work: Callable[[Chunk], Result], chunks: Iterable[Chunk]
) -> Iterator[Result]:
    running = deque[Any]()
    with Cluster(address, "nothing was written, so run the job again") as cluster:
        for chunk in chunks:
            # Bound here, since Dask would search its arguments for other tasks, row by row.
            running.append(cluster.client.submit(partial(work, chunk), pure=False))
            while len(running) > _CHUNKS_PER_THREAD * sum(cluster.threads().values()):
                yield _awaited(cluster, running.popleft())
        while running:
            yield _awaited(cluster, running.popleft())


def _awaited(cluster: Cluster, future: Any) -> Any:
    from distributed import KilledWorker

    while True:
        try:
            return future.result(timeout=_WAIT_SECONDS)
        except TimeoutError:
            cluster.threads()  # which gives up on a cluster that stays empty
        except KilledWorker as error:
            raise UnavailableError(
                "several workers died on the same queries; give each more memory"
            ) from error
        except CancelledError as error:
            raise cluster.lost("the Dask scheduler") from error


def _on_a_worker(model: _Model, work: Callable[[Predictor, Chunk], Result], chunk: Chunk) -> Result:
    with _loading:
        predictor = _loaded(model)
    return work(predictor, chunk)


@lru_cache(1)
def _loaded(model: _Model) -> Predictor:
    try:
        predictor = Predictor(model.bundle, model.loading, threads=1)
    except LinkwellError as error:
        raise type(error)(
            f"a Dask worker cannot load the bundle from the same path: {error}"
        ) from error
    if predictor.bundle.model_version != model.version:
        raise InputError(f"a Dask worker has another model than this machine at {model.bundle}")
    threadpool_limits(1, "blas")
    return predictor.given(msgspec.msgpack.decode(model.given)).tidied()
