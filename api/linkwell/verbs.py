"""The public functions. Each imports what it needs on first use, so serving never loads torch."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from linkwell_core.errors import InputError, SetupError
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
    name_list,
    predict_options,
)

if TYPE_CHECKING:
    from linkwell_core.evaluation.results import Evaluation
    from linkwell_export.export import ExportResult
    from linkwell_serving.bench.sizing import Sizing
    from linkwell_serving.bulk.job import BulkResult
    from linkwell_serving.client import Client
    from linkwell_serving.predictor import Predictor
    from linkwell_training.alignment.aligning import AlignmentResult
    from linkwell_training.runs.storage import TrainingResult
    from linkwell_training.search.searching import SearchResult

StrPath = str | PathLike[str]
Data = Any  # a path, the name of a public data set, or a data frame
Config = StrPath | Mapping[str, Any] | None


def train(
    data: Data,
    out: StrPath,
    *,
    model: str | None = None,
    time_limit: str | float | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    config: Config = None,
    cell: StrPath | None = None,
    rerank: bool | None = None,
    columns: str | None = None,
    labels: Data | None = None,
    target_relation: str | None = None,
    device: str = "auto",
    resume: bool = False,
    force: bool = False,
    on_progress: OnProgress = ignore_progress,
) -> TrainingResult:
    """Train on a file or split folder of facts, and leave a run in `out`.

    `config` is a TOML settings file, or a mapping of the same shape; arguments override it.
    `cell` is the folder of a search, whose best Interstellar cell is trained.
    """
    started = time.monotonic()  # the time limit includes loading PyTorch
    with _train_extra():
        from linkwell_training import train as training

    chosen = _chosen(
        config, model=model, time_limit=time_limit, epochs=epochs, seed=seed, rerank=rerank
    )
    if cell is not None:
        from linkwell_training.search.record import with_best_cell

        chosen = with_best_cell(chosen, Path(cell))
    job = training.TrainingJob(
        as_input(data),
        Path(out),
        chosen,
        columns,
        device,
        resume,
        force,
        started,
        _optional(labels),
        target_relation,
    )
    return training.train(job, on_progress)


def search(
    data: Data,
    out: StrPath,
    *,
    model: str | None = None,
    time_limit: str | float | None = None,
    strategy: str | None = None,
    seed: int | None = None,
    config: Config = None,
    cluster: str | None = None,
    rerank: bool | None = None,
    columns: str | None = None,
    labels: Data | None = None,
    target_relation: str | None = None,
    device: str = "auto",
    resume: bool = False,
    force: bool = False,
    on_progress: OnProgress = ignore_progress,
) -> SearchResult:
    """Find the best model that `time_limit` allows, and leave it trained as a run in `out`.

    Settings in `config` are fixed for every candidate. `cluster` is a Dask scheduler's address.
    """
    started = time.monotonic()
    with _train_extra():
        from linkwell_training.search import searching
        from linkwell_training.search.job import SearchJob

    chosen = _chosen(config, model=model, time_limit=time_limit, seed=seed, rerank=rerank)
    job = SearchJob(
        as_input(data),
        Path(out),
        chosen,
        strategy,
        cluster,
        columns,
        device,
        resume,
        force,
        started,
        _optional(labels),
        target_relation,
    )
    return searching.search(job, on_progress)


def update(
    run: StrPath,
    new_facts: Data | None = None,
    *,
    out: StrPath,
    retract: Data | None = None,
    retract_entities: NameList = None,
    retract_relations: NameList = None,
    erase: Data | None = None,
    labels: Data | None = None,
    time_limit: str | float | None = None,
    epochs: int | None = None,
    columns: str | None = None,
    device: str = "auto",
    resume: bool = False,
    force: bool = False,
    on_progress: OnProgress = ignore_progress,
) -> TrainingResult:
    """Continue `run` on a changed graph, and leave a new run in `out`."""
    started = time.monotonic()
    with _train_extra():
        from linkwell_training import update as updating

    job = updating.UpdateJob(
        run=Path(run),
        out=Path(out),
        new_facts=_optional(new_facts),
        retract=_optional(retract),
        erase=_optional(erase),
        retract_entities=name_list("retract_entities", retract_entities or None),
        retract_relations=name_list("retract_relations", retract_relations or None),
        labels=_optional(labels),
        columns=columns,
        bounds=_chosen(None, time_limit=time_limit, epochs=epochs),
        device=device,
        resume=resume,
        force=force,
        started=started,
    )
    return updating.update(job, on_progress)


def align(
    left: Data,
    right: Data,
    seeds: Data,
    out: StrPath,
    *,
    reference: Data | None = None,
    method: str = "auto",
    strategy: str | None = None,
    time_limit: str | float | None = None,
    seed: int | None = None,
    config: Config = None,
    columns: str | None = None,
    device: str = "auto",
    force: bool = False,
    on_progress: OnProgress = ignore_progress,
) -> AlignmentResult:
    """Match the entities of two graphs, given a file of known pairs, into `out`/matches.tsv.

    `reference` pairs only measure the result. A `strategy` searches for the cell.
    """
    started = time.monotonic()
    with _train_extra():
        from linkwell_training.alignment import aligning

    job = aligning.AlignmentJob(
        left=as_input(left),
        right=as_input(right),
        seeds=as_input(seeds),
        out=Path(out),
        reference=_optional(reference),
        method=method,
        strategy=strategy,
        chosen=_chosen(config, time_limit=time_limit, seed=seed),
        columns=columns,
        device=device,
        force=force,
        started=started,
    )
    return aligning.align(job, on_progress)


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
    with _train_extra():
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
    with _train_extra():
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


def _chosen(config: Config, **given: object) -> dict[str, Any]:
    """The settings of `config`, under the arguments that were `given`."""
    from linkwell_training.runs.settings import read_settings_file

    chosen = read_settings_file(Path(config)) if isinstance(config, str | PathLike) else config
    return {**(chosen or {}), **{name: v for name, v in given.items() if v is not None}}


@contextmanager
def _train_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise SetupError(
            f"this command needs {error.name}; install linkwell with its train extra, "
            'for example pip install ".[cpu,train]" in its checkout'
        ) from error
