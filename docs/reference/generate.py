"""Writes the reference pages that follow from the code: run `make docs` after changing it."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import typer.main

from linkwell.cli.main import app
from linkwell_serving.contract import Contract, map_entry, short_name
from linkwell_training.data.shape import Shape
from linkwell_training.models.families import FAMILIES
from linkwell_training.runs.settings import Settings, settings_for
from linkwell_training.runs.values import in_words

FOLDER = Path(__file__).parent
PROTO = "../../protos/linkwell/v1/link_prediction.proto"

# One of each kind that the families tell apart.
GRAPHS = {
    "dense": Shape(entities=100, facts=8000, queries=3000, validation_facts=1000),
    "small": Shape(entities=2000, facts=30_000, queries=12_000, validation_facts=1500),
    "large": Shape(entities=15_000, facts=270_000, queries=150_000, validation_facts=3000),
    "thin": Shape(entities=40_000, facts=90_000, queries=100_000, validation_facts=3000),
    "huge": Shape(entities=10**6, facts=10**7, queries=5 * 10**6, validation_facts=3000),
}


def pages() -> dict[Path, str]:
    blocks = {"cli.md": commands(), "settings.md": settings(), "grpc.md": service()}
    notice = "<!-- Written by generate.py. Change the code, and run `make docs`. -->"
    return {FOLDER / name: "\n\n".join([notice, *page]) + "\n" for name, page in blocks.items()}


def table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [titles, ["---"] * len(titles), *rows]
    return "\n".join(f"| {' | '.join(c.replace('|', '&#124;') for c in line)} |" for line in lines)


def literal(value: object) -> str:
    """As a settings file or a command line spells it."""
    return "" if value is None else f"`{msgspec.json.encode(value).decode()}`".replace('"', "")


def commands() -> Iterator[str]:
    group: Any = typer.main.get_command(app)
    yield "# Commands"
    yield (
        "Every option also reads a variable: `--time-limit` reads `LINKWELL_TIME_LIMIT`. "
        "[Outputs](outputs.md#exit-codes) lists the exit codes."
    )
    summaries = ((f"[`{name}`](#{name})", c.help) for name, c in group.commands.items())
    yield table(["Command", "Does"], summaries)
    for name, command in group.commands.items():
        usage = [_usage(p) for p in command.params if p.required or _is_argument(p)]
        yield f"## {name}"
        yield f"```\n{' '.join(['linkwell', name, *usage, '[OPTIONS]'])}\n```"
        rows = ((f"`{_spelling(p)}`", _default(p), p.help) for p in command.params)
        yield table(["Argument or option", "Default", "Meaning"], rows)


def _is_argument(parameter: Any) -> bool:
    return parameter.param_type_name == "argument"


def _spelling(parameter: Any) -> str:
    if _is_argument(parameter):
        return parameter.name.upper() + ("..." if parameter.nargs < 0 else "")
    [flag] = parameter.opts
    return flag if parameter.is_flag else f"{flag} {flag.split('-')[-1].upper()}"


def _usage(parameter: Any) -> str:
    return _spelling(parameter) if parameter.required else f"[{_spelling(parameter)}]"


def _default(parameter: Any) -> str:
    return "required" if parameter.required else literal(parameter.default or None)


_SAID_ELSEWHERE = "model", "join", "time_limit"


def settings() -> Iterator[str]:
    declared = dict(_fields(msgspec.inspect.type_info(Settings)))
    yield "# Settings"
    yield (
        "`--config` takes a TOML file of these, where `acre.width` is `width` under `[acre]`. "
        "Options override the file, and an unknown key is an error. "
        "[Methods](methods.md#models) describes the models."
    )
    rows = (
        (f"`{name}`", kind.extra_json_schema["description"], in_words(kind))
        for name, kind in declared.items()
    )
    yield table(["Setting", "Meaning", "May be"], rows)
    yield "## Defaults"
    yield (
        "Defaults follow from the model, and from the graph's size and density. The tables give "
        "them for these five graphs; an empty cell is the same as the one to its left."
    )
    titles = ["Graph", "Entities", "Facts", "Queries with an answer", "`auto` trains"]
    yield table(titles, (_graph(name, shape) for name, shape in GRAPHS.items()))
    for family in FAMILIES:
        for model in family.models:
            yield f"### {model}"
            yield _defaults(model, [n for n in declared if n not in _SAID_ELSEWHERE])


def _fields(struct: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """By dotted name."""
    for field in struct.fields:
        kind = getattr(field.type, "type", field.type)
        if isinstance(kind, msgspec.inspect.StructType):
            yield from _fields(kind, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field.type


def _graph(name: str, shape: Shape) -> list[str]:
    counts = (f"{count:,}" for count in (shape.entities, shape.facts, shape.queries))
    settings = settings_for(shape)
    return [name, *counts, ", ".join(filter(None, [settings.model, settings.flat()["join"]]))]


def _defaults(model: str, names: list[str]) -> str:
    columns = [settings_for(shape, {"model": model}).flat() for shape in GRAPHS.values()]
    rows = []
    for name in filter(columns[0].__contains__, names):
        cells = [f"`{name}`", *(literal(column[name]) for column in columns)]
        rows.append([c if c != left else "" for left, c in zip(["", *cells], cells, strict=False)])
    return table(["Setting", *GRAPHS], rows)


def service() -> Iterator[str]:
    contract = Contract()
    yield "# gRPC"
    yield (
        f"`{contract.name}`, from [the proto file]({PROTO}). "
        "[Server](server.md) has the limits, the statuses and the same methods over HTTP."
    )
    yield contract.description
    rows = (
        (f"`{own.name}`", comment, _link(own.input_type), _link(own.output_type))
        for own, comment in contract.methods()
    )
    yield table(["Method", "Gives", "Request", "Response"], rows)
    yield "## Messages"
    for message, comment, fields in contract.messages():
        yield f"### {message.name}"
        yield from filter(None, [comment])
        cells = [(f"`{own.name}`", _type(own, message), meaning) for own, meaning in fields]
        yield table(["Field", "Type", "Meaning"], cells) if fields else "No fields."


def _link(full_name: str) -> str:
    return f"[{short_name(full_name)}](#{short_name(full_name).lower()})"


def _type(field: Any, message: Any) -> str:
    if entry := map_entry(field, message):
        return "map of {} to {}".format(*(_type(part, entry) for part in entry.field))
    scalar = field.Type.Name(field.type).removeprefix("TYPE_").lower()
    name = _link(field.type_name) if field.type_name else scalar
    if field.label == field.LABEL_REPEATED:
        return f"repeated {name}"
    return f"optional {name}" if field.proto3_optional else name


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
