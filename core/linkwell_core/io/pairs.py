"""Reads pairs of entities, one from each of two graphs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from linkwell_core.arrays import Ids
from linkwell_core.errors import InputError, quoted
from linkwell_core.graph.facts import counted
from linkwell_core.graph.vocabulary import UNKNOWN, Names, fully_known
from linkwell_core.io.columns.header import below_header, plain_word
from linkwell_core.io.opening.folders import parts_of
from linkwell_core.io.opening.inputs import Input
from linkwell_core.io.opening.rows import ITEM, Row
from linkwell_core.io.opening.tables import Table, open_table
from linkwell_core.io.report import Report

_SIDES = ("left", "right")
_HEADERS = (_SIDES, ("source", "target"), ("entity1", "entity2"), ("from", "to"))


@dataclass(frozen=True)
class Pairs:
    ids: Ids  # [N, 2], distinct, with UNKNOWN for a name that its graph lacks
    notes: list[str]


def read_pairs(path: Input, left: Names, right: Names, encoding: str | None = None) -> Pairs:
    """Read a table of pairs, in which no entity has two partners."""
    notes = (report := Report()).notes
    tables = (open_table(part, 2) for part in parts_of(path, encoding))
    partners: tuple[dict[str, str], dict[str, str]] = {}, {}
    count = 0
    for line, pair, _ in (row for table in tables for row in _pairs(table, left, right, report)):
        count += 1
        for side, known, name, partner in zip(_SIDES, partners, pair, pair[::-1], strict=True):
            if known.setdefault(name, partner) != partner:
                raise InputError(
                    f"{path} line {line} gives the {side} entity {quoted(name)} a second partner, "
                    f"{quoted(partner)} after {quoted(known[name])}; keep one"
                )
    if not count:
        raise InputError(f"{path} holds no pairs")
    distinct = sorted(partners[0].items())
    if len(distinct) < count:
        notes.append(f"{path}: dropped {counted(count - len(distinct), 'duplicate pair')}")

    ids = _encode(distinct, left, right)
    usable, swapped = len(fully_known(ids)), len(fully_known(_encode(distinct, right, left)))
    if swapped > usable and 2 * usable < len(ids):
        raise InputError(
            f"the first column of {path} names entities of the right graph, and the second of "
            "the left; swap the two graphs, or put the header right, left above the columns"
        )
    if usable < len(ids):
        row, side = np.argwhere(ids == UNKNOWN)[0]
        example = f"{quoted(distinct[row][side])} is not in the {_SIDES[side]} graph"
        if not usable:
            raise InputError(f"no pair in {path} names an entity of each graph: {example}")
        notes.append(
            f"{path}: {counted(len(ids) - usable, 'pair')} with an unknown name; {example}"
        )
    return Pairs(ids, notes)


def _pairs(table: Table, left: Names, right: Names, report: Report) -> Iterator[Row]:
    """The rows below any title and header, each as [left, right]."""

    def named_columns(cells: list[str]) -> list[int] | None:
        words = [*map(plain_word, cells)]
        return next(([*map(words.index, own)] for own in _HEADERS if {*own} <= {*words}), None)

    def is_header(row: Row, above: list[Row], _: list[Row]) -> bool:
        cells = row.cells
        is_pair = len(cells) > 1 and cells[0] in left.ids and cells[1] in right.ids
        if is_pair or any(len(own.cells) != 1 or own.cells[0] in left.ids for own in above):
            return False
        is_strange = len(cells) == 2 and not any(c in n.ids for c in cells for n in (left, right))
        if is_strange and not named_columns(cells):
            report.notes.append(
                f"{table}: line {row.line} names no entity, and is taken as a header"
            )
        return is_strange or bool(named_columns(cells))

    table = below_header(table, is_header, report)
    positions = named_columns(table.titles)
    positions, width = positions or [0, 1], len(table.titles) if positions else 2
    for line, cells, problem in (row for rows in table for row in rows):
        pair = [cells[at] if at < len(cells) else "" for at in positions]
        if not problem and len(cells) > width:
            problem = f"has {len(cells)} columns; name two of them left and right in a header"
        if not problem and ITEM in "".join(pair):
            problem = "has an entity that is neither text nor a number"
        if not problem and not all(pair):
            problem = (
                f"has no {_SIDES[pair.index('')]} entity; separate the two with a tab or comma"
            )
        if problem:
            raise InputError(f"{table} line {line} {problem}")
        yield Row(line, pair)


def _encode(pairs: list[tuple[str, str]], first: Names, second: Names) -> Ids:
    return np.array([(first.ids.get(a, UNKNOWN), second.ids.get(b, UNKNOWN)) for a, b in pairs])
