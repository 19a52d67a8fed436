"""Reads a table that describes entities: their labels, their types, and other attributes."""

import re
from collections.abc import Container
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linkwell_core.errors import InputError
from linkwell_core.graph.attributes import of_column
from linkwell_core.graph.facts import Descriptions
from linkwell_core.io.columns import words
from linkwell_core.io.columns.content import DATE, NUMBER, Content
from linkwell_core.io.columns.header import below_header
from linkwell_core.io.columns.layout import End
from linkwell_core.io.edges import names_at
from linkwell_core.io.names import name_for, types_in
from linkwell_core.io.opening.rows import ITEM, Row, Rows, mask
from linkwell_core.io.opening.tables import Table
from linkwell_core.io.report import Report

# In order of preference: beside `id`, the column `name` is the label.
_NAMES = (
    "id",
    "entity",
    "(entity|node|relation)id",
    "node|relation",
    "uri|iri",
    "code",
    "(node|entity)?(index|idx)",
    "name",
)
_LABELS = (
    "name",
    "labels?",
    "(entity|node|relation)(name|label)",
    "title",
    "text",
    "description",
    "desc",
)
_EXPORTED_LABELS = ("name", "title", "label", "desc", "description")  # the first that a node has
_TYPES = ("types?", "(entity|node)types?", "class", "category|categories", "kind")
_ALIASES = "synonyms?|alias|aliases"
_DECLARED = {
    "number": "byte|short|int|long|float|double",
    "date": "date|datetime|localdatetime",
    "boolean": "bool|boolean",
    "coordinates": "point",
    "text": "string|char",
}
_MAX_COLUMNS = 256


@dataclass
class NodeLayout:
    name: End
    labels: list[int] = field(default_factory=list)
    aliases: list[int] = field(default_factory=list)  # which find an entity, and are not shown
    types: list[int] = field(default_factory=list)
    attributes: dict[int, str] = field(default_factory=dict)  # each column's type
    edges_from: int | None = None  # in APOC's one file, the first column of the edges
    is_export: bool = False


def describes_nodes(titles: list[str], is_alone: bool) -> bool:
    """Whether a row that names no two ends is the header of a node file.

    A table that `is_alone` is more likely facts under other words.
    """
    is_described = words.matching(titles, *_NAMES[:-1]) and words.matching(
        titles, *_LABELS, *_TYPES
    )
    return bool(words.exported_columns(titles).get("node") or (is_described and not is_alone))


def with_node_header(table: Table, known: Container[str], report: Report) -> Table:
    def is_header(row: Row, above: list[Row], _: list[Row]) -> bool:
        is_titles = all(len(own.cells) == 1 and own.cells[0] not in known for own in above)
        if not is_titles or len(row.cells) < 2 or row.cells[0] in known:
            return bool(is_titles and words.exported_columns(row.cells))
        return bool(words.exported_columns(row.cells)) or (
            _is_header(row.cells) and row.cells[1] not in known
        )

    return below_header(table, is_header, report)


def read_nodes(
    table: Table, known: Container[str], into: Descriptions, report: Report
) -> list[tuple[str, list[str]]]:
    """Types and attributes go `into` the descriptions. Gives each row's name with its labels."""
    layout, found = _find_layout(table, known), dict[tuple[str, tuple[str, ...]], None]()
    roles = dict.fromkeys(layout.types, "a type") | dict.fromkeys(layout.aliases, "an alias")
    roles |= dict.fromkeys(layout.labels, "the label") | dict.fromkeys(
        layout.name.columns, "the name"
    )
    reading = ", ".join(f"{table.title(at)} is {role}" for at, role in sorted(roles.items())[:8])
    if others := [table.title(at) for at in layout.attributes if at not in roles]:
        reading += f"; attributes: {', '.join(others[:20])}{', ...' * bool(others[20:])}"
    report.readings[f"{table}: {reading}"] = not table.header and [*roles] == [1, 0]
    for rows in table:
        if layout.edges_from is not None:
            rows = rows.select(rows.has(layout.edges_from, [""]))
        if not table.header:  # such as the count that OpenKE's lists begin with
            rows = rows.select((rows.widths != 1) | (rows.lines > 1))
        names = _names(table, layout, rows, known)
        cells = partial(_cells, rows)
        for name, labels, aliases, types in zip(
            names, cells(layout.labels), cells(layout.aliases), cells(layout.types), strict=True
        ):
            shown = [*filter(None, labels)][:1]
            texts = [
                *(text.split(ITEM) for text in shown),
                *map(types_in if table.header else str.splitlines, aliases),
            ]
            found[name, tuple(text for own in texts for text in own)] = None
            into.add(
                name, [], [kind for cell in types for kind in _split_types(table, layout, cell)]
            )
        for at, kind in layout.attributes.items():
            into.attributes.append(_attributes(table, rows, at, kind, pa.array(names, pa.string())))
    return [(name, [*labels]) for name, labels in found]


def _is_header(titles: list[str]) -> bool:
    return bool(words.matching(titles, *_NAMES) or words.matching(titles[1:], *_LABELS, *_TYPES))


def _find_layout(table: Table, known: Container[str]) -> NodeLayout:
    titles, exported = table.titles, words.exported_columns(table.titles)
    if not titles:
        return _by_position(table, known)
    if exported.get("node"):
        end = next(iter(exported["head"]), None)
        plain = [
            title.partition(":")[0] if at not in exported["types"] else ""
            for at, title in enumerate(titles[:end])
        ]
        labels = [at for word in _EXPORTED_LABELS for at in words.matching(plain, word)[:1]]
        name = End((*exported["node"],), next(iter(exported["node"].values())))
        aliases = words.matching(plain, "code") + words.matching(plain, _ALIASES)
        layout = NodeLayout(
            name, labels, aliases, [*exported["types"]], edges_from=end, is_export=True
        )
    else:
        types = words.matching(titles, *_TYPES)[:1]
        named = [at for word in _NAMES for at in words.matching(titles, word)]
        name = _fitting(table, [*named, *range(len(titles))][:_MAX_COLUMNS], types, known)
        others = ["" if at in name.columns else title for at, title in enumerate(titles)]
        layout = NodeLayout(
            name, words.matching(others, *_LABELS)[:1], words.matching(others, _ALIASES), types
        )
    taken = {*layout.name.columns, *layout.types}
    layout.attributes = {
        at: _type_of(table, at)
        for at, title in enumerate(titles[: layout.edges_from][:_MAX_COLUMNS])
        if at not in taken and title.partition(":")[0] and not title.upper().endswith(":IGNORE")
    }
    return layout


def _by_position(table: Table, known: Container[str]) -> NodeLayout:
    """A name and its label, either way round. Only tabs make it safe to take more for aliases."""
    name = _fitting(table, [0, 1], [], known)
    width = int(table.first.widths.max(initial=0)) if table.delimiter == "\t" else 0
    return NodeLayout(name, [1 - name.columns[0]], [*range(2, width)])


def _fitting(table: Table, choices: list[int], types: list[int], known: Container[str]) -> End:
    """The column that names the most entities of the graph, and of those the first."""
    kinds = table.first.texts(types[0]).to_pylist() if types else [""] * len(table.first)

    def fit(at: int) -> int:
        pairs = zip(kinds, table.first.texts(at).to_pylist(), strict=True)
        return sum(name in known for name in {name_for(kind, name, known) for kind, name in pairs})

    places = [at for at in dict.fromkeys(choices) if at not in types] or [0]
    return End((max(places, key=fit),), type=next(iter(types), None))


def _names(table: Table, layout: NodeLayout, rows: Rows, known: Container[str]) -> list[str]:
    names: list[str] = names_at(rows, layout.name).to_pylist()
    width = len(table.titles) or (2 if table.delimiter != "\t" else np.inf)
    problems = {
        line: "has no name, or one that is not text"
        for line, name in zip(rows.lines.tolist(), names, strict=True)
        if not name or ITEM in name
    }
    remedy = (
        f", but the header has {width}"
        if table.header
        else "; name them id, label and type in a header"
    )
    is_wide = rows.widths > width
    problems |= {
        line: f"has {count} columns{remedy}"
        for line, count in zip(rows.lines[is_wide].tolist(), rows.widths[is_wide], strict=True)
    }
    for line, problem in sorted((problems | rows.problems).items())[:1]:
        raise InputError(f"{table} line {line} {problem}")
    if not table.header and table.delimiter == "\t":  # a later row may have more than the first did
        layout.aliases = [*range(2, rows.widths.max(initial=0))]
    if len(layout.name.columns) > 1:  # Neo4j's edges may give a composite id run together
        joined = names_at(rows, layout.name, "").to_pylist()
        return [
            other if name not in known and other in known else name
            for name, other in zip(names, joined, strict=True)
        ]
    if layout.name.type is not None:
        kinds = rows.texts(layout.name.type).to_pylist()
        return [name_for(kind, name, known) for kind, name in zip(kinds, names, strict=True)]
    return names


def _cells(rows: Rows, columns: list[int]) -> list[tuple[str, ...]]:
    return [*zip(*(rows.texts(at).to_pylist() for at in columns), strict=True)] or [()] * len(rows)


def _split_types(table: Table, layout: NodeLayout, cell: str) -> list[str]:
    if not layout.is_export:
        return types_in(cell)
    return cell.split(":" if table.titles[layout.types[0]].startswith("_labels") else ";")


def _type_of(table: Table, at: int) -> str:
    declared = re.sub(r"\W.*", "", table.titles[at].partition(":")[2]).lower()
    kinds = (kind for kind, pattern in _DECLARED.items() if re.fullmatch(pattern, declared))
    content = Content.of(table.first, at)
    if content.is_among(("true", "false")):
        return next(kinds, "boolean")
    return next(
        kinds, "number" if content.is_like(NUMBER) else "date" if content.is_like(DATE) else "text"
    )


def _attributes(table: Table, rows: Rows, at: int, kind: str, names: Any) -> Any:
    """A list gives a value for each of its items."""
    title = table.titles[at]
    items = pc.split_pattern(rows.texts(at), ";" if title.endswith("[]") else ITEM)
    values, owners = items.flatten(), names.take(pc.list_parent_indices(items))
    is_filled = mask(pc.not_equal(values, ""))
    name = title.partition(":")[0] if words.exported_columns(table.titles) else title
    return of_column(owners.filter(is_filled), name, kind, values.filter(is_filled))
