"""Reads a clean table of facts a column at a time, with no Python work for each row.

It takes only what the row reader would read the same. That one handles the rest, and words errors.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from linkwell_core.arrays import Ids
from linkwell_core.graph.facts import Facts
from linkwell_core.graph.sorting import sifted
from linkwell_core.io.delimited import MAX_LINE_LENGTH, dialect_of, plain_suffix
from linkwell_core.io.headers import Layout, Table
from linkwell_core.io.records import JSON_SUFFIXES, Frame, Input

_MAX_COLUMNS = 256
_BYTES_AT_ONCE = 2**25
# A cell that the row reader would trim, or refuse.
_UNCLEAN = r"^ | $|\x00|\x{feff}"


class _NotCleanError(Exception):
    """The table is left to the row reader."""


def read_by_column(source: Input, table: Table) -> Facts | None:
    import pyarrow as pa

    names = pa.nulls(0, pa.large_string())  # empty; `pa.array` would import pandas

    def encoded(batches: Iterable[list[Any]]) -> Ids:
        """The names so far go first, and so keep their codes."""
        nonlocal names
        chunks = [chunk for column in zip(*batches, strict=True) for chunk in column]
        coded = pa.chunked_array([names, *chunks]).dictionary_encode()
        codes: Ids = np.concatenate([chunk.indices for chunk in coded.chunks])[len(names) :]
        names = coded.chunks[-1].dictionary
        return codes.reshape(3, -1).T

    def codes() -> Iterator[Ids]:
        held, size = [], 0
        for batch in _batches(source, table.layout):
            held.append(_columns(batch))
            size += batch.nbytes
            if size > max(_BYTES_AT_ONCE, 4 * names.nbytes):
                yield encoded(held)
                held, size = [], 0
        if size:
            yield encoded(held)

    try:
        facts, repeats = sifted(codes())
        if isinstance(source, Path) and plain_suffix(source) != ".parquet":
            _check_clean([names], dialect_of(source, 3)[1])
    except MemoryError:  # Arrow's is an ArrowException too
        raise
    except (_NotCleanError, pa.ArrowException, OSError, IndexError):
        return None
    listed = names.to_pylist()
    return None if "" in listed else Facts(listed, facts, repeats)


def _columns(batch: Any) -> list[Any]:
    """As text, from Arrow's text or whole numbers."""
    import pyarrow as pa

    kinds = pa.types.is_string, pa.types.is_large_string, pa.types.is_integer
    if any(c.null_count or not any(is_(c.type) for is_ in kinds) for c in batch.columns):
        raise _NotCleanError
    return [column.cast(pa.large_string()) for column in batch.columns]


def _batches(source: Input, layout: Layout) -> Iterator[Any]:
    """Each of the head, relation and tail."""
    import pyarrow.parquet

    # Columns that are only numbered may have their header among the rows.
    has_header_row, width = layout.header and layout.header.line, layout.width or _MAX_COLUMNS
    if isinstance(source, Frame):
        if has_header_row or source.table.num_columns > width:
            raise _NotCleanError
        yield from source.table.select([*layout.positions]).to_batches(2**16)
    elif plain_suffix(source) == ".parquet":
        file = pyarrow.parquet.ParquetFile(source)
        if has_header_row or len(file.schema_arrow) > width:
            raise _NotCleanError
        names = [file.schema_arrow.names[at] for at in layout.positions]
        for batch in file.iter_batches(columns=names):
            if batch.schema.names != names:
                raise _NotCleanError
            yield batch
    elif plain_suffix(source) in JSON_SUFFIXES or not source.is_file():
        raise _NotCleanError
    else:
        yield from _text(source, layout)


def _text(path: Any, layout: Layout) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv

    header, (delimiter, has_quoting) = layout.header, dialect_of(path, 3)
    if header and header.line > 1:
        raise _NotCleanError
    with csv.open_csv(
        path,
        csv.ReadOptions(autogenerate_column_names=True),
        csv.ParseOptions(delimiter=delimiter, quote_char=False),
        csv.ConvertOptions(column_types={f"f{at}": pa.string() for at in range(_MAX_COLUMNS)}),
    ) as batches:
        if len(batches.schema) > min(layout.width or _MAX_COLUMNS, _MAX_COLUMNS):
            raise _NotCleanError
        for number, batch in enumerate(filter(len, batches)):
            longest = sum(pc.max(pc.binary_length(column)).as_py() + 2 for column in batch.columns)
            if longest > MAX_LINE_LENGTH:
                raise _NotCleanError
            # After the first batch, the names are checked once each, when all are known.
            unused = [c for at, c in enumerate(batch.columns) if at not in layout.positions]
            _check_clean(unused if number else batch.columns, has_quoting)
            rows, at = batch.slice(1 if header and not number else 0), layout.positions[1] or 0
            if header and pc.any(pc.equal(rows.column(at), header.cells[at])).as_py():
                raise _NotCleanError  # the header may be repeated
            if len(rows):
                yield rows.select([*layout.positions])


def _check_clean(columns: list[Any], has_quoting: bool) -> None:
    import pyarrow.compute as pc

    unclean = _UNCLEAN + '|"' * has_quoting
    if any(pc.any(pc.match_substring_regex(column, unclean)).as_py() for column in columns):
        raise _NotCleanError
