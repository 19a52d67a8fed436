"""Splits TSV, CSV and the like into rows, with the csv module."""

import csv
import gc
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from linkwell_core.errors import InputError
from linkwell_core.io.opening.files import File
from linkwell_core.io.opening.rows import Rows

COMMENT = re.compile(r"[#%]([\s#%]|$)")  # `#name` may be a name
_SAMPLE_LINES = 100
_ROWS_AT_ONCE = 2048  # the most that are parsed again after a bad quote
_QUOTED_OR_NUMBER = re.compile(r'".*"|[-+.\deE]+')
_LINE_BREAK = re.compile(r"\r\n|[\r\n]")

Block = tuple[list[str], dict[int, str]]


class Dialect(NamedTuple):
    delimiter: str
    has_quoting: bool = True

    def reader(self, lines: Iterable[str]) -> Any:
        quoting: Any = csv.QUOTE_MINIMAL if self.has_quoting else csv.QUOTE_NONE
        return csv.reader(
            lines, delimiter=self.delimiter, quoting=quoting, skipinitialspace=True, strict=True
        )


def read_delimited(file: File, wanted_cells: int) -> tuple[Dialect, Iterator[Rows]]:
    """The delimiter is one that gives most rows `wanted_cells`, or else at least two."""
    blocks = file.blocks()
    lines, problems = first = next(blocks, ([], {}))
    if "utf-16" in problems.get(0, ""):
        raise InputError(f"{file} line 1 {problems[0]}")
    filled = (line for line in lines if line.strip() and not COMMENT.match(line))
    dialect = _dialect_of(file, [*islice(filled, _SAMPLE_LINES)], wanted_cells)
    return dialect, _batches(chain([first], blocks), dialect)


def _dialect_of(file: File, sample: list[str], wanted_cells: int) -> Dialect:
    def widths(delimiter: str) -> list[int]:
        rows = _batches([(sample, {})], Dialect(delimiter, delimiter != "\t"))
        return [width for batch in rows for width in batch.widths.tolist()] or [0]

    delimiter = "\t" if file.suffix != ".csv" and any("\t" in line for line in sample) else None
    if wanted_cells == 1:
        delimiter = "," if file.suffix == ".csv" else "\t"
    found = {own: widths(own) for own in ",;\t| "} if delimiter is None else {}
    for choices, cells in ((",;\t", wanted_cells), (",;\t", 2), ("|", 2)) if found else ():
        fits = Counter({own: sum(width >= cells for width in found[own]) for own in choices})
        (best, count), *others = fits.most_common()
        if not delimiter and count and 3 * count >= len(found[best]):
            if others and others[0][1] == count:
                raise InputError(
                    f"{file} can be split at {best!r} or at {others[0][0]!r}; add a first line "
                    "that names the columns (head, relation, tail) with the right separator"
                )
            delimiter = best
    if not delimiter:  # names have spaces too, so nearly every line must agree
        [(width, count)] = Counter(found[" "]).most_common(1)
        delimiter = " " if width > 1 and count >= 0.9 * (len(sample) - 1) else ","
    if delimiter != "\t":
        return Dialect(delimiter)
    # TSV has no quoting, but R and some spreadsheets put quotes around all text.
    texts = [cell for line in sample for cell in map(str.strip, line.split("\t")) if cell]
    is_quoted = any('"' in text for text in texts) and all(map(_QUOTED_OR_NUMBER.fullmatch, texts))
    return Dialect("\t", is_quoted and wanted_cells > 1)


def _batches(blocks: Iterable[Block], dialect: Dialect) -> Iterator[Rows]:
    """One for each block. A row that a block leaves open waits for the next."""
    window, problems, first = list[str](), dict[int, str](), 1
    for block in chain(blocks, [None]):
        if block:
            problems |= {first + len(window) + at: own for at, own in block[1].items()}
            window += block[0]
        with _no_collection():
            rows, starts, faults, used = _parse(window, dialect, is_last=block is None)
            problems |= {first + at: own for at, own in faults.items()}
            lines = first + np.array(starts, np.int64)
            # A bad line inside quotes spoils the row that it is part of.
            own = [line for line in problems if line < first + used]
            spoilt = lines[lines.searchsorted(own, "right") - 1].tolist()
            causes = {row: problems.pop(line) for row, line in zip(spoilt, own, strict=True)}
            batch = Rows.of_cells(rows, lines, causes) if rows else None
            del rows
        if batch is not None:
            yield batch
        window, first = window[used:], first + used


@contextmanager
def _no_collection() -> Iterator[None]:
    """A list for each row would set the garbage collector off so often as to double the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _parse(
    lines: list[str], dialect: Dialect, is_last: bool
) -> tuple[list[list[str]], list[int], dict[int, str], int]:
    """The rows, where each starts among `lines`, the faults by that place, and the lines used."""
    rows, starts, faults, at = list[list[str]](), list[int](), dict[int, str](), 0
    while at < len(lines):
        reader = dialect.reader(map(lines.__getitem__, range(at, len(lines))))
        found, fault = list[list[str]](), None
        try:
            found.extend(islice(reader, _ROWS_AT_ONCE))
        except csv.Error as error:
            fault = str(error)
        ends: Sequence[int] = range(at + 1, at + len(found) + 1)
        if reader.line_num != len(found):
            ends, fault = _ends(found, lines, at, dialect, fault)
        starts += [at, *ends][:-1]
        rows += found[: len(ends)]
        at = ends[-1] if ends else at
        if fault == "unexpected end of data" and not is_last:
            break
        if fault:  # the lines that an open quote swallowed are rows of their own
            faults[at] = f"has a misplaced or unclosed quote: {fault}"
            rows.append([])
            starts.append(at)
            at += 1
    text = "".join(lines[:at]) + "\n"
    if any(f" {end}" in text for end in (dialect.delimiter, "\r", "\n")):
        spans = zip(rows, starts, [*starts[1:], at], strict=False)
        rows = [_trimmed(cells, "".join(lines[start:end]), dialect) for cells, start, end in spans]
    return rows, starts, faults, at


def _ends(
    rows: list[list[str]], lines: list[str], at: int, dialect: Dialect, fault: str | None
) -> tuple[list[int], str | None]:
    """Where each row ends, up to any whose quotes have run over other rows."""
    ends: list[int] = []
    for cells in rows:
        span = 1 + len(_LINE_BREAK.findall(",".join(cells)))
        parts = (line.rstrip("\r\n").split(dialect.delimiter) for line in lines[at : at + span])
        if span > 1 and all(
            len(own) == len(cells) and all(p.strip('"') for p in own) for own in parts
        ):
            return ends, "it would join several rows into one name"
        ends.append(at := at + span)
    return ends, fault


def _trimmed(cells: list[str], record: str, dialect: Dialect) -> list[str]:
    """Without spaces after unquoted cells. `csv` does not say which those are, so walk the text."""
    trimmed, at = [], 0
    for cell in cells:
        while record.startswith(" ", at):
            at += 1
        is_quoted = dialect.has_quoting and record.startswith('"', at)
        trimmed.append(cell if is_quoted else cell.rstrip(" "))
        at += len(cell) + 1 + (2 + cell.count('"') if is_quoted else 0)
    return trimmed
