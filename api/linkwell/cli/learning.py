"""The commands that learn from facts: train, search, update and align."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from linkwell import verbs
from linkwell.cli import reports
from linkwell.cli.options import (
    Columns,
    Config,
    Data,
    Device,
    Force,
    Labels,
    Seed,
    option,
    time_limit_option,
)
from linkwell.cli.terminal import progress_display, remark, say

RunFolder = Annotated[Path, option("--out", "The run folder to write.")]
NoRerank = Annotated[bool, option("--no-rerank", "Fit no re-ranker.")]
Target = Annotated[
    str | None, option("--target-relation", "Validate and measure on this relation alone.")
]
Resume = Annotated[bool, option("--resume", "Continue the work in --out.")]


def train(
    data: Data,
    out: RunFolder,
    model: Annotated[
        str | None, option("--model", "The model to train; by default one that suits the graph.")
    ] = None,
    time_limit: Annotated[str | None, time_limit_option("20m")] = None,
    epochs: Annotated[
        int | None, option("--epochs", "The most epochs; replaces the default time limit.")
    ] = None,
    seed: Seed = None,
    config: Config = None,
    cell: Annotated[
        Path | None, option("--cell", "A search's folder; trains its best Interstellar cell.")
    ] = None,
    no_rerank: NoRerank = False,
    columns: Columns = None,
    labels: Labels = None,
    target_relation: Target = None,
    device: Device = "auto",
    resume: Resume = False,
    force: Force = False,
) -> None:
    """Train a model on facts, and measure it on some that were held out."""
    with progress_display() as on_progress:
        result = verbs.train(
            data,
            out,
            model=model,
            time_limit=time_limit,
            epochs=epochs,
            seed=seed,
            config=config,
            cell=cell,
            columns=columns,
            labels=labels,
            target_relation=target_relation,
            device=device,
            rerank=False if no_rerank else None,
            resume=resume,
            force=force,
            on_progress=on_progress,
        )
    from linkwell_training.fit.distributed import is_replica

    if not is_replica():
        reports.print_training(result)
        _suggest_export(out)


def search(
    data: Data,
    out: RunFolder,
    time_limit: Annotated[str | None, time_limit_option("30m")] = None,
    model: Annotated[
        str | None, option("--model", "Search only this model or family of models.")
    ] = None,
    strategy: Annotated[
        str | None,
        option("--strategy", "For Interstellar cells: warm (the default), cold or random."),
    ] = None,
    cluster: Annotated[
        str | None, option("--cluster", "Run trials on the Dask scheduler at this address.")
    ] = None,
    seed: Seed = None,
    config: Annotated[
        Path | None, option("--config", "A TOML file of settings that are fixed, not tuned.")
    ] = None,
    no_rerank: NoRerank = False,
    columns: Columns = None,
    labels: Labels = None,
    target_relation: Target = None,
    device: Device = "auto",
    resume: Resume = False,
    force: Force = False,
) -> None:
    """Find the best model that the time limit allows, and train it."""
    with progress_display() as on_progress:
        result = verbs.search(
            data,
            out,
            model=model,
            time_limit=time_limit,
            strategy=strategy,
            seed=seed,
            config=config,
            cluster=cluster,
            columns=columns,
            labels=labels,
            target_relation=target_relation,
            device=device,
            rerank=False if no_rerank else None,
            resume=resume,
            force=force,
            on_progress=on_progress,
        )
    reports.print_search(result)
    _suggest_export(out)


def update(
    run: Annotated[Path, typer.Argument(help="The run to continue; it stays as it is.")],
    out: RunFolder,
    new_facts: Annotated[Path | None, typer.Argument(help="Facts to add, in any format.")] = None,
    retract: Annotated[
        Path | None, option("--retract", "False facts to remove, and never offer.")
    ] = None,
    retract_entities: Annotated[
        list[str] | None,
        option("--retract-entity", "Remove it and its facts, with no record; may be repeated."),
    ] = None,
    retract_relations: Annotated[
        list[str] | None, option("--retract-relation", "The same, for a relation.")
    ] = None,
    erase: Annotated[
        Path | None, option("--erase", "Facts to remove, unlearn, and keep no record of.")
    ] = None,
    labels: Labels = None,
    time_limit: Annotated[str | None, time_limit_option("a share of the first run's")] = None,
    epochs: Annotated[
        int | None, option("--epochs", "The most epochs; replaces the default time limit.")
    ] = None,
    columns: Columns = None,
    device: Device = "auto",
    resume: Resume = False,
    force: Force = False,
) -> None:
    """Add, retract or erase facts, starting from a run's trained weights."""
    with progress_display() as on_progress:
        result = verbs.update(
            run,
            new_facts,
            out=out,
            retract=retract,
            retract_entities=retract_entities,
            retract_relations=retract_relations,
            erase=erase,
            labels=labels,
            time_limit=time_limit,
            epochs=epochs,
            columns=columns,
            device=device,
            resume=resume,
            force=force,
            on_progress=on_progress,
        )
    reports.print_training(result)
    _suggest_export(out)


def align(
    left: Annotated[Path, typer.Argument(help="The facts of one graph.")],
    right: Annotated[Path, typer.Argument(help="The facts of the other.")],
    seeds: Annotated[Path, option("--seeds", "Known pairs: a left and a right entity a row.")],
    out: Annotated[Path, option("--out", "The folder to write matches.tsv in.")],
    reference: Annotated[
        Path | None, option("--reference", "Other known pairs, only to measure the matches.")
    ] = None,
    method: Annotated[str, option("--method", "auto, propagation or cell.")] = "auto",
    strategy: Annotated[
        str | None, option("--strategy", "Search for the cell: warm, cold or random.")
    ] = None,
    time_limit: Annotated[str | None, time_limit_option("10m")] = None,
    seed: Seed = None,
    config: Config = None,
    columns: Columns = None,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Match the entities of two graphs by their structure."""
    with progress_display() as on_progress:
        result = verbs.align(
            left,
            right,
            seeds,
            out,
            reference=reference,
            method=method,
            strategy=strategy,
            time_limit=time_limit,
            seed=seed,
            config=config,
            columns=columns,
            device=device,
            force=force,
            on_progress=on_progress,
        )
    reports.print_alignment(result)


def _suggest_export(run: Path) -> None:
    if (report := run / "report.html").is_file():
        say(f"The full report is {report}.")
    remark(f"Next: linkwell export {shlex.quote(str(run))} --out BUNDLE")
