"""Finds the head, relation and tail among a file's columns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from linkwell_core.errors import InputError, quoted
from linkwell_core.io.delimited import Row
from linkwell_core.io.records import NOT_A_NAME, Input, Records, read_records

ROLES = ("head", "relation", "tail")
WANTED = "?"
# For each role, patterns from the plainest to the loosest. The first that matches wins: beside
# `head`, a column called `source` is where the fact came from.
_HEADER_PATTERNS = (
    (
        "head|subject|entity1",
        "(head|subject|entity1)(name|entity|id)",
        "(source|src|from|start)(name|entity|node|id)?",
    ),
    (
        "relation|predicate|relationship|rel",
        "(relation|predicate|relationship|rel)(name|type|id)",
        "(property|edge|type|label)(name|type|id)?",
    ),
    (
        "tail|object|entity2",
        "(tail|object|entity2)(name|entity|id)",
        "(target|dst|destination|to|end)(name|entity|node|id)?",
    ),
)
MAX_TITLE_ROWS = 10


@dataclass(frozen=True)
class Layout:
    positions: Sequence[int | None]  # of head, relation and tail
    width: int | None  # the most cells that a row may have
    header: Row | None = None


@dataclass(frozen=True)
class Table:
    """A file's rows, each as [head, relation, tail] with "" for an empty cell."""

    rows: Iterator[Row]
    layout: Layout
    notes: list[str]

    @property
    def has_header(self) -> bool:
        return self.layout.header is not None


def read_table(path: Input, columns: str | None = None, *, partial: bool = False) -> Table:
    """Stream `path` by role. With `partial`, as for queries, one entity column may be absent.

    `columns` lists head, relation and tail by header name or by number from 1.
    """
    min_cells = 2 if partial else 3
    return table_of(path, read_records(path, min_cells), columns, min_cells)


def table_of(path: Input, records: Records, columns: str | None, min_cells: int = 3) -> Table:
    rows = records.rows
    first = [Row(0, records.names)] if records.names else list(islice(rows, MAX_TITLE_ROWS + 1))
    layout = _find_layout(path, first, columns, min_cells)
    if records.names and not layout.header:
        if columns is None:
            raise InputError(
                f"{path} has the columns {', '.join(map(quoted, records.names[:20]))}; list those "
                "of the head, relation and tail with --columns"
            )
        layout = Layout(layout.positions, None, first[0])
    notes = []
    if header := layout.header:
        titles, first = first[: first.index(header)], first[first.index(header) + 1 :]
        if titles:
            notes.append(f"{path}: skipped the text above the header on line {header.line}")
        used = {
            role: header.cells[at]
            for role, at in zip(ROLES, layout.positions, strict=False)
            if at is not None and at < len(header.cells)
        }
        if columns is None and any(role != plain_word(cell) for role, cell in used.items()):
            reading = ", ".join(f"{quoted(cell)} is the {role}" for role, cell in used.items())
            found = f"line {header.line} is a header: " if header.line else ""
            notes.append(f"{path}: {found}{reading}")
        unused = [c for at, c in enumerate(header.cells) if c and at not in layout.positions]
        if unused:
            notes.append(f"{path}: columns not used: {', '.join(map(quoted, unused))}")
    return Table(_by_role(chain(first, rows), layout), layout, notes)


def _find_layout(path: Input, first: list[Row], columns: str | None, min_cells: int) -> Layout:
    chosen = _parse_choice(columns, min_cells)
    numbered = [int(c) - 1 for c in chosen] if chosen and all(map(str.isdecimal, chosen)) else None
    named = [[re.escape(plain_word(name))] for name in chosen] if not numbered else []
    for row in first:
        matches = [_matching(row, patterns) for patterns in named or _HEADER_PATTERNS]
        positions = [next(iter(places), None) for places in matches]
        found, filled = sum(map(bool, matches)), sum(map(bool, row.cells))
        if WANTED in row.cells[:3] and filled >= min_cells:
            break  # a query, even if its names are header words
        if not named and found >= 2 and _relation_recurs(row, positions[1], first):
            if numbered:
                break
            raise InputError(
                f"{path} line {row.line} could be a header or data; list the head, relation and "
                "tail columns with --columns: by name if it is a header, by number if not"
            )
        if matches[1] and found >= (len(named) or min_cells):
            if not numbered:
                _refuse_rivals(path, row, matches)
            return Layout(numbered or positions, len(row.cells), row)
        if found >= 2 and not chosen:
            raise InputError(
                f"{_place(path, row)} looks like a header, but has no "
                f"{ROLES[positions.index(None)]} column; name the head, relation and tail "
                "columns with --columns by name, or by number if this line is data"
            )
        # Only a title may stand above a header; anything wider is data.
        if row.problem or (filled >= min_cells and not named):
            _refuse_header_below(path, row, first)
            break
    if numbered:
        return Layout(numbered, None)
    if chosen:
        raise InputError(f"{path} has no header with the columns {', '.join(map(quoted, chosen))}")
    return Layout((0, 1, 2), 3)


def _refuse_header_below(path: Input, data: Row, first: list[Row]) -> None:
    for row in first[first.index(data) + 1 :]:
        if all(_matching(row, patterns[:1]) for patterns in _HEADER_PATTERNS):
            raise InputError(
                f"{path} line {row.line} is a header, but line {data.line} above it could be data; "
                "remove that line, or skip it by naming the columns with --columns"
            )


def _relation_recurs(row: Row, relation_at: int | None, first: list[Row]) -> bool:
    """Whether a loose word for the relation column, such as `type`, is also a relation below."""
    if relation_at is None or _matching(row, _HEADER_PATTERNS[1][:-1]):
        return False
    return any(
        other.cells != row.cells and other.cells[relation_at:][:1] == [row.cells[relation_at]]
        for other in first
    )


def _parse_choice(columns: str | None, min_cells: int) -> list[str]:
    if columns is None:
        return []
    chosen = [name.strip() for name in columns.split(",")]
    valid = all(name.strip("0") for name in chosen) and len(set(chosen)) == len(chosen)
    if not valid or not min_cells <= len(chosen) <= 3:
        raise InputError(
            f"--columns {quoted(columns)} must list the head, relation and tail columns, "
            "by name or by number from 1, such as --columns 2,3,4"
        )
    return chosen


def _matching(row: Row, patterns: Sequence[str]) -> list[int]:
    """The positions of the cells that match the earliest pattern that any cell matches."""
    cells = [plain_word(cell) for cell in row.cells]
    for pattern in patterns:
        if places := [at for at, cell in enumerate(cells) if re.fullmatch(pattern, cell)]:
            return places
    return []


def _refuse_rivals(path: Input, header: Row, matches: list[list[int]]) -> None:
    for role, places in zip(ROLES, matches, strict=False):
        if len(places) > 1:
            rivals = " or ".join(quoted(header.cells[at]) for at in places)
            raise InputError(
                f"{_place(path, header)}: the {role} could be {rivals}; list the head, "
                "relation and tail columns with --columns, by name or number"
            )


def _place(path: Input, header: Row) -> str:
    return f"{path} line {header.line}" if header.line else f"the column list of {path}"


def plain_word(word: str) -> str:
    return re.sub(r"[\s_#-]", "", word).casefold()


def _by_role(rows: Iterator[Row], layout: Layout) -> Iterator[Row]:
    positions = [*layout.positions, None][:3]
    for row in rows:
        line, cells, problem = row
        if layout.header and layout.header.line and cells == layout.header.cells:
            continue  # files joined end to end repeat their header
        if layout.width is not None and len(cells) > layout.width:
            problem = _too_wide(len(cells), layout)
        named = ["" if at is None or at >= len(cells) else cells[at] for at in positions]
        if NOT_A_NAME in named:
            role = ROLES[named.index(NOT_A_NAME)]
            named, problem = [""] * 3, f"has a {role} that is neither text nor an exact number"
        yield Row(line, named, problem)


def _too_wide(count: int, layout: Layout) -> str:
    if layout.header:
        return (
            f"has {count} columns, but the header has {layout.width}; "
            "in CSV, put quotes around a name that holds the separator"
        )
    return (
        f"has {count} columns; choose head, relation and tail by number, such as "
        "--columns 2,3,4, or name them in a header line"
    )
