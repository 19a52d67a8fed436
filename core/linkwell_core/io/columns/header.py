"""Finds the header of a table of text, below any comments and title. Every reader asks here."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from linkwell_core.graph.facts import counted
from linkwell_core.io.opening.delimited import COMMENT
from linkwell_core.io.opening.rows import Row, Rows
from linkwell_core.io.opening.tables import Table
from linkwell_core.io.report import Report

_MAX_TITLE_ROWS = 10
_MAX_COMMENT_ROWS = 2000

# Whether a row is the header, given the rows above it and some below. It may also refuse the file.
IsHeader = Callable[[Row, list[Row], list[Row]], bool]


def plain_word(word: str) -> str:
    return re.sub(r"[\s_#-]", "", word).casefold()


def below_header(table: Table, is_header: IsHeader, report: Report) -> Table:
    """The table from its first row of data on, with its `header` if it has one."""
    if table.header:
        return table
    top = table.first.select(slice(_MAX_COMMENT_ROWS))
    usual = int(np.bincount(top.widths).argmax()) if len(top) else 0
    is_text = table.delimiter is not None
    comments = [*_comments(top, usual)] if is_text else []
    rows = [*top.select(slice(len(comments), len(comments) + 2 * _MAX_TITLE_ROWS))]
    header = next(
        (
            row
            for at, row in enumerate(rows[: _MAX_TITLE_ROWS + 1])
            if is_header(row, rows[:at], rows[at + 1 :])
        ),
        None,
    )
    if not header and comments:  # such as `# from to`
        cells = comments[-1].cells
        last = comments[-1]._replace(cells=[*filter(None, (cells[0].lstrip("#% "), *cells[1:]))])
        header = last if len(last.cells) == usual and is_header(last, [], rows) else None
    if comments and comments[0].line != (header and header.line):
        report.notes.append(
            f"{table}: passed over {counted(len(comments), 'comment line')} at the top"
        )
    if header and rows and rows[0].line < header.line:
        report.notes.append(f"{table}: skipped the text above the header on line {header.line}")
    end = header.line if header else comments[-1].line if comments else 0
    table = replace(table, first=table.first.select(table.first.lines > end))
    return with_header(table, header) if header else table


def with_header(table: Table, header: Row) -> Table:
    """Files that were joined end to end repeat their header, so those rows are left out."""
    clean = partial(_without_row, header.cells)
    return replace(table, header=header, first=clean(table.first), later=map(clean, table.later))


def _comments(top: Rows, usual_width: int) -> list[Row]:
    """Those at the top. A whole row that begins with `#name` is data."""
    texts = zip(top.texts(0).to_pylist(), top.widths, strict=True)
    is_data = (not COMMENT.match(t) and (t[:1] != "#" or w == usual_width) for t, w in texts)
    count = next((at for at, own in enumerate(is_data) if own), len(top))
    return [*islice(top.select(slice(count)), count)]


def _without_row(cells: list[str], rows: Rows) -> Rows:
    is_same = rows.widths == len(cells)
    for at, cell in enumerate(cells):
        if is_same.any():
            is_same &= rows.has(at, [cell])
    return rows.select(~is_same)
