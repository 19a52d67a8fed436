"""What a user can give as data: a path, several of them, or a data frame."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from linkwell_core.errors import InputError


@dataclass(frozen=True)
class Frame:
    table: Any  # Arrow's

    def __str__(self) -> str:
        return "the data frame"


class Paths(tuple[Path, ...]):
    def __str__(self) -> str:
        return ", ".join(map(str, self[:3])) + (", ..." if self[3:] else "")


Input = Path | Paths | Frame


def as_input(data: Any) -> Input:
    """From paths, or whatever Arrow takes as a table: pandas, Polars, or a dict of columns."""
    if isinstance(data, str | PathLike):
        return Path(data)
    if isinstance(data, list | tuple) and data and all(isinstance(p, str | PathLike) for p in data):
        return Paths(map(Path, data)) if len(data) > 1 else Path(data[0])
    import pyarrow as pa

    try:
        table = pa.table(data)
    except MemoryError:  # Arrow's is an ArrowException too
        raise
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(
            f"give a path, or a data frame whose columns each hold one type: {error}"
        ) from error
    return Frame(table.drop_columns([n for n in table.column_names if n.startswith("__index_")]))
