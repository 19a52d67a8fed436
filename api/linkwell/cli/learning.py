"""The commands that read facts: inspect, train, search, update, align and audit."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

import linkwell
from linkwell.cli.options import OUT_FILE, AsJson, Force, flags, option
from linkwell.cli.terminal import progress_display, remark, say, say_json, say_lines
from linkwell.verbs.inspecting import INSPECT_OPTIONS
from linkwell_core.io.options import DataOptions
from linkwell_training.runs.options import (
    AlignOptions,
    AuditOptions,
    SearchOptions,
    TrainOptions,
    UpdateOptions,
)

Data = Annotated[
    list[Path],
    typer.Argument(
        help="Files of facts, an archive, a folder of splits or of an export, or a public data set."
    ),
]
RunFolder = Annotated[Path, option("--out", "The run folder to write.")]


@flags(DataOptions, only=INSPECT_OPTIONS)
def inspect(
    data: Data,
    out: Annotated[Path | None, option("--out", "Write the facts as read to this file.")] = None,
    as_json: AsJson = False,
    force: Force = False,
    **options: Any,
) -> None:
    """Show how the data is read, with counts, first facts and warnings, and train nothing."""
    summary = linkwell.inspect(data, out=out, force=force, **options)
    if as_json:
        return say_json(summary)
    return say_lines(summary)


@flags(TrainOptions)
def train(data: Data, out: RunFolder, **options: Any) -> None:
    """Train a model on facts, and measure it on some that were held out."""
    with progress_display() as on_progress:
        result = linkwell.train(data, out, on_progress=on_progress, **options)
    from linkwell_training.fit.distributed import is_replica

    if not is_replica():
        say_lines(result)
        _suggest_export(out)


@flags(SearchOptions)
def search(data: Data, out: RunFolder, **options: Any) -> None:
    """Find the best model that the time limit allows, and train it."""
    with progress_display() as on_progress:
        result = linkwell.search(data, out, on_progress=on_progress, **options)
    say_lines(result)
    _suggest_export(out)


@flags(UpdateOptions)
def update(
    run: Annotated[Path, typer.Argument(help="The run to continue; it stays as it is.")],
    out: RunFolder,
    new_facts: Annotated[
        list[Path] | None, typer.Argument(help="Facts to add, in any format.")
    ] = None,
    **options: Any,
) -> None:
    """Add, retract or erase facts, starting from a run's trained weights."""
    with progress_display() as on_progress:
        result = linkwell.update(
            run, new_facts or None, out=out, on_progress=on_progress, **options
        )
    say_lines(result)
    _suggest_export(out)


@flags(AlignOptions)
def align(
    left: Annotated[Path, typer.Argument(help="The facts of one graph.")],
    right: Annotated[Path, typer.Argument(help="The facts of the other.")],
    seeds: Annotated[Path, option("--seeds", "Known pairs: a left and a right entity a row.")],
    out: Annotated[Path, option("--out", "The folder to write matches.tsv in.")],
    **options: Any,
) -> None:
    """Match the entities of two graphs by their structure."""
    with progress_display() as on_progress:
        result = linkwell.align(left, right, seeds, out, on_progress=on_progress, **options)
    say_lines(result)


@flags(AuditOptions)
def audit(
    run: Annotated[Path, typer.Argument(help="A run, whose facts are judged.")],
    out: Annotated[Path, OUT_FILE],
    **options: Any,
) -> None:
    """Write every known fact, the most suspect first, with what was expected in its place."""
    with progress_display() as on_progress:
        result = linkwell.audit(run, out=out, on_progress=on_progress, **options)
    say_lines(result)


def _suggest_export(run: Path) -> None:
    if (report := run / "report.html").is_file():
        say(f"The full report is {report}.")
    remark(f"Next: linkwell export {shlex.quote(str(run))} --out BUNDLE")
