"""The public functions. Each imports what it needs on first use, so serving never loads torch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from linkwell.verbs.learning import align as align
from linkwell.verbs.learning import search as search
from linkwell.verbs.learning import train as train
from linkwell.verbs.learning import train_extra
from linkwell.verbs.learning import update as update
from linkwell_core.errors import InputError
from linkwell_core.io.records import Input, as_input
from linkwell_core.ranking.options import DEFAULT_K
from linkwell_core.system.durations import parse_duration
from linkwell_core.system.files import check_new_file, check_not_input
from linkwell_core.system.progress import OnProgress, ignore_progress
from linkwell_serving.server.settings import DEFAULT_GRACE, DEFAULT_MAX_QUEUE, ServerSettings
from linkwell_serving.types import (
    DEFAULT_HOST,
    DEFAULT_PORT,
    DEFAULT_TIMEOUT,
    NameList,
    predict_options,
)

if TYPE_CHECKING:
    from linkwell_core.evaluation.results import Evaluation
    from linkwell_export.export import ExportResult
    from linkwell_serving.bench.sizing import Sizing
    from linkwell_serving.bulk.job import BulkResult
    from linkwell_serving.client import Client
    from linkwell_serving.predictor import Predictor

StrPath = str | PathLike[str]
Data = Any  # a path, the name of a public data set, or a data frame


def evaluate(
    model: StrPath,
    data: Data | None = None,
    *,
    split: str | None = None,
    columns: str | None = None,
    device: str = "auto",
    exact: bool = False,
) -> Evaluation:
    """Measure a run on its held-out facts, or a bundle on `data`."""
    from linkwell_core.bundle.storage import MANIFEST

    if split not in (None, "valid", "test"):
        raise InputError(f"the split to measure on must be valid or test, not {split!r}")
    if data is not None:
        from linkwell_serving.evaluation import evaluate_bundle

        return evaluate_bundle(
            load(model, device=device, exact=exact), as_input(data), split, columns
        )
    if Path(model, MANIFEST).is_file():
        raise InputError(f"{model} is a bundle; also give the facts to measure it on")
    with train_extra():
        from linkwell_training.fit.validation import evaluate_run
    return evaluate_run(Path(model), split, device)


def export(
    runs: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    labels: Data | None = None,
    torchserve: bool = False,
    force: bool = False,
) -> ExportResult:
    """Export a run, or the best of several by validation MRR, as a bundle.

    `labels` add to the run's. `torchserve` also writes it as a model archive, `out`.mar.
    """
    with train_extra():
        from linkwell_export import export as exporting

        paths = [runs] if isinstance(runs, str | PathLike) else runs
        return exporting.export(
            [Path(path) for path in paths], Path(out), _optional(labels), torchserve, force
        )


def load(
    bundle: StrPath, *, device: str = "auto", rerank: bool = True, exact: bool = False
) -> Predictor:
    """Load a bundle to query in this process. `exact` does without its approximations."""
    from linkwell_serving.predictor import Predictor

    return Predictor(bundle, device, rerank=rerank, exact=exact)


def connect(
    address: str = f"{DEFAULT_HOST}:{DEFAULT_PORT}",
    *,
    timeout: float | None = DEFAULT_TIMEOUT,
    token: str | None = None,
    tls: bool = False,
    tls_ca: StrPath | None = None,
    tls_cert: StrPath | None = None,
    tls_key: StrPath | None = None,
) -> Client:
    """Connect to a server. The client has the same methods as a loaded bundle.

    `tls` trusts the public authorities, and `tls_ca` yours. The other two are for mutual TLS.
    """
    from linkwell_serving.channel import open_channel
    from linkwell_serving.client import Client

    return Client(address, open_channel(address, tls, tls_ca, tls_cert, tls_key), timeout, token)


def serve(
    bundle: StrPath,
    *,
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    http_port: int | None = None,
    health_port: int | None = None,
    device: str = "auto",
    rerank: bool = True,
    exact: bool = False,
    workers: int = 1,
    max_queue: int = DEFAULT_MAX_QUEUE,
    grace: str | float = DEFAULT_GRACE,
    tls_cert: StrPath | None = None,
    tls_key: StrPath | None = None,
    tls_client_ca: StrPath | None = None,
    token_file: StrPath | None = None,
    allow_unauthenticated: bool = False,
    on_ready: Callable[[str], None] = lambda address: None,
) -> None:
    """Serve a bundle, or the last of a folder, until SIGINT or SIGTERM.

    `on_ready` gets the gRPC address.
    """
    from linkwell_serving.server.running import run_server

    def text(path: StrPath | None) -> str | None:
        return None if path is None else fspath(path)

    settings = ServerSettings(
        bundles=fspath(bundle),
        host=host,
        port=port,
        http_port=http_port,
        health_port=health_port,
        device=device,
        rerank=rerank,
        exact=exact,
        workers=workers,
        max_queue=max_queue,
        grace=parse_duration(grace),
        tls_cert=text(tls_cert),
        tls_key=text(tls_key),
        tls_client_ca=text(tls_client_ca),
        token_file=text(token_file),
        allow_unauthenticated=allow_unauthenticated,
    )
    run_server(settings, on_ready)


def predict(
    bundle: StrPath,
    queries: Data | None = None,
    *,
    out: StrPath,
    all: bool = False,
    relation: str | None = None,
    k: int = DEFAULT_K,
    include_known: bool = False,
    explain: bool = False,
    types: NameList = None,
    candidates: NameList = None,
    seen: bool = False,
    rerank: bool = True,
    exact: bool = False,
    cluster: str | None = None,
    columns: str | None = None,
    device: str = "auto",
    force: bool = False,
    on_progress: OnProgress = ignore_progress,
) -> BulkResult:
    """Answer a file of `queries` into `out`; or, with `all`, every head of every relation.

    `cluster` is a Dask scheduler's address; its workers need the bundle at the same path.
    """
    from linkwell_core.io.writing import choose_format
    from linkwell_serving.bulk.cluster import over_cluster
    from linkwell_serving.bulk.job import BulkJob, Order, over_cores
    from linkwell_serving.bulk.queries import all_queries, read_queries

    if (queries is not None) == all:
        raise InputError("give either a file of queries or --all")
    if relation is not None and not all:
        raise InputError("--relation goes with --all, --head or --tail, not with a file of queries")
    source = _optional(queries)
    check_not_input(Path(out), source)
    check_new_file(Path(out), force)
    options = predict_options(
        k,
        include_known=include_known,
        explain=explain,
        types=types,
        candidates=candidates,
        seen=seen,
    )
    job = BulkJob(Order(Path(bundle), device, rerank, exact, options, choose_format(Path(out), ())))
    rows = read_queries(source, columns) if source else all_queries(job.predictor, relation)
    spread = over_cores if cluster is None else partial(over_cluster, cluster)
    return job.write(rows, Path(out), force, on_progress, spread)


def bench(
    bundle: StrPath,
    *,
    k: int = DEFAULT_K,
    workers: int = 1,
    rerank: bool = True,
    exact: bool = False,
    device: str = "auto",
    time_limit: str | float = "30s",
    on_progress: OnProgress = ignore_progress,
) -> Sizing:
    """Serve a bundle on loopback, and measure it under load for `time_limit`."""
    from linkwell_serving.bench.sizing import size

    settings = ServerSettings(
        fspath(bundle), 1, device=device, rerank=rerank, exact=exact, workers=workers
    )
    return size(settings, k, parse_duration(time_limit), on_progress)


def embeddings(bundle: StrPath, out: StrPath, *, force: bool = False) -> int:
    """Write each entity's vector by name, and return how many there are."""
    from linkwell_core.bundle.storage import read_bundle
    from linkwell_serving.bulk.embeddings import write_embeddings

    check_new_file(Path(out), force)
    return write_embeddings(read_bundle(Path(bundle)).contents, Path(out), force)


def _optional(data: Data | None) -> Input | None:
    return None if data is None else as_input(data)
