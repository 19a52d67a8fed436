"""Reads what --labels gives: tables, node files or RDF that describe a graph's names."""

from collections import ChainMap
from collections.abc import Sequence

from linkwell_core.errors import InputError, quoted
from linkwell_core.graph.facts import Descriptions, counted
from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_core.io.nodes import read_nodes, with_node_header
from linkwell_core.io.opening.folders import parts_of
from linkwell_core.io.opening.inputs import Input
from linkwell_core.io.opening.tables import open_table
from linkwell_core.io.rdf import is_rdf, read_rdf
from linkwell_core.io.report import Report

Labelled = list[tuple[str, list[str]]]


def read_labels(
    source: Input, vocabulary: Vocabulary, encoding: str | None, report: Report
) -> Descriptions:
    known, found = vocabulary.entities.ids.keys() | vocabulary.relations.ids.keys(), Descriptions()
    for part in parts_of(source, encoding):
        if file := is_rdf(part):
            for _ in read_rdf(file, None, found, Report()):
                pass
        else:
            table = with_node_header(open_table(part, 2), known, report)
            hint = f"{getattr(part, 'name', '')} {table.titles[:1]}".lower()
            _add_labels(read_nodes(table, known, found, report), vocabulary, "rel" in hint, found)
    described = {
        *found.labels,
        *found.types,
        *filter(found.relation_labels.get, found.relation_labels),
    }
    described.update(
        name for table in found.attributes for name in table["entity"].unique().to_pylist()
    )
    if not described:
        raise InputError(f"{source} holds no labels")
    if strangers := sorted(described - known):
        example = f"{quoted(strangers[0])} is not in the graph"
        if len(strangers) == len(described):
            raise InputError(
                f"{source} describes none of the graph's names: {example}; put the name in the "
                "first column and its label in the second, or add the header id, label"
            )
    if strangers and (unused := sorted({*strangers} - only_described(vocabulary, [found]))):
        example = f"{quoted(unused[0])} is not in the graph"
        report.notes.append(f"{source}: passed over {counted(len(unused), 'name')}; {example}")
    return found


def only_described(vocabulary: Vocabulary, layers: Sequence[Descriptions]) -> set[str]:
    """Entities that have no fact, but more than a label. If they outnumber the graph's own, they
    are a catalogue of something larger, and none is taken.
    """
    labels = ChainMap(*(own.labels for own in layers))
    kinds = vocabulary.entities, vocabulary.relations, vocabulary.types.names
    found = set[str]()
    for table in (table for own in layers for table in own.attributes):
        for name, value in zip(
            *table.select(["entity", "value"]).to_pydict().values(), strict=True
        ):
            if not any(name in kind.ids for kind in kinds) and value not in labels.get(name, ()):
                found.add(name)
    return found if len(found) <= len(vocabulary.entities) else set()


def _add_labels(
    rows: Labelled, vocabulary: Vocabulary, says_relations: bool, into: Descriptions
) -> None:
    """Where entities and relations are both numbered from 0, a number is two things."""
    entities, relations = vocabulary.entities.ids, vocabulary.relations.ids
    twofold = {name for name in relations if name in entities and name.isdecimal()}
    lists, seen = [rows], set()
    for at, (name, _) in enumerate(rows if twofold else []):
        if (
            name in seen and name in twofold and name == rows[0][0]
        ):  # where the counting begins again
            lists = sorted([rows[:at], rows[at:]], key=len)
            break
        seen.add(name)
    first = {name for name, _ in lists[0]}
    is_relations = first == relations.keys() != entities.keys() or (
        says_relations and not lists[1:] and len(first) < len(entities)
    )
    for name, labels in lists.pop(0) if twofold and is_relations else []:
        into.relation_labels[name] = [*into.relation_labels.get(name, ()), *filter(None, labels)]
    for name, labels in (row for own in lists for row in own):
        into.add(name, labels, [])
        if name in twofold:
            into.relation_labels.setdefault(name, [])
