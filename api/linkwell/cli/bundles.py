"""The commands that make a bundle of a run, and measure either."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

import linkwell
from linkwell.cli.options import AsJson, Encoding, Force, Given, Labels, flags, option
from linkwell.cli.terminal import remark, say_json, say_lines
from linkwell.verbs.bundles import EVALUATE_OPTIONS
from linkwell_core.io.options import ReadOptions
from linkwell_core.ranking.options import LoadOptions


@flags(LoadOptions, ReadOptions, only=EVALUATE_OPTIONS)
def evaluate(
    model: Annotated[Path, typer.Argument(help="A run or a bundle.")],
    data: Annotated[
        Path | None, typer.Argument(help="For a bundle: a file or split folder of facts.")
    ] = None,
    split: Annotated[str | None, option("--split", "test (the default) or valid.")] = None,
    given: Given = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Print filtered MRR and Hits@k, by side, relation category and relation."""
    evaluation = linkwell.evaluate(model, data, split=split, given=given, **options)
    if as_json:
        say_json(evaluation)
    else:
        say_lines(evaluation)


def export(
    runs: Annotated[list[Path], typer.Argument(help="Of several runs, the best is exported.")],
    out: Annotated[Path, option("--out", "The bundle folder to write.")],
    labels: Labels = None,
    checked: Annotated[
        Path | None,
        option("--checked", "Facts with a column of true or false, to calibrate probabilities."),
    ] = None,
    encoding: Encoding = None,
    torchserve: Annotated[
        bool, option("--torchserve", "Also write it as a TorchServe archive, OUT.mar.")
    ] = False,
    force: Force = False,
) -> None:
    """Export a run to a bundle, checked against PyTorch."""
    result = linkwell.export(
        runs,
        out,
        labels=labels,
        checked=checked,
        encoding=encoding,
        torchserve=torchserve,
        force=force,
    )
    say_lines(result)
    remark(f"Next: linkwell serve {shlex.quote(str(out))}")
