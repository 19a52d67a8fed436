"""Finds the head, relation and tail among a table's columns."""

import re
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from linkwell_core.errors import InputError, quoted
from linkwell_core.graph.facts import WANTED, Fact
from linkwell_core.io.columns import advice, words
from linkwell_core.io.columns.content import WHOLE, Content
from linkwell_core.io.columns.header import below_header, plain_word
from linkwell_core.io.columns.truth import Truth, may_change_meaning, truth_columns
from linkwell_core.io.opening.rows import Row
from linkwell_core.io.opening.tables import Table
from linkwell_core.io.report import Report

_MAX_SPARE = 64  # columns, that are looked at and named


class End(NamedTuple):
    columns: tuple[int, ...]  # several for a composite id, and none if a query leaves it out
    prefix: str = ""  # of its id space
    type: int | None = None
    label: int | None = None


@dataclass(frozen=True)
class Layout:
    head: End
    relation: int | None  # None in an edge list
    tail: End
    width: int | None  # the most cells that a row may have
    style: str = "table"  # or "export", "apoc", "kgtk" or "openke"
    is_chosen: bool = False  # by the user, and so not to be doubted
    truths: list[Truth] = field(default_factory=list)
    unclear: list[int] = field(default_factory=list)  # true or false, but of what?

    @property
    def roles(self) -> dict[int, str]:
        roles: list[tuple[int | None, str]] = []
        for name, end in (("head", self.head), ("tail", self.tail)):
            roles += [(at, f"the {name}") for at in end.columns]
            roles += [(end.type, "its type"), (end.label, "its label")]
            roles += [(self.relation, "the relation")] * (name == "head")
        roles += [(truth.column, "whether a row is true") for truth in self.truths]
        return {at: role for at, role in roles if at is not None}


def chosen_columns(columns: str | None) -> list[str]:
    chosen = [name.strip() for name in columns.split(",")] if columns is not None else []
    is_valid = all(name.strip("0") for name in chosen) and len({*chosen}) == len(chosen)
    if chosen and not (is_valid and 2 <= len(chosen) <= 4):
        raise InputError(
            f"--columns {quoted(str(columns))} must list the head, relation and tail columns, "
            "by name or by number from 1, such as --columns 2,3,4"
        )
    return chosen


def with_fact_header(table: Table, chosen: list[str], is_partial: bool, report: Report) -> Table:
    return below_header(table, partial(_is_header, table, chosen, is_partial), report)


def find_layout(
    table: Table, chosen: list[str], is_partial: bool, has_relation: bool, report: Report
) -> tuple[Table, Layout]:
    """Of a table below its header. With `is_partial`, as for queries, one end may be absent.

    `has_relation` says that the user has named one for a table that has none.
    """
    exported = {} if chosen else words.exported_columns(table.titles)
    if chosen:
        layout = _as_chosen(table, chosen, is_partial)
    elif exported.get("head"):
        head, tail = (
            End((*own,), next(iter(own.values())))
            for own in map(exported.get, ("head", "tail"))
            if own
        )
        is_mixed = any(title.startswith("_labels") for title in table.titles)
        relation, style = next(iter(exported["relation"]), None), "apoc" if is_mixed else "export"
        layout = Layout(head, relation, tail, len(table.titles), style, is_chosen=True)
    elif table.header:
        layout = _by_header(table, is_partial, has_relation)
    else:
        table, layout = _by_position(table, is_partial)
    layout = _with_spare_columns(table, layout, report)
    reading = ", ".join(f"{table.title(at)} is {role}" for at, role in layout.roles.items())
    is_plain = [*layout.roles] == [0, 1, 2][: len(layout.roles)] and not table.header
    is_plain |= all(
        f"the {plain_word(table.title(at))[1:-1]}" == role for at, role in layout.roles.items()
    )
    report.readings[f"{table}: {reading}"] = is_plain or (
        layout.is_chosen and len(layout.roles) <= 3
    )
    return table, layout


def _is_header(
    table: Table, chosen: list[str], is_partial: bool, row: Row, above: list[Row], below: list[Row]
) -> bool:
    if chosen and not all(map(str.isdecimal, chosen)):
        return words.has_all(row.cells, chosen)
    roles = words.role_columns(row.cells)
    found, is_export = sum(map(bool, roles)), bool(words.exported_columns(row.cells))
    if (found < 2 and not is_export) or WANTED in row.cells[:3]:  # a query, whatever its names
        return False
    # Only a title may stand above a header; anything as wide is data.
    least = 2 if is_partial else min(3, len(row.cells))
    if data := [own for own in above if own.problem or sum(map(bool, own.cells)) >= least]:
        if all(words.is_plain(row.cells, own) for own in roles):
            raise InputError(
                f"{table} line {row.line} is a header, but line {data[0].line} above it could be "
                "data; remove that line, or skip it by naming the columns with --columns"
            )
        return False
    others = [own.cells for own in below if own.cells != row.cells]
    middle = next(iter(roles[1]), 1)
    recurs = not words.is_plain(row.cells, roles[1]) and any(
        own[middle : middle + 1] == row.cells[middle : middle + 1] for own in others
    )
    if recurs and not is_export and not chosen:
        raise InputError(
            f"{table} line {row.line} could be a header or data; list the head, relation and "
            "tail columns with --columns: by name if it is a header, by number if not"
        )
    is_whole = bool(roles[0] and roles[2]) or is_partial
    return is_export or not chosen or (is_whole and not recurs)


def _as_chosen(table: Table, chosen: list[str], is_partial: bool) -> Layout:
    if all(map(str.isdecimal, chosen)):
        places = [int(number) - 1 for number in chosen]
    else:
        found = [words.matching(table.titles, re.escape(plain_word(name))) for name in chosen]
        if not all(found):
            raise InputError(
                f"{table} has no header with the columns {', '.join(map(quoted, chosen))}"
            )
        roles = Fact._fields[:: 1 if len(chosen) > 2 or is_partial else 2]
        places = [
            _only(table, role, own) for role, own in zip((*roles, "verdict"), found, strict=False)
        ]
    width = len(table.titles) if table.header and table.header.line else None
    truths = [Truth(at) for at in places[3:]]
    if truths and words.matching(table.titles[places[3] :][:1], words.NEGATION):
        truths = [Truth(places[3], "negation")]
    if len(places) == 2 and not is_partial:
        return Layout(End((places[0],)), None, End((places[1],)), width, is_chosen=True)
    return Layout(
        End((places[0],)), places[1], End((*places[2:3],)), width, is_chosen=True, truths=truths
    )


def _by_header(table: Table, is_partial: bool, has_relation: bool) -> Layout:
    titles = table.titles
    heads, relations, tails = roles = words.role_columns(titles)
    if not ((heads and tails) or (is_partial and relations and (heads or tails))):
        if sum(map(bool, roles)) < 2:
            start = f"{table} has the columns {', '.join(map(quoted, titles[:20]))}"
        else:
            missing = Fact._fields[roles.index([])]
            start = f"{_place(table)} looks like a header, but has no {missing} column"
        raise InputError(f"{start}; {advice.for_columns(table)}")
    head, tail = (
        End((_only(table, role, own),) if own else ())
        for role, own in (("head", heads), ("tail", tails))
    )
    if not (words.is_plain(titles, relations) or is_partial):
        relations = _relations_by_content(
            table, [*head.columns, *tail.columns], relations, has_relation
        )
    if len(relations) > 1:
        options = (advice.option(table, [*head.columns, at, *tail.columns]) for at in relations[:3])
        rivals = " or ".join(map(table.title, relations))
        raise InputError(
            f"{_place(table)}: the relation could be {rivals}; give {' or '.join(options)}"
        )
    is_kgtk = {"node1", "label", "node2"} <= {*titles}
    return Layout(
        head, next(iter(relations), None), tail, len(titles), "kgtk" if is_kgtk else "table"
    )


def _relations_by_content(
    table: Table, ends: list[int], loose: list[int], has_relation: bool
) -> list[int]:
    """Those with a loose title whose content fits, or else the columns of a few words."""
    contents = {at: Content.of(table.first, at) for at in range(len(table.titles))[:_MAX_SPARE]}
    fitting = [
        at
        for at in loose
        if at in contents and contents[at].values
        if not (contents[at].is_measured or contents[at].is_unique)
        if not (contents[at].is_verdicts and words.matching([table.titles[at]], words.TRUTH))
    ]
    # Gephi's Type says only whether an edge is directed.
    fitting = [
        at for at in fitting if not contents[at].is_among(("directed", "undirected"))
    ] or fitting
    if fitting or has_relation:
        return fitting
    taken = {*ends, *(own for at in ends for own in words.beside(table.titles, at))}
    names = {name for at in ends for name in Content.of(table.first, at).values}
    return [
        at
        for at, content in contents.items()
        if at not in taken
        and content.is_few_words
        and 2 * len(content.distinct & names) <= len(content.distinct)
        if not words.matching([table.titles[at]], words.ABOUT_THE_ROW, words.QUALIFIER)
    ]


def _by_position(table: Table, is_partial: bool) -> tuple[Table, Layout]:
    first, rest = table.first.select(slice(1)), table.first.select(slice(1, None))
    counts = np.bincount(table.first.widths, minlength=4)
    counts[:2] = 0
    width = len(counts) - 1 - int(counts[::-1].argmax())
    # OpenKE's files begin with their number of facts, and have the relation last.
    has_count = len(rest) and first.widths[0] == 1 and Content.of(first, 0).is_like(WHOLE)
    is_openke = has_count or re.search(r"2id\.\w+$", str(table))
    if is_openke and width == 3 and all(Content.of(rest, at).is_like(WHOLE) for at in range(3)):
        table = replace(table, first=rest) if has_count else table
        return table, Layout(End((0,)), 2, End((1,)), 3, "openke", is_chosen=True)
    if width == 2 and not is_partial:
        return table, Layout(End((0,)), None, End((1,)), 2)
    has_verdicts = width == 4 and Content.of(table.first, 3).is_verdicts
    if width > 3 and not has_verdicts:
        line = table.first.lines[table.first.widths == width][0]
        raise InputError(f"{table} line {line} has {width} columns; {advice.for_columns(table)}")
    return table, Layout(End((0,)), 1, End((2,)), max(3, width))


def _with_spare_columns(table: Table, layout: Layout, report: Report) -> Layout:
    """Types, labels and verdicts are put to use, and the others are reported."""
    titles, is_export = table.titles, layout.style in ("export", "apoc")
    if titles and not is_export:
        head, tail = (
            End(
                end.columns,
                "",
                *(
                    at if at not in layout.roles else None
                    for at in words.beside(titles, end.columns[0])
                ),
            )
            if end.columns and end.columns[0] < len(titles)
            else end
            for end in (layout.head, layout.tail)
        )
        layout = replace(layout, head=head, tail=tail)
    # In APOC's one file, the columns before the edges' are the nodes'.
    start = layout.head.columns[0] if layout.style == "apoc" else 0
    places = range(start, len(titles) or table.first.widths.max(initial=0) * (layout.width != 3))
    spare = [at for at in places if at not in layout.roles and titles[at : at + 1] != ["~id"]]
    sure, unclear = truth_columns(table, spare[:_MAX_SPARE])
    is_asked = layout.is_chosen or bool(sure)
    layout = replace(layout, truths=layout.truths or sure, unclear=[] if is_asked else unclear)
    unused = [at for at in spare if at not in layout.roles and titles[at : at + 1] != [""]]
    if unused:
        listed = ", ".join(map(table.title, unused[:_MAX_SPARE])) + ", ..." * bool(
            unused[_MAX_SPARE:]
        )
        report.notes.append(f"{table}: columns not used: {listed}")
    for at in unused[:_MAX_SPARE]:
        if (is_asked and at in unclear) or may_change_meaning(table, at):
            examples = ", ".join(map(quoted, sorted(Content.of(table.first, at).distinct)[:3]))
            report.warnings.append(
                f"{table}: every row is read as a true fact, whatever {table.title(at)} says of it "
                f"({examples})"
            )
    return layout


def _only(table: Table, role: str, places: list[int]) -> int:
    if len(places) > 1:
        raise InputError(
            f"{_place(table)}: the {role} could be {' or '.join(map(table.title, places))}; list "
            "the head, relation and tail columns with --columns, by name or number"
        )
    return places[0]


def _place(table: Table) -> str:
    line = table.header.line if table.header else 0
    return f"{table} line {line}" if line else f"the column list of {table}"
