"""Reads the files of a source, whatever each turns out to be: RDF, edges or nodes."""

import os
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from linkwell_core.arrays import Ids
from linkwell_core.errors import InputError, quoted
from linkwell_core.graph.facts import Descriptions
from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_core.io.columns import words
from linkwell_core.io.columns.header import with_header
from linkwell_core.io.columns.layout import chosen_columns, find_layout, with_fact_header
from linkwell_core.io.columns.shape import check_relations, check_shape
from linkwell_core.io.edges import Columns, EdgeTable
from linkwell_core.io.names import NameCoder
from linkwell_core.io.nodes import describes_nodes, read_nodes, with_node_header
from linkwell_core.io.opening.files import File
from linkwell_core.io.opening.folders import Group
from linkwell_core.io.opening.inputs import Frame
from linkwell_core.io.opening.rows import Row
from linkwell_core.io.opening.tables import NO_ROWS, Table, open_table
from linkwell_core.io.options import ReadOptions
from linkwell_core.io.rdf import is_rdf, read_rdf
from linkwell_core.io.report import Report


@dataclass(frozen=True)
class Beside:
    """A graph that is there already, and what the facts being read are for."""

    graph: Vocabulary
    purpose: Literal["add", "measure", "remove"]
    columns: str | None = None  # that it was read with. They hold where a file says nothing else.


def relation_for(options: ReadOptions, graph: Vocabulary | None, name: str) -> str:
    """Of a table that has none, and is called `name`."""
    only = graph.relations.names if graph and len(graph.relations) == 1 else []
    return options.relation or next(iter(only), name)


class PartReader:
    def __init__(self, options: ReadOptions, beside: Beside | None, report: Report) -> None:
        self._options, self._beside, self._report = options, beside, report
        self.coder = NameCoder()
        self.relations: Container[str] | None = beside.graph.relations.ids if beside else None
        self.has_edge_list = False
        self.node_files: list[tuple[File | Frame, Row | None]] = []  # each with its header

    def facts(self, group: Group, split: list[Group], into: Descriptions) -> tuple[Ids, int]:
        """The distinct facts of one `group` of a `split`, and how many rows were repeats."""
        tables: list[EdgeTable] = []
        facts, repeats = self.coder.facts(self._batches(group, split, into, tables))
        for edges in tables:
            edges.report_on(self._report)
        if tables and len(facts):
            head, _, tail = self.coder.names.take(facts[0]).to_pylist()
            if head.startswith("<") and tail.endswith(("> .", ">.")):
                raise InputError(f"{group} looks like N-Triples; give it a name that ends in .nt")
            checked = tables[0].table, tables[0].layout, facts, self.coder.names
            if self.relations is None:
                check_shape(*checked)
            else:
                check_relations(*checked, self.relations)
        return facts, repeats

    def describe(self, known: Container[str], into: Descriptions) -> None:
        """From the node files. They are read last, so that they can be fitted to the edges."""
        for part, header in self.node_files:
            table = with_node_header(open_table(part, 2), known, Report())
            table = with_header(table, header) if header and not table.header else table
            rows = read_nodes(table, known, into, self._report)
            if rows and not any(name in known for name, _ in rows):
                self._report.warnings.append(f"{part} describes no entity that has a fact")
            for name, labels in rows:
                into.add(name, labels, [])

    def _batches(
        self, group: Group, split: list[Group], into: Descriptions, tables: list[EdgeTable]
    ) -> Iterator[Columns]:
        header = None  # a part without one has that of the parts before it
        for part in group.parts:
            if file := is_rdf(part):
                if self._options.columns and len(split) == 1:
                    raise InputError(f"{part} is RDF, which has no columns for --columns to choose")
                yield from read_rdf(file, self._own_name(file, split), into, self._report)
                continue
            # The first part speaks for the others.
            report = Report(warnings=self._report.warnings) if tables else self._report
            table, chosen = self._opened(part, report)
            table = with_header(table, header) if header and not table.header else table
            is_edges = words.names_ends(table.titles) or bool(table.header and chosen)
            top = table.header or next(iter(table.first.select(slice(1))), None)
            if top and not is_edges and describes_nodes(top.cells, is_alone=len(split) == 1):
                self.node_files.append((part, header := top))
            elif not (is_edges or group.is_named):
                raise InputError(
                    f"{part} has no node or edge header, so it may not belong to the graph; put "
                    "its header on its first line, move it away, or list the files to read"
                )
            else:
                header = table.header
                if len(table.first):
                    tables.append(edges := self._edges(table, chosen, group, report))
                    yield from edges.facts(into)
                    if tables[1:]:  # only the first is looked at again
                        edges.table = replace(edges.table, first=NO_ROWS)

    def _opened(self, part: File | Frame, report: Report) -> tuple[Table, list[str]]:
        """Below its header; and the columns that are chosen for it."""
        usual = self._beside.columns if self._beside else None
        chosen = chosen_columns(self._options.columns or usual)
        table = with_fact_header(open_table(part, 3), chosen, False, report)
        if self._options.columns or not chosen or words.has_all(table.titles, chosen):
            return table, chosen
        table = with_fact_header(table, [], False, report) if not chosen[0].isdecimal() else table
        is_plain = all(
            words.is_plain(table.titles, own) for own in words.role_columns(table.titles)
        )
        return table, [] if is_plain else chosen

    def _edges(self, table: Table, chosen: list[str], group: Group, report: Report) -> EdgeTable:
        options, beside = self._options, self._beside
        table, layout = find_layout(table, chosen, False, bool(options.relation), report)
        relation = relation_for(options, beside.graph if beside else None, group.name)
        if layout.style == "apoc":
            self.node_files.append((table.source, table.header))
        if layout.relation is None:
            self.has_edge_list = True
            report.readings[f"{group}: an edge list, of the relation {quoted(relation)}"] = False
        if layout.truths and beside and beside.purpose == "remove":
            raise InputError(
                f"{table}: {table.title(layout.truths[0].column)} marks rows as true or false; "
                "to remove facts, give only their rows, without that column"
            )
        return EdgeTable(table, layout, relation)

    def _own_name(self, file: File, split: list[Group]) -> str | None:
        """That tells an RDF file from the others that make the graph, if there are any."""
        files = (is_rdf(part) for group in split for part in group.parts)
        folders = [own.shown.absolute().parent for own in files if own]
        if len(folders) == 1:
            return file.name if self._beside and self._beside.purpose == "add" else None
        return file.shown.absolute().relative_to(os.path.commonpath(folders)).as_posix()
