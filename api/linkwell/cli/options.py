"""The arguments and options that several commands share."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from linkwell_core.errors import InputError


class Command(TyperCommand):
    """Refuses an option that is given twice, where Typer would keep the last in silence."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args([*args])
        for param, count in Counter(given).items():
            if count > 1 and not (param.multiple or getattr(param, "is_flag", False)):
                raise InputError(f"{param.opts[0]} is given {count} times, and takes one value")
        return super().parse_args(ctx, args)


def option(flag: str, help: str, **settings: Any) -> Any:
    """An option that also reads LINKWELL_<OPTION>."""
    variable = f"LINKWELL_{flag.lstrip('-').replace('-', '_').upper()}"
    return typer.Option(flag, help=help, envvar=variable, show_envvar=False, **settings)


Bundle = Annotated[Path, typer.Argument(help="A folder written by linkwell export.")]
Columns = Annotated[
    str | None,
    option("--columns", "The head, relation and tail columns, by name or number: 2,3,4."),
]
Device = Annotated[str, option("--device", "auto, cpu or cuda.")]
Exact = Annotated[bool, option("--exact", "Do without the approximations that export measured.")]
Force = Annotated[bool, option("--force", "Replace the output if it exists.")]
NoRerank = Annotated[bool, option("--no-rerank", "Keep the model's own order of answers.")]
Data = Annotated[
    Path,
    typer.Argument(
        help="A file of facts, a folder of splits or of an export, or a public data set."
    ),
]
Labels = Annotated[Path | None, option("--labels", "A file of ids with labels, and maybe types.")]
Types = Annotated[
    list[str] | None, option("--type", "Only entities of this type; may be repeated.")
]
Seed = Annotated[int | None, option("--seed", "Seeds the split and the training.")]
Config = Annotated[Path | None, option("--config", "A TOML file of settings.")]


def time_limit_option(default: str) -> Any:
    return option(
        "--time-limit", f"For the whole command, such as 90s or 2h; {default} by default."
    )
