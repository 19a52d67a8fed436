"""Splits a TSV or CSV file, plain or gzipped, into rows of text cells."""

import csv
import gzip
import re
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from linkwell_core.errors import InputError

MAX_LINE_LENGTH = 100_000
# Real data unpacks to far less. Past this, a small file would keep a reader busy for very long.
_MAX_UNPACKING, _ALWAYS_UNPACKED = 100, 32 * 10**6
_SAMPLE_LINES = 100
# Bytes that are not UTF-8 decode to these surrogates; NULs mean UTF-16 or a binary file.
_NOT_TEXT = re.compile("[\x00\udc80-\udcff]")
_TOO_LONG = "\ud800"  # stands in for such a line; no bytes decode to it
_QUOTED_OR_NUMBER = re.compile(r'".*"|[-+.\deE]+')


class Row(NamedTuple):
    """A row without its trailing empty cells, or the reason that it cannot be read."""

    line: int
    cells: list[str]
    problem: str | None = None


def plain_suffix(path: Path) -> str:
    """The lower-case extension, looking through `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def check_packing(path: Path) -> None:
    """Refuse a gzip file that unpacks past the limit. Its reader words any other fault."""
    if path.suffix.lower() == ".gz" and path.is_file():
        with suppress(OSError, EOFError, zlib.error), gzip.open(path) as file:
            while file.read(2**20):
                check_unpacked_size(path, file.tell())


def check_unpacked_size(path: Path, size: int) -> None:
    if size > max(_ALWAYS_UNPACKED, _MAX_UNPACKING * path.stat().st_size):
        raise InputError(
            f"{path} unpacks to over {_MAX_UNPACKING} times its size, which is the limit; "
            "drop its repeated rows, or save it as plain text"
        )


def read_rows(path: Path, min_cells: int) -> Iterator[Row]:
    """Stream the rows that are not empty. A well-formed one has at least `min_cells` cells."""
    lines = read_lines(path)
    sample = list(islice(lines, _SAMPLE_LINES))
    delimiter, has_quoting = _dialect(path, sample, min_cells)
    for row in (_split_quoted if has_quoting else _split)(chain(sample, lines), delimiter):
        while row.cells and not row.cells[-1]:
            row.cells.pop()
        if problem := text_problem("".join(row.cells)):
            yield Row(row.line, [], problem)
        elif row.cells or row.problem:
            yield row


def dialect_of(path: Path, min_cells: int) -> tuple[str, bool]:
    """The delimiter that `read_rows` takes, and whether quotes mean something to it."""
    return _dialect(path, list(islice(read_lines(path), _SAMPLE_LINES)), min_cells)


def _dialect(path: Path, sample: list[str], min_cells: int) -> tuple[str, bool]:
    if any("\x00" in line for line in sample[:1]):
        raise InputError(f"{path} line 1 is not UTF-8 text; save the file as UTF-8 TSV or CSV")
    delimiter = _choose_delimiter(path, sample, min_cells)
    # TSV has no quoting, but R and some spreadsheets put quotes around all text.
    return delimiter, delimiter != "\t" or _is_all_quoted(sample)


def read_names(path: Path) -> list[str]:
    """One a line. A `.csv` file may put them in quotes."""
    names: dict[str, None] = {}
    for line, cells, problem in _split(
        read_lines(path), "," if plain_suffix(path) == ".csv" else "\t"
    ):
        problem = problem or text_problem("".join(cells))
        if problem or any(cells[1:]):
            raise InputError(f"{path} line {line} {problem or 'has several columns; keep one'}")
        names |= dict.fromkeys(filter(None, cells[:1]))
    if not names:
        raise InputError(f"{path} holds no names")
    return [*names]


def text_problem(text: str) -> str | None:
    """What is wrong with `text` from `read_lines`, if anything."""
    if _TOO_LONG in text:
        return f"is longer than {MAX_LINE_LENGTH:,} characters"
    return "is not UTF-8 text; save the file as UTF-8" if _NOT_TEXT.search(text) else None


def count_lines(path: Path) -> int | None:
    """The number of lines, or None for a pipe, which can be read only once."""
    return sum(1 for _ in read_lines(path)) if path.is_file() else None


def read_lines(path: Path) -> Iterator[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            read_line = partial(file.readline, MAX_LINE_LENGTH + 1)
            for line in iter(read_line, ""):
                if len(line) <= MAX_LINE_LENGTH:
                    # Joining files that each begin with a byte-order mark leaves marks inside.
                    yield line.removeprefix("\ufeff") or "\n"
                    continue
                yield f"{_TOO_LONG}\n"
                while line and not line.endswith(("\n", "\r")):
                    line = read_line()
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {path}: {reason}") from error


def _choose_delimiter(path: Path, sample: list[str], min_cells: int) -> str:
    """The delimiter that gives the most sampled rows enough cells."""
    if plain_suffix(path) != ".csv" and any("\t" in line for line in sample):
        return "\t"
    fits = {
        delimiter: sum(len(row.cells) >= min_cells for row in _split(sample, delimiter))
        for delimiter in ",;\t"
    }
    best, second, _ = sorted(fits, key=lambda delimiter: -fits[delimiter])
    if fits[best] == fits[second] > 0:
        raise InputError(
            f"{path} can be split at {best!r} or at {second!r}; add a first line that names "
            "the columns (head, relation, tail) with the right separator"
        )
    return best


def _is_all_quoted(sample: list[str]) -> bool:
    cells = [cell for row in _split(sample, "\t") for cell in row.cells if cell]
    return any('"' in cell for cell in cells) and all(map(_QUOTED_OR_NUMBER.fullmatch, cells))


def _split(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    if delimiter != "\t":
        return _split_quoted(lines, delimiter)
    return (
        Row(number, [cell.strip(" ") for cell in line.rstrip("\r\n").split("\t")])
        for number, line in enumerate(lines, 1)
    )


def _split_quoted(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    unread, again = iter(lines), deque[str]()
    record: list[str] = []

    def next_line() -> str:
        record.append(again.popleft() if again else next(unread, ""))
        return record[-1]

    number = 1
    while True:
        reader = csv.reader(
            iter(next_line, ""), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        try:
            for cells in reader:
                if len(record) > 1 and all(
                    _could_be_row(line, delimiter, cells) for line in record
                ):
                    raise csv.Error("it would join several rows into one name")
                yield Row(number, _trim_unquoted(cells, "".join(record)))
                number += len(record)
                record.clear()
            return
        except csv.Error as error:
            yield Row(number, [], f"has a misplaced or unclosed quote: {error}")
            # The lines that an open quote swallowed are rows of their own.
            again.extendleft(line for line in reversed(record[1:]) if line)
            number += 1
            record.clear()


def _could_be_row(line: str, delimiter: str, cells: list[str]) -> bool:
    parts = line.rstrip("\r\n").split(delimiter)
    return len(parts) == len(cells) and all(part.strip('"') for part in parts)


def _trim_unquoted(cells: list[str], record: str) -> list[str]:
    """Drop spaces after unquoted cells. `csv` does not say which those are, so walk the text."""
    trimmed, at = [], 0
    for cell in cells:
        while record.startswith(" ", at):
            at += 1
        is_quoted = record.startswith('"', at)
        trimmed.append(cell if is_quoted else cell.rstrip(" "))
        at += len(cell) + 1 + (2 + cell.count('"') if is_quoted else 0)
    return trimmed
