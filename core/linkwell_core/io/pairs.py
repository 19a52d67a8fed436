"""Reads pairs of entities, one from each of two graphs."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, dropwhile, islice

import numpy as np

from linkwell_core.arrays import Ids
from linkwell_core.errors import InputError, quoted
from linkwell_core.graph.facts import counted
from linkwell_core.graph.vocabulary import UNKNOWN, Names, fully_known
from linkwell_core.io.delimited import Row
from linkwell_core.io.headers import MAX_TITLE_ROWS
from linkwell_core.io.records import NOT_A_NAME, Input, read_records

_SIDES = ("left", "right")
_HEADERS = (_SIDES, ("source", "target"), ("entity1", "entity2"), ("from", "to"))


@dataclass(frozen=True)
class Pairs:
    ids: Ids  # [N, 2], distinct, with UNKNOWN for a name that its graph lacks
    notes: list[str]


def read_pairs(path: Input, left: Names, right: Names) -> Pairs:
    """Read a table of pairs, in which no entity has two partners."""
    notes: list[str] = []
    records = read_records(path, 2)
    rows = chain([Row(0, records.names)] if records.names else [], records.rows)
    partners: tuple[dict[str, str], dict[str, str]] = {}, {}
    count = 0
    for line, pair, _ in _named_pairs(path, rows, left, right, notes):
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


def _named_pairs(
    path: Input, rows: Iterator[Row], left: Names, right: Names, notes: list[str]
) -> Iterator[Row]:
    """The rows below any title and header, each as [left, right]."""

    def is_pair(row: Row) -> bool:
        return len(row.cells) > 1 and row.cells[0] in left.ids and row.cells[1] in right.ids

    def is_title(row: Row) -> bool:
        return len(row.cells) == 1 and row.cells[0] not in left.ids

    top = [*islice(rows, MAX_TITLE_ROWS + 1)]
    first = next(dropwhile(is_title, top), None)
    header, positions = None, [0, 1]
    if first and not is_pair(first):
        words = [cell.casefold().replace("_", "").replace(" ", "") for cell in first.cells]
        if found := next((h for h in _HEADERS if set(h) <= set(words)), None):
            header, positions = first, [words.index(word) for word in found]
        elif len(words) == 2 and not any(c in n.ids for c in first.cells for n in (left, right)):
            header = first
            notes.append(f"{path}: line {first.line} names no entity, and is taken as a header")
    width = len(header.cells) if header else 2
    for line, cells, problem in chain(top[top.index(header) + 1 :] if header else top, rows):
        if header and cells == header.cells:
            continue
        pair = [cells[at] if at < len(cells) else "" for at in positions]
        if not problem and len(cells) > width:
            problem = f"has {len(cells)} columns; name two of them left and right in a header"
        if not problem and NOT_A_NAME in pair:
            problem = "has an entity that is neither text nor a number"
        if not problem and not all(pair):
            problem = (
                f"has no {_SIDES[pair.index('')]} entity; separate the two with a tab or comma"
            )
        if problem:
            raise InputError(f"{path} line {line} {problem}")
        yield Row(line, pair)


def _encode(pairs: list[tuple[str, str]], first: Names, second: Names) -> Ids:
    return np.array([(first.ids.get(a, UNKNOWN), second.ids.get(b, UNKNOWN)) for a, b in pairs])
