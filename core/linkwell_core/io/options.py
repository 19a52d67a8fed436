"""How a graph's facts are read."""

from typing import Annotated, Any, Self, get_type_hints

from linkwell_core.errors import InputError
from linkwell_core.io.opening.inputs import Input, as_input
from linkwell_core.keywords import Options, about, name_list


class ReadOptions(Options, frozen=True, kw_only=True):
    columns: Annotated[
        str | None,
        about(
            "The head, relation and tail columns, by name or number: 2,3,4. Two make an edge list, "
            "and a fourth says whether a row is true."
        ),
    ] = None
    relation: Annotated[str | None, about("The relation of a file that has none.")] = None
    encoding: Annotated[str | None, about("Of text that is not UTF-8, such as cp1252.")] = None

    def __post_init__(self) -> None:
        for name in ReadOptions.__struct_fields__:
            value = getattr(self, name)
            if not (
                value is None or (isinstance(value, str) and value.strip() and value.isprintable())
            ):
                raise InputError(f"--{name} cannot be {value!r:.120}")


class DataOptions(ReadOptions, frozen=True, kw_only=True):
    labels: Annotated[
        Input | None, about("A file of ids with labels, types, text and attributes.")
    ] = None
    target_relation: Annotated[
        str | None, about("Validate and measure on this relation alone.")
    ] = None

    @classmethod
    def of(cls, /, **keywords: Any) -> Self:
        """msgspec cannot check a data frame, so the work checks each value where it reads it."""
        given = {name: value for name, value in keywords.items() if value is not None}
        for name, kind in get_type_hints(cls).items():
            if name in given and kind == Input | None:
                given[name] = as_input(given[name])
            elif name in given and kind == tuple[str, ...]:
                given[name] = name_list(name, given[name] or None)
        return cls(**given)
