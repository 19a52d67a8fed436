"""Reads files row by row, in their order: queries, facts to score, checked facts, and names."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from linkwell_core.errors import InputError
from linkwell_core.graph.facts import Fact
from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_core.io.columns.layout import chosen_columns, find_layout, with_fact_header
from linkwell_core.io.columns.truth import Truth
from linkwell_core.io.edges import EdgeTable
from linkwell_core.io.opening.files import File
from linkwell_core.io.opening.folders import parts_of
from linkwell_core.io.opening.inputs import Frame, Input
from linkwell_core.io.opening.rows import Row
from linkwell_core.io.opening.tables import count_rows, open_table
from linkwell_core.io.options import ReadOptions
from linkwell_core.io.parts import Beside, relation_for
from linkwell_core.io.rdf import is_rdf
from linkwell_core.io.report import Report
from linkwell_core.io.sources import read_source


def open_edges(
    part: File | Frame,
    options: ReadOptions,
    graph: Vocabulary | None,
    is_partial: bool,
    report: Report,
) -> EdgeTable:
    """With `is_partial`, as for queries, one end may be absent."""
    chosen = chosen_columns(options.columns)
    table = with_fact_header(open_table(part, 2 if is_partial else 3), chosen, is_partial, report)
    table, layout = find_layout(table, chosen, is_partial, bool(options.relation), report)
    return EdgeTable(table, layout, relation_for(options, graph, getattr(part, "stem", "link")))


def read_rows(
    source: Input, options: ReadOptions, graph: Vocabulary, is_partial: bool
) -> tuple[Iterator[Row], int | None]:
    """Each as [head, relation, tail], whether or not it is marked true; and about how many."""
    parts = parts_of(source, options.encoding)

    def rows_of(part: File | Frame) -> Iterator[Row]:
        if file := is_rdf(part):
            facts = read_source(file.path, options, Beside(graph, "measure")).splits["train"]
            return (Row(number, [*fact]) for number, fact in enumerate(facts, 1))
        edges = open_edges(part, options, graph, is_partial, report := Report())
        if part is parts[0]:
            replace(report, warnings=[]).log()
        return edges.rows(is_partial, graph.entities.ids)

    rows = chain.from_iterable(map(rows_of, parts))
    if (first := next(rows, None)) is None:
        raise InputError(f"{source} holds no {'queries' if is_partial else 'facts'}")
    counts = [*map(count_rows, parts)]
    return chain([first], rows), None if None in counts else sum(filter(None, counts))


def read_verdicts(
    source: Input, encoding: str | None, graph: Vocabulary
) -> Iterator[tuple[int, Fact, bool]]:
    """Each with its line. Verdicts may be in any column; a row without one is passed over."""
    for part in parts_of(source, encoding):
        edges = open_edges(part, ReadOptions(), graph, False, Report())
        table, layout = edges.table, edges.layout
        truths = layout.truths or [*map(Truth, layout.unclear)]
        if len(truths) != 1:
            raise InputError(
                f"{part} needs one column of true or false beside its facts, and has "
                f"{len(truths) or 'none'}"
            )
        for rows in table:
            one = replace(edges, table=replace(table, first=rows, later=iter(())))
            is_true, is_false = truths[0].of(rows, table)
            verdicts = dict.fromkeys(rows.lines[is_true].tolist(), True) | dict.fromkeys(
                rows.lines[is_false].tolist(), False
            )
            for line, cells, problem in one.rows(False, graph.entities.ids):
                if problem:
                    raise InputError(f"{part} line {line} {problem}")
                if line in verdicts:
                    yield line, Fact(*cells), verdicts[line]


def read_names(path: Path, encoding: str | None = None) -> list[str]:
    """One a line. A `.csv` file may put them in quotes."""
    names: dict[str, None] = {}
    for line, cells, problem in chain.from_iterable(open_table(File(path, path, encoding), 1)):
        if problem or cells[1:]:
            raise InputError(f"{path} line {line} {problem or 'has several columns; keep one'}")
        names[cells[0]] = None
    if not names:
        raise InputError(f"{path} holds no names")
    return [*names]
