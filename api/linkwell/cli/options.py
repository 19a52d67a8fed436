"""The arguments and options that several commands share."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from linkwell_core.errors import InputError
from linkwell_core.keywords import Function, Option, Options, options_of, show_keywords
from linkwell_core.ranking.options import LoadOptions


class Command(TyperCommand):
    """Refuses an option that is given twice, where Typer would keep the last in silence."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args([*args])
        for param, count in Counter(given).items():
            if count > 1 and not (param.multiple or getattr(param, "is_flag", False)):
                raise InputError(f"{param.opts[0]} is given {count} times, and takes one value")
        for param in self.params:
            # Kubernetes sets NAME_PORT to a URL for each Service. That is not meant for an option.
            variable = str(param.envvar)
            if variable.endswith("_PORT") and re.match(
                "(tcp|udp|sctp)://", os.getenv(variable, "")
            ):
                param.envvar = None
        return super().parse_args(ctx, args)


def option(flag: str, help: str, **settings: Any) -> Any:
    """An option that also reads LINKWELL_<OPTION>."""
    variable = f"LINKWELL_{flag.lstrip('-').replace('-', '_').upper()}"
    return typer.Option(flag, help=help, envvar=variable, show_envvar=False, **settings)


def flags(*records: type[Options], only: Sequence[str] = ()) -> Callable[[Function], Function]:
    """For a command with `**options`: gives it a flag for each option of these records."""

    def decorate(command: Function) -> Function:
        show_keywords(command, map(_as_flag, options_of(*records, only=only)))
        return command

    return decorate


def _as_flag(declared: Option) -> Option:
    name, kind, default, meaning, command_line = declared
    words = name.replace("_", "-")
    flag = command_line.get("flag", f"-{name}" if len(name) == 1 else f"--{words}")
    settings: dict[str, Any] = {"rich_help_panel": command_line.get("panel")}
    if command_line.get("from_file"):
        kind, default, meaning = Path | None, None, f"{meaning} A file, with a name on each line."
    elif kind == tuple[str, ...]:
        kind, default, meaning = list[str] | None, None, f"{meaning} May be repeated."
    elif kind == str | float:  # a length of time
        kind = str
    elif default is True:
        flag, default, meaning = f"--no-{words}", False, f"Do not {meaning[0].lower()}{meaning[1:]}"
        settings["callback"] = lambda is_given: not is_given
    annotation = Annotated[kind, option(flag, meaning, **settings)]  # type: ignore[valid-type]
    return declared._replace(kind=annotation, default=default)


AsJson = Annotated[bool, option("--json", "Print JSON.")]
Bundle = Annotated[Path, typer.Argument(help="A folder written by linkwell export.")]
Columns = Annotated[
    str | None,
    option("--columns", "The head, relation and tail columns, by name or number: 2,3,4."),
]
Device = Annotated[str, option("--device", options_of(LoadOptions, only=["device"])[0].meaning)]
Force = Annotated[bool, option("--force", "Replace the output if it exists.")]
Data = Annotated[
    Path,
    typer.Argument(
        help="A file of facts, a folder of splits or of an export, or a public data set."
    ),
]
Labels = Annotated[Path | None, option("--labels", "A file of ids with labels, and maybe types.")]
Seed = Annotated[int | None, option("--seed", "Seeds the split and the training.")]
Config = Annotated[Path | None, option("--config", "A TOML file of settings.")]


def time_limit_option(default: str) -> Any:
    return option(
        "--time-limit", f"For the whole command, such as 90s or 2h; {default} by default."
    )
