"""Records of options. An option is declared once, as a field, and every front end reads that."""

import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache, wraps
from os import PathLike, fspath
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, cast, get_args, get_type_hints

import msgspec
import numpy as np

from linkwell_core.errors import InputError

NameList = str | Iterable[str] | None
Function = TypeVar("Function", bound=Callable[..., Any])


class Options(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Each field with a default is `Annotated` with what it is `about`."""

    not_taken: ClassVar[tuple[str, ...]] = ()  # inherited options that no front end offers

    @classmethod
    def of(cls, /, **keywords: Any) -> Self:
        """Checks what a user gave, which the constructor does not. None is the default."""
        given = {name: _plain(value) for name, value in keywords.items() if value is not None}
        for name in given.keys() & _lists_of_names(cls):
            given[name] = name_list(name, given[name])
        try:
            return msgspec.convert(given, cls)
        except (msgspec.ValidationError, UnicodeError) as error:
            reason = f"{error!s:.200}"
            if found := re.fullmatch(r"Expected (.*) - at `\$\.(\w+)`", reason):
                expected, name = found.groups()
                reason = f"{name} cannot be {given[name]!r:.120}: expected {expected}"
            raise InputError(reason.replace("`", "")) from None

    @classmethod
    def taken_from(cls, keywords: dict[str, Any]) -> Self:
        """Leaves in `keywords` those of other records."""
        return cls.of(**{name: keywords.pop(name, None) for name in cls.__struct_fields__})


class Option(NamedTuple):
    name: str
    kind: Any
    default: Any
    meaning: str
    command_line: dict[str, Any]


def about(meaning: str, **command_line: Any) -> msgspec.Meta:
    """The command line may be told of another `flag` than the name, of a `panel` in the help, or
    that it reads the value `from_file`.
    """
    return msgspec.Meta(description=meaning, extra=command_line)


def options_of(*records: type[Options], only: Sequence[str] = ()) -> list[Option]:
    """A record's own come before those that it inherits."""
    options = []
    for record in records:
        kinds, own = get_type_hints(record), inspect.get_annotations(record)
        for field in sorted(msgspec.structs.fields(record), key=lambda f: f.name not in own):
            is_taken = not field.required and field.name not in record.not_taken
            if is_taken and (not only or field.name in only):
                meta = get_args(field.type)[-1]
                declared = field.name, kinds[field.name], field.default
                options.append(Option(*declared, meta.description, meta.extra))
    return options


def takes(*records: type[Options], only: Sequence[str] = ()) -> Callable[[Function], Function]:
    """For a function with `**options`: shows them in its help, and refuses any other keyword."""
    options = options_of(*records, only=only)

    def decorate(function: Function) -> Function:
        @wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            if unknown := keywords.keys() - known:
                raise TypeError(f"{function.__name__}() has no keyword argument {min(unknown)!r}")
            return function(*arguments, **keywords)

        show_keywords(checked, options)
        known = set(inspect.signature(checked).parameters)
        meanings = (f"{option.name}: {option.meaning}" for option in options)
        checked.__doc__ = "\n".join([inspect.getdoc(function) or "", "", *meanings])
        return cast(Function, checked)

    return decorate


def show_keywords(function: Any, options: Iterable[Option]) -> None:
    """Puts them in the function's signature, in place of its `**options`."""
    signature, keyword = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
    shown = {n: own for n, own in signature.parameters.items() if own.kind != own.VAR_KEYWORD}
    for name, kind, default, *_ in options:
        shown.setdefault(name, inspect.Parameter(name, keyword, default=default, annotation=kind))
    function.__signature__ = signature.replace(parameters=list(shown.values()))


def name_list(role: str, names: NameList) -> tuple[str, ...]:
    """None is no filter. An empty list is refused, since gRPC could not tell it from that."""
    if names is None:
        return ()
    is_several = isinstance(names, Iterable) and not isinstance(names, str)
    listed = tuple(names) if is_several else (names,)
    if not listed or not all(isinstance(name, str) for name in listed):
        raise InputError(f"{role} must be one or more names, or None for no filter")
    return tuple(map(str, listed))


@cache
def _lists_of_names(record: type[Options]) -> set[str]:
    return {name for name, kind in get_type_hints(record).items() if kind == tuple[str, ...]}


def _plain(value: Any) -> Any:
    if isinstance(value, PathLike):
        return fspath(value)
    return value.item() if isinstance(value, np.generic) else value
