"""The kinds of value that settings take, and errors that say what a setting may be."""

import sys
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, inspect

from linkwell_core.errors import InputError

Changes = dict[str, Any]  # shaped like a settings file; a dotted name stands for a nested one
SomeTable = TypeVar("SomeTable", bound="Table")

Count = Annotated[int, Meta(ge=1, le=10**9)]
Size = Annotated[int, Meta(ge=1, le=10_000)]
EvenSize = Annotated[int, Meta(ge=2, le=10_000, multiple_of=2)]
Share = Annotated[float, Meta(ge=0, lt=1)]
Weight = Annotated[float, Meta(ge=0, le=sys.float_info.max)]
Positive = Annotated[float, Meta(gt=0, le=sys.float_info.max)]


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Settings that go together."""


def about(description: str) -> Meta:
    return Meta(description=description)


def changed(table: SomeTable, changes: object, prefix: str = "") -> SomeTable:
    """`table` with `changes`, each of them checked."""
    if not isinstance(changes, dict):
        raise InputError(f"{prefix[:-1]} must be a table of settings, not {changes!r}")
    kinds = {field.name: field.type for field in msgspec.structs.fields(table)}
    values = msgspec.structs.asdict(table)
    for path, value in changes.items():
        name, _, inner = str(path).partition(".")
        if name in kinds and isinstance(values[name], Table):
            own = {inner: value} if inner else value
            values[name] = changed(values[name], own, f"{prefix}{name}.")
        elif path in kinds:
            values[name] = checked(prefix + name, value, kinds[name])
        else:
            raise InputError(f"unknown setting {prefix}{path}; known are {', '.join(kinds)}")
    return type(table)(**values)


def checked(name: str, value: object, kind: Any) -> Any:
    try:  # NumPy's floats are floats too, but not to msgspec
        return msgspec.convert(float(value) if isinstance(value, float) else value, kind)
    except msgspec.ValidationError as error:
        expected = in_words(inspect.type_info(kind))
        raise InputError(f"{name} must be {expected}, not {value!r}") from error


def in_words(kind: inspect.Type) -> str:
    """What a value of this kind may be."""
    match kind:
        case inspect.Metadata(type=inner) | inspect.UnionType(types=(inner, _)):
            return in_words(inner)
        case inspect.LiteralType(values=choices):
            return f"one of {', '.join(map(str, choices))}"
        case inspect.IntType(ge=low, le=high, multiple_of=even):
            return f"{'an even' if even else 'a whole'} number from {low} to {high:,}"
        case inspect.FloatType(gt=above, lt=below):
            lower = "at least 0" if above is None else "above 0"
            return f"a number, {lower} and below {below:g}" if below else f"a number, {lower}"
        case inspect.VarTupleType(item_type=item, min_length=least):
            return f"a list of {'one or more' if least else 'values'}, each {in_words(item)}"
        case inspect.DictType():
            return "a table of settings"
        case inspect.StrType():
            return "a name"
    return "true or false"


def flattened(tables: Changes) -> Changes:
    """Nested settings by dotted name, such as `acre.width`. An empty table keeps its name."""
    flat: Changes = {}
    for name, value in tables.items():
        if isinstance(value, dict) and value:
            flat |= {f"{name}.{inner}": leaf for inner, leaf in flattened(value).items()}
        else:
            flat[name] = value
    return flat
