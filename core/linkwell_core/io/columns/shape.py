"""Checks that what was read looks like a graph: a relation column has few values, and they are not
also entities or measurements.
"""

from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from linkwell_core.arrays import Ids
from linkwell_core.errors import InputError, quoted
from linkwell_core.io.columns import advice
from linkwell_core.io.columns.content import DATE, MEASUREMENT, NUMBER, WHOLE, share_like
from linkwell_core.io.columns.layout import Layout
from linkwell_core.io.opening.tables import Table

_MIN_FACTS = 20  # fewer have no shape
_MIN_ROWS_TO_SUSPECT = 5
_SAMPLED = 1000
_NEARLY_ALL = 0.9


class _Column:
    def __init__(self, codes: Ids, names: Any) -> None:
        self.uses = np.bincount(codes, minlength=len(names))
        self.count = int(np.count_nonzero(self.uses))
        self.sample = names.take(codes[:: 1 + len(codes) // _SAMPLED])
        self.is_number = share_like(self.sample, NUMBER, MEASUREMENT, DATE) >= _NEARLY_ALL
        self.is_measured = self.is_number and share_like(self.sample, WHOLE) < _NEARLY_ALL

    def share_in(self, other: "_Column") -> float:
        """Of its values, the share that `other` has too."""
        return float(np.count_nonzero(other.uses[self.uses > 0]) / self.count)


def check_shape(table: Table, layout: Layout, facts: Ids, names: Any) -> None:
    """Of a whole graph, or a whole file of one. `facts` [N, 3] are places among Arrow's `names`."""
    if not table.header and table.delimiter and _starts_with_stranger(layout, facts, names):
        titles = next(iter(table.first.select(slice(1)))).cells
        places = advice.likely_columns(table) if layout.width and not layout.is_chosen else None
        option = advice.option(table, places or [*layout.roles][:3], titles)
        raise InputError(
            f"{table} may begin with a header: {', '.join(map(quoted, titles))} occur nowhere "
            f"else; if so, name the columns, as in {option}, and if that line is a fact, put a "
            "header (head, relation, tail) above it"
        )
    if layout.is_chosen or len(facts) < _MIN_FACTS:
        return
    head, relation, tail = (_Column(column, names) for column in facts.T)
    if layout.relation is None:
        ends = _places(layout)[::2]
        for at, end, other in zip(ends, (head, tail), (tail, head), strict=True):
            if end.is_measured and not other.is_measured:
                raise InputError(
                    f"{table}: {table.title(at)} holds amounts or dates, so the file may lack one "
                    f"end of its links; {advice.option(table, ends)} reads it as an edge list"
                )
        return
    at_head, at_relation, at_tail = places = _places(layout)
    if relation.is_measured:
        _refuse(table, places, "holds amounts or dates", {"an edge list": [at_head, at_tail]})
    for end, at, other, order in (
        (tail, at_tail, head, [at_head, at_tail, at_relation]),
        (head, at_head, tail, [at_relation, at_head, at_tail]),
    ):
        are_entities = max(relation.share_in(other), other.share_in(relation))
        is_apart = max(end.share_in(other), end.share_in(relation)) < 0.1
        is_far_fewer = 3 * end.count <= min(relation.count, other.count) and relation.count >= 10
        if relation.is_number and other.is_number:  # ids of different things overlap by chance
            is_misread = is_far_fewer or (is_apart and 3 * relation.count >= other.count >= 10)
        elif end.is_number:
            is_many = relation.count >= max(10, other.count / 3, len(facts) ** 0.5)
            is_misread = is_far_fewer or (is_apart and (are_entities >= 0.5 or is_many))
        else:
            is_fewer = 2 * end.count <= relation.count and are_entities >= 0.2
            is_misread = is_far_fewer or (
                is_apart and (is_fewer or relation.share_in(other) >= 0.8)
            )
        if is_misread:
            readings = (
                {}
                if end.is_measured or 3 * end.count > len(facts)
                else {f"{table.title(at)} the relation": order}
            )
            readings |= {"an edge list": order[::2]} if end.is_number or not readings else {}
            _refuse(
                table, places, f"has {relation.count:,} values that look like entities", readings
            )


def check_relations(
    table: Table, layout: Layout, facts: Ids, names: Any, known: Container[str]
) -> None:
    """Of some more facts, for a graph whose relations are `known`."""
    if layout.is_chosen or layout.relation is None or not len(facts):
        return
    samples = (names.take(column[:_SAMPLED]).to_pylist() for column in facts.T)
    head, relation, tail = (np.mean([name in known for name in sample]) for sample in samples)
    places = _places(layout)
    for share, order in ((tail, [0, 2, 1]), (head, [1, 0, 2])):
        if share >= _NEARLY_ALL and relation < 0.5:
            readings = {
                f"{table.title(places[order[1]])} the relation": [places[at] for at in order]
            }
            _refuse(table, places, "has few of the graph's relations", readings)


def _places(layout: Layout) -> list[int]:
    return [layout.head.columns[0], layout.relation or 0, layout.tail.columns[0]]


def _refuse(table: Table, places: Sequence[int], what: str, readings: dict[str, list[int]]) -> None:
    options = "; ".join(
        f"{advice.option(table, own)} makes {reading}" for reading, own in readings.items()
    )
    raise InputError(
        f"{table}: {table.title(places[1])} would be the relation, but {what}. {options}; "
        f"{advice.option(table, places)} reads it as it is"
    )


def _starts_with_stranger(layout: Layout, facts: Ids, names: Any) -> bool:
    """Whether the first row shares no name with the rest, in a graph where that is rare."""
    own = facts[:, ::2] if layout.relation is None else facts
    if len(own) <= _MIN_ROWS_TO_SUSPECT or layout.style != "table":
        return False
    uses = np.bincount(own.ravel())
    if (uses[own[0]] > 1).any() or share_like(names.take(own[0]), NUMBER) == 1:
        return False
    return bool((uses[own[1:]] == 1).all(axis=1).sum() < (len(own) - 1) / 20)
