"""The public functions. Each imports what it needs on first use, so serving never loads torch."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from linkwell_core.errors import InputError, SetupError
from linkwell_core.files import check_new_file
from linkwell_core.progress import OnProgress, ignore_progress
from linkwell_serving.answers import DEFAULT_HOST, DEFAULT_K, DEFAULT_PORT, DEFAULT_TIMEOUT

if TYPE_CHECKING:
    from linkwell_core.evaluation import Evaluation
    from linkwell_export.exporting import ExportResult
    from linkwell_serving.bulk import BulkResult
    from linkwell_serving.client import Client
    from linkwell_serving.predictor import Predictor
    from linkwell_training.run import TrainingResult

StrPath = str | PathLike[str]


def train(
    data: StrPath,
    out: StrPath,
    *,
    model: str | None = None,
    time_limit: str | float | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    config: StrPath | Mapping[str, Any] | None = None,
    columns: str | None = None,
    device: str = "auto",
    resume: bool = False,
    force: bool = False,
    on_progress: OnProgress = ignore_progress,
) -> TrainingResult:
    """Train on a file or split folder of facts, and leave a run in `out`.

    `config` is a TOML settings file, or a mapping of the same shape; arguments override it.
    """
    started = time.monotonic()  # the time limit includes loading PyTorch
    with _train_extra():
        from linkwell_training import training
        from linkwell_training.settings import read_settings_file

    chosen = read_settings_file(Path(config)) if isinstance(config, str | PathLike) else config
    given = {"model": model, "time_limit": time_limit, "epochs": epochs, "seed": seed}
    chosen = {**(chosen or {}), **{name: v for name, v in given.items() if v is not None}}
    job = training.TrainingJob(
        Path(data), Path(out), chosen, columns, device, resume, force, started
    )
    return training.train(job, on_progress)


def evaluate(
    model: StrPath,
    data: StrPath | None = None,
    *,
    split: str | None = None,
    columns: str | None = None,
    device: str = "auto",
) -> Evaluation:
    """Measure a run on its held-out facts, or a bundle on `data`."""
    from linkwell_core.bundle import MANIFEST

    if split not in (None, "valid", "test"):
        raise InputError(f"the split to measure on must be valid or test, not {split!r}")
    if data is not None:
        from linkwell_serving.evaluation import evaluate_bundle

        return evaluate_bundle(load(model, device=device), Path(data), split, columns)
    if Path(model, MANIFEST).is_file():
        raise InputError(f"{model} is a bundle; also give the facts to measure it on")
    with _train_extra():
        from linkwell_training.measuring import evaluate_run
    return evaluate_run(Path(model), split, device)


def export(runs: StrPath | Sequence[StrPath], out: StrPath, *, force: bool = False) -> ExportResult:
    """Export a run, or the best of several by validation MRR, as a bundle."""
    with _train_extra():
        from linkwell_export import exporting

        paths = [runs] if isinstance(runs, str | PathLike) else runs
        return exporting.export([Path(path) for path in paths], Path(out), force)


def load(bundle: StrPath, *, device: str = "auto") -> Predictor:
    """Load a bundle to query in this process."""
    from linkwell_serving.predictor import Predictor

    return Predictor(bundle, device)


def connect(
    address: str = f"{DEFAULT_HOST}:{DEFAULT_PORT}", *, timeout: float | None = DEFAULT_TIMEOUT
) -> Client:
    """Connect to a server. The client has the same methods as a loaded bundle."""
    from linkwell_serving.client import Client

    return Client(address, timeout)


def serve(
    bundle: StrPath,
    *,
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    device: str = "auto",
    on_ready: Callable[[str], None] | None = None,
) -> None:
    """Serve a bundle over gRPC until SIGINT or SIGTERM. `on_ready` gets the address."""
    from linkwell_serving.server import run_server

    run_server(Path(bundle), device, host, port, on_ready)


def predict(
    bundle: StrPath,
    queries: StrPath | None = None,
    *,
    out: StrPath,
    all: bool = False,
    relation: str | None = None,
    k: int = DEFAULT_K,
    include_known: bool = False,
    columns: str | None = None,
    device: str = "auto",
    force: bool = False,
    on_progress: OnProgress = ignore_progress,
) -> BulkResult:
    """Answer a file of `queries` into `out`; or, with `all`, every head of every relation."""
    from linkwell_serving.bulk import BulkJob
    from linkwell_serving.queries import all_queries, read_queries

    if (queries is not None) == all:
        raise InputError("give either a file of queries or --all")
    if relation is not None and not all:
        raise InputError("--relation goes with --all, --head or --tail, not with a file of queries")
    check_new_file(Path(out), force)
    job = BulkJob(Path(bundle), device, k, include_known)
    if queries is None:
        return job.write(all_queries(job.predictor, relation), Path(out), on_progress)
    return job.write(read_queries(Path(queries), columns), Path(out), on_progress)


def embeddings(bundle: StrPath, out: StrPath, *, force: bool = False) -> int:
    """Write each entity's vector by name, and return how many there are."""
    from linkwell_core.bundle import read_bundle
    from linkwell_serving.embeddings import write_embeddings

    check_new_file(Path(out), force)
    return write_embeddings(read_bundle(Path(bundle)).contents, Path(out))


@contextmanager
def _train_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise SetupError(
            f"training and export need {error.name}; install linkwell with its train extra, "
            'for example pip install ".[cpu,train]" in its checkout'
        ) from error
