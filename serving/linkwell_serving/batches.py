"""The triples or queries that a Python caller gives: a list of them, or a data frame."""

from collections.abc import Callable, Iterable, Mapping, Set
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from typing import Any, TypeVar

from linkwell_core.errors import InputError
from linkwell_core.graph.facts import WANTED, Fact
from linkwell_core.io.opening.inputs import Frame, as_input
from linkwell_core.io.options import ReadOptions
from linkwell_core.io.report import Report
from linkwell_serving.types import Query

Named = TypeVar("Named")
Given = Any  # triples, a data frame of them, or None


def as_triples(triples: Any) -> list[Fact]:
    rows = _rows(triples, partial=False) if _is_frame(triples) else _listed(triples, "triples")
    return [_as_names(Fact, row, "triple") for row in rows]


def as_queries(queries: Any) -> Iterable[Query]:
    """Unchecked, since a bad query fails alone."""
    if _is_frame(queries):
        return map(query_of, _rows(queries, partial=True))
    return _listed(queries, "queries")


def as_query(names: Iterable[Any]) -> Query:
    return _as_names(Query, names, "query")


def query_of(cells: list[str]) -> Query:
    """From a table's row, in which the wanted name is empty or `?`."""
    head, relation, tail = cells
    # An empty cell is the wanted one before a `?` is, so that an entity may be called "?".
    if head and tail:
        head, tail = ("" if name == WANTED else name for name in (head, tail))
    return Query(head or None, relation, tail or None)


def _as_names(make: Callable[..., Named], names: Any, kind: str) -> Named:
    if not isinstance(names, str | bytes | Mapping | Set):  # which would unpack into nonsense
        with suppress(TypeError):
            return make(*names)
    raise InputError(f"a {kind} is (head, relation, tail), not {names!r:.120}")


def _is_frame(data: Any) -> bool:
    if isinstance(data, Mapping):
        return any(isinstance(key, str) for key in data)
    return hasattr(data, "columns")


def _listed(data: Any, kind: str) -> Iterable[Any]:
    if isinstance(data, str | bytes | PathLike) or not isinstance(data, Iterable):
        raise InputError(f"give the {kind} as a list or a data frame, not {data!r:.120}")
    return data


def _rows(data: Any, *, partial: bool) -> list[list[str]]:
    """One for each of the frame's, even an empty one, so that the answers line up with them."""
    from linkwell_core.io.listed import open_edges  # a server needs no Arrow

    frame, report = as_input(data), Report()
    assert isinstance(frame, Frame)
    edges = open_edges(frame, ReadOptions(), None, partial, report)
    if edges.layout.relation is None:
        raise InputError(f"{frame} has no relation column")
    replace(report, warnings=[]).log()
    cells = {}
    for row in edges.rows(is_partial=True):
        if row.problem:
            raise InputError(f"row {row.line} of {frame} {row.problem}")
        cells[row.line] = row.cells
    first = edges.table.header.line if edges.table.header else 0
    return [cells.get(at + 1, [""] * 3) for at in range(first, len(frame.table))]
