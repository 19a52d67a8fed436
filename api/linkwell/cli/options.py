"""The arguments and options that several commands share."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, get_args

import typer
from typer.core import TyperCommand

from linkwell_core.errors import InputError
from linkwell_core.keywords import Function, Option, Options, options_of, show_keywords
from linkwell_core.ranking.options import GIVEN
from linkwell_training.runs.options import JobOptions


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
    elif command_line.get("is_facts"):
        kind, default = Path | None, None
    elif command_line.get("is_text"):  # a Path would spoil a URL
        kind = str | None
    elif kind == tuple[str, ...]:
        kind, default, meaning = list[str] | None, None, f"{meaning} May be repeated."
    elif Path in get_args(kind):  # where Python also takes a data frame or a mapping
        kind = Path | None
    elif {str, float} <= {*get_args(kind)}:  # a length of time
        kind = str
    elif default is True or kind == bool | None:
        flag, default, meaning = f"--no-{words}", False, f"Do not {meaning[0].lower()}{meaning[1:]}"
        settings["callback"] = lambda is_given: False if is_given else declared.default
    annotation = Annotated[kind, option(flag, meaning, **settings)]  # type: ignore[valid-type]
    return declared._replace(kind=annotation, default=default)


def _shared(name: str) -> Any:
    """For a command that passes on one of a job's options by name."""
    return option(f"--{name}", options_of(JobOptions, only=[name])[0].meaning)


OUT_FILE = option("--out", "A .tsv, .csv, .jsonl or .parquet file.")
AsJson = Annotated[bool, option("--json", "Print JSON.")]
Bundle = Annotated[Path, typer.Argument(help="A folder written by linkwell export.")]
Columns = Annotated[str | None, _shared("columns")]
Encoding = Annotated[str | None, _shared("encoding")]
Device = Annotated[str, _shared("device")]
Force = Annotated[bool, _shared("force")]
Given = Annotated[Path | None, option("--given", GIVEN)]
Labels = Annotated[Path | None, _shared("labels")]
