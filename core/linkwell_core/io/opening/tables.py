"""Opens a table in any format: delimited text, JSON lines, Parquet or a data frame."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from linkwell_core.errors import InputError, quoted
from linkwell_core.io.opening.delimited import read_delimited
from linkwell_core.io.opening.files import File
from linkwell_core.io.opening.inputs import Frame
from linkwell_core.io.opening.rows import ITEM, Row, Rows

JSON_SUFFIXES = (".jsonl", ".ndjson")
TABLE_SUFFIXES = (
    ".txt",
    ".tsv",
    ".csv",
    ".tab",
    ".edges",
    ".edgelist",
    ".dict",
    ".parquet",
    *JSON_SUFFIXES,
)
_REFUSED = {".json": "save it with one object a line, as .jsonl"}
_REFUSED |= dict.fromkeys((".xlsx", ".xls"), "save it as CSV")
_LEAST_ROW_BYTES = len("a,r,b\n")
_ROWS_AT_ONCE = 2**16
_MAX_KEYS = 256  # of JSON objects: the most frequent
NO_ROWS = Rows.of_cells([], np.empty(0, np.int64), {})


@dataclass
class Table:
    """It is read once. Decisions are made from its `first` rows, which need no second reading."""

    source: File | Frame
    first: Rows
    later: Iterator[Rows]
    # On line 0 where the format names its columns. In text it is a row, until it is recognised.
    header: Row | None = None
    delimiter: str | None = None  # of text

    def __str__(self) -> str:
        return str(self.source)

    def __iter__(self) -> Iterator[Rows]:
        return filter(len, chain([self.first], self.later))

    @property
    def titles(self) -> list[str]:
        return self.header.cells if self.header else []

    def title(self, at: int) -> str:
        """A column, as a message names it."""
        return quoted(self.titles[at]) if any(self.titles[at : at + 1]) else f"column {at + 1}"


def open_table(source: File | Frame, wanted_cells: int) -> Table:
    """A well-formed row has `wanted_cells`, which helps to find the delimiter of text."""
    names, delimiter = None, None
    if isinstance(source, Frame):
        names = source.table.column_names
        batches = _of_arrow(source.table.to_batches(_ROWS_AT_ONCE))
    elif source.suffix in _REFUSED:
        raise InputError(
            f"{source}: linkwell does not read {source.suffix} files; {_REFUSED[source.suffix]}"
        )
    elif source.suffix == ".parquet":
        file = _open_parquet(source)
        names, batches = file.schema_arrow.names, _of_arrow(_parquet_batches(source, file))
    elif source.suffix in JSON_SUFFIXES:
        names = _json_keys(source)
        batches = _of_json(source, names)
    else:
        (delimiter, _), batches = read_delimited(source, wanted_cells)
    is_numbered = not names or names == [*map(str, range(len(names)))]  # as pandas has by default
    first = next(filter(len, batches), NO_ROWS)
    return Table(source, first, batches, None if is_numbered else Row(0, names or []), delimiter)


def count_rows(source: File | Frame) -> int | None:
    """About how many there are, or None for a pipe, which can be read only once."""
    if isinstance(source, Frame):
        return int(source.table.num_rows)
    if source.suffix == ".parquet":
        return int(_open_parquet(source).metadata.num_rows)
    return sum(len(lines) for lines, _ in source.blocks()) if source.path.is_file() else None


def _open_parquet(source: File) -> Any:
    with _reading_parquet(source):
        file = pyarrow.parquet.ParquetFile(source.path)
    source.check_size(file.metadata.num_rows * _LEAST_ROW_BYTES)
    return file


def _parquet_batches(source: File, file: Any) -> Iterator[Any]:
    with _reading_parquet(source):
        yield from file.iter_batches(_ROWS_AT_ONCE)


@contextmanager
def _reading_parquet(source: File) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"cannot read {source} as Parquet: {error}") from error


def _of_arrow(batches: Iterable[Any]) -> Iterator[Rows]:
    first = 1
    for batch in batches:

        def column(at: int, batch: Any = batch) -> Any:
            return batch.column(at) if at < batch.num_columns else pa.nulls(len(batch))

        rows = Rows(first + np.arange(len(batch)), np.zeros(len(batch), np.int64), column)
        for at in reversed(range(batch.num_columns)):
            if rows.widths.all():
                break
            rows.widths[(rows.widths == 0) & ~rows.has(at, [""])] = at + 1
        yield rows.select(rows.widths > 0)
        first += len(batch)


def _json_keys(source: File) -> list[str]:
    """From a first pass, since a line may leave some out."""
    lines = (value for _, values, _ in _json_blocks(source) for value in values)
    counts = Counter(key for value in lines if isinstance(value, dict) for key in value)
    usual = dict(counts.most_common(_MAX_KEYS))
    return [key.encode(errors="replace").decode() for key in counts if key in usual]


def _of_json(source: File, keys: list[str]) -> Iterator[Rows]:
    places = {key: at for at, key in enumerate(keys)}
    for first, values, problems in _json_blocks(source):
        rows = []
        for line, value in enumerate(values, first):
            cells = dict(enumerate(value)) if isinstance(value, list) and not keys else {}
            if isinstance(value, dict):
                cells = {places[key]: cell for key, cell in value.items() if key in places}
            elif value is not None and (keys or not isinstance(value, list)):
                problems[line] = f"is not a JSON {'object' if keys else 'object or list'}"
            rows.append([_json_text(cells.get(at)) for at in range(max(cells, default=-1) + 1)])
        yield Rows.of_cells(rows, first + np.arange(len(rows)), problems)


def _json_blocks(source: File) -> Iterator[tuple[int, list[Any], dict[int, str]]]:
    """The first line's number, each line's value, and the faults by line."""
    first = 1
    # A number is a name too, and stays as it was written.
    decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None).decode
    for lines, faults in source.blocks():
        values, problems = [], {first + at: fault for at, fault in faults.items()}
        for number, line in enumerate(lines, first):
            try:
                values.append(decode(line) if line.strip() else None)
            except (ValueError, RecursionError) as error:
                values.append(None)
                problems[number] = f"is not JSON: {getattr(error, 'msg', 'nested too deep')}"
        yield first, values, problems
        first += len(lines)


def _json_text(value: Any) -> str:
    if isinstance(value, str):
        return (
            value if value.isascii() or value == value.encode(errors="replace").decode() else ITEM
        )
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "".join(ITEM + _json_text(item) for item in value)
    return {type(None): "", bool: str(value).lower()}.get(type(value), ITEM)
