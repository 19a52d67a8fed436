"""The public functions. Each imports what it needs on first use, so serving never loads torch."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from linkwell.verbs.bundles import evaluate, export
from linkwell.verbs.querying import connect, embeddings, load, predict
from linkwell.verbs.serving import bench, serve
from linkwell_core.errors import SetupError
from linkwell_core.io.records import Input, as_input
from linkwell_core.keywords import NameList, name_list
from linkwell_core.system.progress import OnProgress, ignore_progress

if TYPE_CHECKING:
    from linkwell_training.alignment.aligning import AlignmentResult
    from linkwell_training.runs.storage import TrainingResult
    from linkwell_training.search.searching import SearchResult

__all__ = [
    "align",
    "bench",
    "connect",
    "embeddings",
    "evaluate",
    "export",
    "load",
    "predict",
    "search",
    "serve",
    "train",
    "update",
]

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
