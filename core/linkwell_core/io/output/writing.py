"""Streams Arrow tables to TSV, CSV, JSON lines or Parquet, as a file's extension says."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from linkwell_core.errors import InputError, quoted
from linkwell_core.graph.formulas import FORMULA, GUARD

_FORMATS = (".tsv", ".csv", ".jsonl", ".parquet")
_NUMBER = r"^[+-]?\d+(\.\d+)?$"  # a signed one is no formula
_TSV_BREAKS = {"\t": r"\t", "\n": r"\n", "\r": r"\r"}
_TSV_BREAK = re.compile(f"[{''.join(_TSV_BREAKS)}]")
_ROW_GROUP_BYTES = 8 * 2**20

JSON = pa.large_string()  # the type of a column that holds JSON text, for JSON lines only

WriteTable = Callable[[pa.Table], object]


def choose_format(path: Path, names: Iterable[str]) -> str:
    """The format for `path`, if it can hold `names` exactly."""
    suffix = path.suffix.lower()
    if suffix not in _FORMATS:
        raise InputError(f"{path} must end in one of {', '.join(_FORMATS)}, which picks its format")
    if suffix == ".tsv":
        for name in names:
            if _TSV_BREAK.search(name):
                raise InputError(
                    f"TSV cannot hold the tab or line break in the name {quoted(name)}; "
                    "write .csv, .jsonl or .parquet"
                )
    return suffix


@contextmanager
def table_writer(file: BinaryIO, suffix: str, schema: pa.Schema) -> Iterator[WriteTable]:
    match suffix:
        case ".parquet":
            with _parquet_writer(file, schema) as write:
                yield write
        case ".csv":
            with pyarrow.csv.CSVWriter(file, schema) as writer:
                yield lambda table: writer.write_table(_without_formulas(table))
        case ".jsonl":
            yield lambda table: file.write(as_lines(_json_rows(table)))
        case _:
            file.write("\t".join(schema.names).encode() + b"\n")
            yield lambda table: _write_tsv(file, table)


@contextmanager
def _parquet_writer(file: BinaryIO, schema: pa.Schema) -> Iterator[WriteTable]:
    """Gathers small tables into row groups, since the footer grows with each group."""
    pending: list[pa.Table] = []
    size = 0
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:

        def write(table: pa.Table) -> None:
            nonlocal size
            pending.append(table)
            size += table.nbytes
            if size >= _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(pending))
                pending.clear()
                size = 0

        yield write
        if pending:
            writer.write_table(pa.concat_tables(pending))


def _without_formulas(table: pa.Table) -> pa.Table:
    columns = table.columns
    for at, column in enumerate(columns):
        if column.type == pa.string():
            risky = pc.match_substring_regex(column, FORMULA)
            if pc.any(risky).as_py():
                risky = pc.and_not(risky, pc.match_substring_regex(column, _NUMBER))
                columns[at] = pc.if_else(
                    risky, pc.binary_join_element_wise(GUARD, column, ""), column
                )
    return pa.table(columns, schema=table.schema)


def _write_tsv(file: BinaryIO, table: pa.Table) -> None:
    # Arrow's own writer cannot leave a quote unquoted, as TSV does.
    cells = [column.cast(pa.string()).fill_null("") for column in table.columns]
    for lines in pc.binary_join_element_wise(*cells, "\t").chunks:
        file.write(as_lines(lines))


def _json_rows(table: pa.Table) -> Any:
    return json_objects({name: table[name].combine_chunks() for name in table.column_names})


def json_objects(fields: dict[str, Any]) -> Any:
    """Each row as JSON text. A float gets the fewest digits that give its float32 back."""
    parts = [part for name, own in fields.items() for part in (f', "{name}": ', _as_json(own))]
    return pc.binary_join_element_wise("{" + parts[0][2:], *parts[1:], "}", "")


def _as_json(values: Any) -> Any:
    if values.type != pa.string():
        return values.cast(pa.string()).fill_null("null")
    if pc.any(pc.match_substring_regex(values, r'["\\\x00-\x1f]')).as_py():
        return pa.array([json.dumps(text, ensure_ascii=False) for text in values.to_pylist()])
    return pc.binary_join_element_wise('"', values, '"', "").fill_null("null")


def as_lines(texts: pa.Array) -> bytes:
    ended = pc.binary_join_element_wise(texts, "", "\n")
    [whole] = pc.binary_join(pa.ListArray.from_arrays([0, len(ended)], ended), "")
    return bytes(whole.as_buffer())


def escape_tsv_breaks(text: str) -> str:
    """For text that is no name in the bundle: a label, a query as given, or an error."""
    return _TSV_BREAK.sub(lambda found: _TSV_BREAKS[found[0]], text)
