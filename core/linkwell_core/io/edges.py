"""Reads a table of facts by its layout: as columns for a graph, or as rows for queries."""

import re
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linkwell_core.arrays import Mask
from linkwell_core.errors import InputError, quoted
from linkwell_core.graph.facts import Descriptions, Fact, counted
from linkwell_core.io import kgtk
from linkwell_core.io.columns import advice
from linkwell_core.io.columns.content import FALSE
from linkwell_core.io.columns.layout import End, Layout
from linkwell_core.io.names import name_for, with_type_and_label
from linkwell_core.io.opening.files import File
from linkwell_core.io.opening.rows import ITEM, Row, Rows, mask
from linkwell_core.io.opening.tables import Table, open_table
from linkwell_core.io.report import Report

COMPOSITE = "|"  # between the parts of an id that has several columns

Columns = list[Any]  # Arrow's heads, relations and tails


@dataclass
class EdgeTable:
    table: Table
    layout: Layout
    relation: str  # of an edge list
    aside: Counter[str] = field(default_factory=Counter)  # the rows that gave no fact, by cause
    marked: list[int] = field(default_factory=list)  # the lines of facts that begin with #

    def facts(self, descriptions: Descriptions) -> Iterator[Columns]:
        """Of the rows that are true. A bad one is an error."""
        table, layout = self.table, self.layout
        descriptions.id_spaces.update(
            end.prefix[:-1] for end in (layout.head, layout.tail) if end.prefix
        )
        numbered = _openke_names(table) if layout.style == "openke" else None
        for rows in map(self._without_comments, table):
            if layout.style == "apoc":
                start, end = (rows.has(own.columns[0], [""]) for own in (layout.head, layout.tail))
                rows = rows.select(~(start & end) | (rows.widths == 0))  # the others are nodes
            columns = self._columns(rows)
            for line, problem in sorted(self._problems(rows, columns, is_partial=False).items())[
                :1
            ]:
                raise InputError(f"{table} line {line} {problem}")
            is_kept = self._are_true(rows)
            if layout.style == "kgtk":
                is_literal = is_kept & kgtk.take_literals(columns, is_kept, descriptions)
                self.aside["with a literal, which is kept as an attribute"] += int(is_literal.sum())
                is_kept &= ~is_literal
            if numbered:
                columns = [_looked_up(own, *numbered[at == 1]) for at, own in enumerate(columns)]
            columns[::2] = (
                self._described(rows, *own)
                for own in zip((layout.head, layout.tail), columns[::2], strict=True)
            )
            yield columns if is_kept.all() else [column.filter(is_kept) for column in columns]

    def rows(self, is_partial: bool, known: Container[str] = ()) -> Iterator[Row]:
        """Each as [head, relation, tail], with "" for an empty cell. A bad one has its problem."""
        ends = self.layout.head, self.layout.tail
        for rows in map(self._without_comments, self.table):
            columns = self._columns(rows)
            problems = self._problems(rows, columns, is_partial)
            cells = [column.to_pylist() for column in columns]
            for at, end in zip((0, 2), ends, strict=True):
                if end.type is not None:
                    typed = zip(rows.texts(end.type).to_pylist(), cells[at], strict=True)
                    cells[at] = [name_for(kind, name, known) for kind, name in typed]
            for line, *names in zip(rows.lines.tolist(), *cells, strict=True):
                problem = problems.get(line)
                yield Row(
                    line,
                    [name if ITEM not in name else "" for name in names] if problem else names,
                    problem,
                )

    def report_on(self, report: Report) -> None:
        for cause, count in (+self.aside).items():
            report.notes.append(f"{self.table}: set aside {counted(count, 'row')} {cause}")
        if self.marked:
            report.warnings.append(
                f"{self.table}: line {self.marked[0]} begins with #, and is read as a fact, since "
                "a name may; if it is a comment, remove it"
                + f" ({len(self.marked):,} such lines)"
                * (len(self.marked) > 1)
            )

    def _columns(self, rows: Rows) -> Columns:
        layout = self.layout
        relations = (
            pa.repeat(self.relation, len(rows))
            if layout.relation is None
            else rows.texts(layout.relation)
        )
        return [names_at(rows, layout.head), relations, names_at(rows, layout.tail)]

    def _described(self, rows: Rows, end: End, names: Any) -> Any:
        if end.type is None and end.label is None:
            return names
        return with_type_and_label(names, *("" if at is None else rows.texts(at) for at in end[2:]))

    def _without_comments(self, rows: Rows) -> Rows:
        """A row that begins with # is a comment only if it could not be a fact."""
        if (
            not self.table.delimiter
            or not (is_marked := mask(pc.starts_with(rows.texts(0), "#"))).any()
        ):
            return rows
        needed = (
            2 if self.layout.relation is None else min(3, self.table.first.widths.max(initial=0))
        )
        is_comment = is_marked & (
            (rows.widths < needed) | (rows.widths > (self.layout.width or np.inf))
        )
        self.aside["of comment"] += int(is_comment.sum())
        self.marked += rows.lines[is_marked & ~is_comment].tolist()
        return rows.select(~is_comment)

    def _problems(self, rows: Rows, columns: Columns, is_partial: bool) -> dict[int, str]:
        table, width, problems = self.table, self.layout.width, dict[int, str]()
        for role, column in reversed([*zip(Fact._fields, columns, strict=True)]):
            if not is_partial:
                lines = rows.lines[pc.binary_length(column).to_numpy() == 0]
                problems |= dict.fromkeys(lines.tolist(), f"has no {role}")
            if not table.delimiter:
                lines = rows.lines[mask(pc.match_substring(column, ITEM))]
                problems |= dict.fromkeys(
                    lines.tolist(), f"has a {role} that is neither text nor an exact number"
                )
        if table.delimiter and not is_partial:
            problem = "has only one column; remove it if it is a title, or separate its names "
            problem += "with tabs or commas"
            problems |= dict.fromkeys(rows.lines[rows.widths == 1].tolist(), problem)
        if width:
            is_wide, usual = rows.widths > width, "the header has" if table.header else "most have"
            for line, count in zip(rows.lines[is_wide].tolist(), rows.widths[is_wide], strict=True):
                problems[line] = (
                    f"has {count} columns, but {usual} {width}; in CSV, put quotes around a name "
                    "that holds the separator"
                )
        return problems | rows.problems

    def _are_true(self, rows: Rows) -> Mask:
        table, layout = self.table, self.layout
        for at in layout.unclear:
            if rows.has(
                at, [form for word in FALSE for form in (word, word.title(), word.upper())]
            ).any():
                places = [own for own, role in layout.roles.items() if role.startswith("the")]
                use = (
                    f"if it says whether a row is true, give {advice.option(table, [*places, at])}"
                )
                raise InputError(
                    f"{table}: {table.title(at)} holds only true and false, and its meaning is "
                    "unclear; "
                    + (
                        use
                        if len(places) == 3
                        else "if it says whether a row is true, call it 'true'"
                    )
                    + f"; to read every row as a fact, give {advice.option(table, places)}"
                )
        is_true = np.ones(len(rows), np.bool_)
        for truth in layout.truths:
            yes, no = truth.of(rows, table)
            self.aside[f"that {table.title(truth.column)} marks as false"] += int(no.sum())
            self.aside[f"with nothing in {table.title(truth.column)}"] += int((~yes & ~no).sum())
            is_true &= yes
        return is_true


def names_at(rows: Rows, end: End, joiner: str = COMPOSITE) -> Any:
    if len(end.columns) == 1 and not end.prefix:
        return rows.texts(end.columns[0])
    if not end.columns:
        return pa.repeat("", len(rows))
    parts = [rows.texts(at) for at in end.columns]
    names = pc.binary_join_element_wise(end.prefix, pc.binary_join_element_wise(*parts, joiner), "")
    return pc.if_else(pc.equal(parts[0], ""), "", names)


def _openke_names(table: Table) -> list[tuple[File, Any, Any]] | None:
    """The ids and names of the entities and of the relations, if their files lie beside it."""
    if not isinstance(table.source, File):
        return None
    found = []
    for file in map(table.source.beside, ("entity2id.txt", "relation2id.txt")):
        if not file.path.is_file():
            return None
        pairs: dict[str, str] = {}
        for rows in open_table(file, 2):
            for line, cells, problem in rows:
                if problem or (
                    len(cells) != 2 and not (line == 1 and re.fullmatch(r"\d+", cells[0]))
                ):
                    raise InputError(f"{file} line {line} {problem or 'is not a name and an id'}")
                if len(cells) == 2:
                    pairs[cells[1]] = cells[0]
        found.append(
            (file, pa.array([*pairs], pa.string()), pa.array([*pairs.values()], pa.string()))
        )
    return found


def _looked_up(column: Any, file: File, ids: Any, names: Any) -> Any:
    places = pc.index_in(column, ids)
    if places.null_count:
        raise InputError(
            f"{file} lacks the id {quoted(column.filter(places.is_null())[0].as_py())}"
        )
    return names.take(places)
