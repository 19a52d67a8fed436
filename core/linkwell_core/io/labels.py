"""Reads a file that gives labels and types to a graph's names."""

from collections.abc import Container
from itertools import chain, islice
from pathlib import Path

from linkwell_core.errors import InputError, quoted
from linkwell_core.graph.facts import Descriptions, counted
from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_core.io.delimited import Row, plain_suffix
from linkwell_core.io.graph_databases import ExportHeader, read_export
from linkwell_core.io.headers import MAX_TITLE_ROWS, plain_word
from linkwell_core.io.rdf import RDF_SUFFIXES, read_rdf
from linkwell_core.io.records import NOT_A_NAME, Input, read_records

# In order of preference: beside `id`, the column `name` is the label.
_HEADER_WORDS = {
    "name": ("id", "entity", "entityid", "node", "nodeid", "uri", "iri", "code", "name"),
    "label": (
        "name",
        "label",
        "labels",
        "entityname",
        "entitylabel",
        "title",
        "text",
        "description",
        "desc",
    ),
    "type": ("type", "types", "entitytype", "nodetype", "class", "category", "kind"),
}


def with_labels(vocabulary: Vocabulary, source: Input, notes: list[str]) -> Vocabulary:
    """`vocabulary` with the labels and types of a table, a node file or an RDF file."""
    known = vocabulary.entities.ids.keys() | vocabulary.relations.ids.keys()
    descriptions = _read(source, known, notes)
    described = descriptions.labels.keys() | descriptions.types.keys()
    if not described:
        raise InputError(f"{source} holds no labels")
    if strangers := sorted(described - known):
        example = f"{quoted(strangers[0])} is not in the graph"
        if len(strangers) == len(described):
            raise InputError(
                f"{source} describes none of the graph's names: {example}; put the name in the "
                "first column and its label in the second, or add the header id, label"
            )
        notes.append(f"{source}: passed over {counted(len(strangers), 'name')}; {example}")
    return vocabulary.described(descriptions)


def _read(source: Input, known: Container[str], notes: list[str]) -> Descriptions:
    descriptions = Descriptions()
    if isinstance(source, Path) and plain_suffix(source) in RDF_SUFFIXES:
        read_rdf(source, descriptions, [])
        return descriptions
    records = read_records(source, 2)
    first = [Row(0, records.names)] if records.names else []
    first += islice(records.rows, MAX_TITLE_ROWS + 1)
    rows = chain(first, records.rows)
    if export := ExportHeader.among(first):
        read_export(source, export, rows, descriptions, notes)
        return descriptions

    top = next((r for r in first if len(r.cells) != 1 or r.cells[0] in known), Row(0, []))
    named = _named_columns(top.cells) if top.cells and top.cells[0] not in known else {}
    if named:
        used = ", ".join(f"{quoted(top.cells[at])} is the {role}" for role, at in named.items())
        unused = [quoted(c) for at, c in enumerate(top.cells) if c and at not in named.values()]
        notes.append(f"{source}: {used}" + f"; not used: {', '.join(unused)}" * bool(unused))
    elif records.names:
        raise InputError(f"{source} must have a column id, and a column label or type")
    columns, width = (named, len(top.cells)) if named else ({"name": 0, "label": 1}, 2)
    for line, cells, problem in rows:
        if named and (line <= top.line or cells == top.cells):
            continue
        values = {role: cells[at] if at < len(cells) else "" for role, at in columns.items()}
        if len(cells) > width:
            problem = f"has {len(cells)} columns; name them id, label and type in a header"
        elif not problem and (not values["name"] or NOT_A_NAME in values.values()):
            problem = "has no name, or a value that is not text"
        if problem:
            raise InputError(f"{source} line {line} {problem}")
        descriptions.add(values["name"], [values.get("label", "")], [values.get("type", "")])
    return descriptions


def _named_columns(cells: list[str]) -> dict[str, int]:
    """Empty unless `cells` are a header."""
    words, columns = [*map(plain_word, cells)], dict[str, int]()
    for role, choices in _HEADER_WORDS.items():
        places = (words.index(word) for word in choices if word in words)
        if (at := next((p for p in places if p not in columns.values()), None)) is not None:
            columns[role] = at
    if columns and "name" not in columns and 0 not in columns.values():
        columns["name"] = 0
    return columns if "name" in columns and len(columns) > 1 else {}
