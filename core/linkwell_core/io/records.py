"""Rows of text from a table in any format: delimited text, JSONL, Parquet or a data frame."""

import json
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

from linkwell_core.errors import InputError
from linkwell_core.io.delimited import (
    Row,
    check_packing,
    check_unpacked_size,
    count_lines,
    plain_suffix,
    read_lines,
    read_rows,
    text_problem,
)

# Stands in for a list, an object or the like, which only matters in a column that is used.
NOT_A_NAME = "\ud801"
JSON_SUFFIXES = (".jsonl", ".ndjson")
TABLE_SUFFIXES = (".txt", ".tsv", ".csv", "", ".parquet", *JSON_SUFFIXES)
_LEAST_ROW_BYTES = len("a,r,b\n")
_REFUSED = {
    ".json": "save it with one object a line, as .jsonl",
    ".xlsx": "save it as CSV",
    ".xls": "save it as CSV",
    **dict.fromkeys(
        (".rdf", ".owl", ".xml", ".jsonld", ".n3", ".nq", ".trig"),
        "convert it to Turtle or N-Triples",
    ),
}


@dataclass(frozen=True)
class Frame:
    table: Any  # Arrow's

    def __str__(self) -> str:
        return "the data frame"


Input = Path | Frame


@dataclass(frozen=True)
class Records:
    rows: Iterator[Row]
    # Of a format that names its columns. In delimited text, a header is a row like any other.
    names: list[str] | None = None
    is_text: bool = False


def as_input(data: Any) -> Input:
    """From a path, or whatever Arrow takes as a table: pandas, Polars, or a dict of columns."""
    if isinstance(data, str | PathLike):
        return Path(data)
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


def read_records(source: Input, min_cells: int) -> Records:
    """Stream the rows that are not empty. A well-formed one has at least `min_cells` cells."""
    if isinstance(source, Frame):
        return _of_arrow(source.table.column_names, source.table.to_batches(2**16))
    suffix = plain_suffix(source)
    if suffix in _REFUSED:
        raise InputError(f"linkwell does not read {suffix} files; {_REFUSED[suffix]}")
    if suffix == ".parquet":
        file = _open_parquet(source)
        return _of_arrow(file.schema_arrow.names, _parquet_batches(source, file))
    check_packing(source)
    if suffix in JSON_SUFFIXES:
        return _of_json(source)
    return Records(read_rows(source, min_cells), is_text=True)


def count_records(source: Input) -> int | None:
    """About how many rows there are, or None for a pipe."""
    if isinstance(source, Frame):
        return int(source.table.num_rows)
    if plain_suffix(source) == ".parquet":
        return int(_open_parquet(source).metadata.num_rows)
    return count_lines(source)


def _open_parquet(path: Path) -> Any:
    import pyarrow.parquet

    with _reading_parquet(path):
        file = pyarrow.parquet.ParquetFile(path)
    check_unpacked_size(path, file.metadata.num_rows * _LEAST_ROW_BYTES)
    return file


def _parquet_batches(path: Path, file: Any) -> Iterator[Any]:
    with _reading_parquet(path):
        yield from file.iter_batches()


@contextmanager
def _reading_parquet(path: Path) -> Iterator[None]:
    import pyarrow

    try:
        yield
    except MemoryError:
        raise
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"cannot read {path} as Parquet: {error}") from error


def _of_arrow(names: list[str], batches: Iterable[Any]) -> Records:
    cells = (row for batch in batches for row in zip(*map(_texts, batch.columns), strict=True))
    rows = (Row(number, list(row)) for number, row in zip(count(1), cells) if any(row))
    is_numbered = names == [str(at) for at in range(len(names))]  # as pandas does by default
    return Records(rows, None if is_numbered else names)


def _texts(column: Any) -> list[str]:
    import pyarrow.compute

    try:
        missing = pyarrow.compute.is_null(column, nan_is_null=True)
        if pyarrow.types.is_floating(column.type):  # as pandas makes of whole numbers with a gap
            return [*map(_float_text, column.to_pylist())]
        texts = column.cast(pyarrow.string())
        cells: list[str] = pyarrow.compute.if_else(missing, "", texts).to_pylist()
    except MemoryError:
        raise
    except pyarrow.ArrowException:
        return [NOT_A_NAME] * len(column)
    return cells


def _float_text(value: float | None) -> str:
    if value is None or math.isnan(value):
        return ""
    if abs(value) >= 2**53:  # where different ids have already become one number
        return NOT_A_NAME
    return str(int(value) if value.is_integer() else value)


def _of_json(path: Path) -> Records:
    """The keys come from a first pass, since a line may leave some out."""
    keys = {key: None for _, value in _json_lines(path) if isinstance(value, dict) for key in value}

    def rows() -> Iterator[Row]:
        for number, value in _json_lines(path):
            if isinstance(value, InputError):
                yield Row(number, [], str(value))
            elif isinstance(value, dict if keys else list):
                values = map(value.get, keys) if isinstance(value, dict) else value
                yield Row(number, [_json_text(cell) for cell in values])
            else:
                yield Row(number, [], f"is not a JSON {'object' if keys else 'object or list'}")

    return Records(rows(), list(keys) or None)


def _json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(read_lines(path), 1):
        if problem := text_problem(line):
            yield number, InputError(problem)
        elif line.strip():
            try:  # a number is a name too, and stays as it was written
                yield number, json.loads(line, parse_int=str, parse_float=str)
            except (ValueError, RecursionError) as error:
                yield number, InputError(f"is not JSON: {getattr(error, 'msg', 'nested too deep')}")


def _json_text(value: Any) -> str:
    if isinstance(value, str) and value == value.encode(errors="replace").decode():
        return value
    return "" if value is None else NOT_A_NAME
