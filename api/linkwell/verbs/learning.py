"""The public functions that learn from facts. Each imports PyTorch only when it is called."""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from linkwell.verbs.arguments import Data, StrPath, optional_input, train_extra
from linkwell_core.io.options import DataOptions
from linkwell_core.io.records import as_input
from linkwell_core.keywords import NameList, name_list
from linkwell_core.system.clock import Clock
from linkwell_core.system.progress import OnProgress, ignore_progress

if TYPE_CHECKING:
    from linkwell_training.alignment.aligning import AlignmentResult
    from linkwell_training.runs.job import Job
    from linkwell_training.runs.results import TrainingResult
    from linkwell_training.search.searching import SearchResult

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
    given = {"model": model, "time_limit": time_limit, "epochs": epochs, "seed": seed}
    job = _job(
        out,
        config,
        given | {"rerank": rerank},
        device=device,
        resume=resume,
        force=force,
        on_progress=on_progress,
    )
    with train_extra():
        from linkwell_training import train as training
    if cell is not None:
        from linkwell_training.search.record import with_best_cell

        job.chosen = with_best_cell(job.chosen, Path(cell))
    options = DataOptions(
        columns=columns, labels=optional_input(labels), target_relation=target_relation
    )
    return training.train(job, as_input(data), options)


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
    given = {"model": model, "time_limit": time_limit, "seed": seed, "rerank": rerank}
    job = _job(
        out, config, given, device=device, resume=resume, force=force, on_progress=on_progress
    )
    with train_extra():
        from linkwell_training.search import searching
    options = DataOptions(
        columns=columns, labels=optional_input(labels), target_relation=target_relation
    )
    return searching.search(job, as_input(data), options, strategy, cluster)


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
    given = {"time_limit": time_limit, "epochs": epochs}
    job = _job(out, None, given, device=device, resume=resume, force=force, on_progress=on_progress)
    with train_extra():
        from linkwell_training import update as updating
    edits = updating.Edits(
        new_facts=optional_input(new_facts),
        retract=optional_input(retract),
        erase=optional_input(erase),
        retract_entities=name_list("retract_entities", retract_entities or None),
        retract_relations=name_list("retract_relations", retract_relations or None),
    )
    options = DataOptions(columns=columns, labels=optional_input(labels))
    return updating.update(job, Path(run), edits, options)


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
    given = {"time_limit": time_limit, "seed": seed}
    job = _job(
        out, config, given, device=device, resume=False, force=force, on_progress=on_progress
    )
    with train_extra():
        from linkwell_training.alignment import aligning
    asked = aligning.Request(
        left=as_input(left),
        right=as_input(right),
        seeds=as_input(seeds),
        reference=optional_input(reference),
        method=method,
        strategy=strategy,
        columns=columns,
    )
    return aligning.align(job, asked)


def _job(
    out: StrPath,
    config: Config,
    given: Mapping[str, object],
    *,
    device: str,
    resume: bool,
    force: bool,
    on_progress: OnProgress,
) -> Job:
    """With the settings of `config`, under those that were `given` as arguments."""
    clock = Clock()  # the time limit includes loading PyTorch
    with train_extra():
        from linkwell_training.runs.job import Job
        from linkwell_training.runs.settings import read_settings_file

    base = read_settings_file(Path(config)) if isinstance(config, str | PathLike) else config
    return Job(
        out=Path(out),
        chosen={**(base or {}), **{name: v for name, v in given.items() if v is not None}},
        wanted_device=device,
        resume=resume,
        force=force,
        clock=clock,
        on_progress=on_progress,
    )
