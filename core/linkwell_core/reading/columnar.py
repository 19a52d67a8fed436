"""Reads a clean table of facts a column at a time, with no Python work for each row.

It takes only what the row reader would read the same. That one handles the rest, and words errors.
"""

from typing import Any

import numpy as np

from linkwell_core.facts import Facts
from linkwell_core.reading.columns import Layout, Table
from linkwell_core.reading.delimited import MAX_LINE_LENGTH, dialect_of, plain_suffix
from linkwell_core.reading.records import JSON_SUFFIXES, Frame, Input

_MAX_COLUMNS = 256
# A cell that the row reader would trim, or refuse.
_UNCLEAN = r"^ | $|\x00|\x{feff}"


def read_by_column(source: Input, table: Table) -> Facts | None:
    import pyarrow as pa

    try:
        columns = _columns(source, table.layout)
    except (pa.ArrowException, OSError, IndexError):
        return None
    if not columns or not len(columns[0]) or any(column.null_count for column in columns):
        return None
    chunks = [chunk for column in columns for chunk in column.cast(pa.large_string()).chunks]
    encoded = pa.chunked_array(chunks).dictionary_encode()
    names = encoded.chunks[-1].dictionary.to_pylist()
    codes = np.concatenate([chunk.indices for chunk in encoded.chunks]).reshape(3, -1).T
    return None if "" in names else Facts(names, codes)


def _columns(source: Input, layout: Layout) -> list[Any] | None:
    """Head, relation and tail, as Arrow's text or whole numbers."""
    import pyarrow as pa
    import pyarrow.parquet

    # Columns that are only numbered may have their header among the rows.
    has_header_row = layout.header and layout.header.line
    if isinstance(source, Frame):
        whole = None if has_header_row else source.table
    elif plain_suffix(source) == ".parquet":
        file = pyarrow.parquet.ParquetFile(source)
        if has_header_row or len(file.schema_arrow) > (layout.width or _MAX_COLUMNS):
            return None
        names = [file.schema_arrow.names[at] for at in layout.positions]
        whole, layout = file.read(names), Layout(range(3), None)
        whole = whole if whole.column_names == names else None
    elif plain_suffix(source) in JSON_SUFFIXES or not source.is_file():
        return None
    else:
        whole = _text(source, layout)
    if whole is None or whole.num_columns > (layout.width or _MAX_COLUMNS):
        return None
    columns = [whole.column(at) for at in layout.positions]
    kinds = pa.types.is_string, pa.types.is_large_string, pa.types.is_integer
    return columns if all(any(is_(c.type) for is_ in kinds) for c in columns) else None


def _text(path: Any, layout: Layout) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv

    header, (delimiter, has_quoting) = layout.header, dialect_of(path, 3)
    if header and header.line > 1:
        return None
    whole = csv.read_csv(
        path,
        csv.ReadOptions(autogenerate_column_names=True),
        csv.ParseOptions(delimiter=delimiter, quote_char=False),
        csv.ConvertOptions(column_types={f"f{at}": pa.string() for at in range(_MAX_COLUMNS)}),
    )
    if whole.num_columns > _MAX_COLUMNS:
        return None
    longest = sum(pc.max(pc.binary_length(column)).as_py() + 2 for column in whole.columns)
    unclean = _UNCLEAN + '|"' * has_quoting
    if longest > MAX_LINE_LENGTH or any(
        pc.any(pc.match_substring_regex(column, unclean)).as_py() for column in whole.columns
    ):
        return None
    if header:
        whole, at = whole.slice(1), layout.positions[1] or 0
        if pc.any(pc.equal(whole.column(at), header.cells[at])).as_py():
            return None  # the header may be repeated
    return whole
