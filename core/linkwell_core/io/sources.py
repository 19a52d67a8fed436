"""Reads facts, as names, from a file, a folder or a data frame."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from linkwell_core.arrays import Ids
from linkwell_core.errors import InputError, quoted
from linkwell_core.graph.facts import Coder, Descriptions, Fact, Facts, counted
from linkwell_core.graph.sorting import rows_in, sifted
from linkwell_core.io.columnar import read_by_column
from linkwell_core.io.delimited import plain_suffix
from linkwell_core.io.downloads import located
from linkwell_core.io.folders import find_files
from linkwell_core.io.graph_databases import ExportHeader, read_export
from linkwell_core.io.headers import MAX_TITLE_ROWS, ROLES, Table, table_of
from linkwell_core.io.rdf import RDF_SUFFIXES, read_rdf
from linkwell_core.io.records import Input, read_records

_MIN_ROWS_TO_SUSPECT = 5


@dataclass(frozen=True)
class Source:
    """Distinct facts by split, and what the user should know about how they were read.

    What is not a folder of splits gives only `train`.
    """

    splits: dict[str, Sequence[Fact]] = field(default_factory=dict)
    descriptions: Descriptions = field(default_factory=Descriptions)
    notes: list[str] = field(default_factory=list)


def read_source(data: Input, columns: str | None = None, is_graph: bool = True) -> Source:
    """A fact in two splits stays in the earlier one.

    `is_graph` is false for a sample or a change, whose rows need not share any names.
    """
    source, coder = Source(), Coder()
    data = located(data) if isinstance(data, Path) else data
    files: dict[str, list[Input]] = {"train": [data]}
    if isinstance(data, Path) and data.is_dir():
        files = {split: [*paths] for split, paths in find_files(data, source.notes).items()}
    origins = {split: parts[0] if len(parts) == 1 else data for split, parts in files.items()}
    for split, parts in files.items():
        # The types that a held-out file gives would reveal its facts.
        reader = source if split != "test" else replace(source, descriptions=Descriptions())
        is_whole = is_graph and split == "train"
        read = (_read(part, columns, reader, is_whole) for part in parts)
        origin, (facts, repeats) = origins[split], _joined(read, coder)
        if not len(facts):
            aside = "".join(f"; {note}" for note in source.notes if "set aside" in note)
            raise InputError(f"{origin} holds no facts{aside}")
        if repeats:
            source.notes.append(f"{origin}: dropped {counted(repeats, 'duplicate fact')}")
        for earlier, taken in source.splits.items():
            is_taken = rows_in(facts, Facts.of(taken).codes)
            if overlap := int(is_taken.sum()):
                facts = facts[~is_taken]
                source.notes.append(
                    f"{origin}: left out {counted(overlap, 'fact')} also in {origins[earlier]}"
                )
        if not len(facts):
            raise InputError(f"{origin} holds no facts that are not in an earlier split")
        source.splits[split] = Facts(coder.names, facts)
    return source


def _joined(parts: Iterable[Facts], coder: Coder) -> tuple[Ids, int]:
    """The distinct facts, and the number of repeats within the parts and between them."""
    within = []

    def recoded(part: Facts) -> Ids:
        within.append(part.repeats)
        return coder.recode(part)

    facts, between = sifted(map(recoded, parts))
    return facts, sum(within) + between


def _read(part: Input, columns: str | None, source: Source, is_graph: bool) -> Facts:
    if isinstance(part, Path) and plain_suffix(part) in RDF_SUFFIXES:
        if columns:
            raise InputError(f"{part} is RDF, which has no columns to choose with --columns")
        return read_rdf(part, source.descriptions, source.notes)
    records = read_records(part, 3)
    first = list(islice(records.rows, MAX_TITLE_ROWS + 1))
    records = replace(records, rows=chain(first, records.rows))
    if records.is_text and not columns and (header := ExportHeader.among(first)):
        return read_export(part, header, records.rows, source.descriptions, source.notes)
    table = table_of(part, records, columns)
    facts = read_by_column(part, table) or Facts.distinct(_checked_rows(part, table))
    if facts and facts[0].head.startswith("<") and facts[0].tail.endswith(("> .", ">.")):
        raise InputError(f"{part} looks like N-Triples; give it a name that ends in .nt")
    source.notes.extend(table.notes)
    if is_graph and records.is_text and not table.has_header and _starts_with_stranger(facts):
        raise InputError(
            f"{part} may begin with a header: {', '.join(map(quoted, facts[0]))} occur nowhere "
            "else; if so, give the names of the head, relation and tail columns to --columns, "
            "and if that line is a fact, put a header (head, relation, tail) above it"
        )
    return facts


def _checked_rows(part: Input, table: Table) -> Iterator[list[str]]:
    for line, cells, problem in table.rows:
        if not problem and not all(cells):
            problem = f"has no {ROLES[cells.index('')]}"
            if not any(cells[1:]):
                problem += " or tail; separate the three columns with tabs or commas"
        if problem:
            raise InputError(f"{part} line {line} {problem}")
        yield cells


def _starts_with_stranger(facts: Facts) -> bool:
    """Whether the first row shares no name with the rest, in a graph where that is rare."""
    rest = facts.codes[1:]
    if len(rest) < _MIN_ROWS_TO_SUSPECT or np.isin(rest, facts.codes[0]).any():
        return False
    uses = np.bincount(rest.ravel())
    return bool((uses[rest] == 1).all(axis=1).sum() < len(rest) / 20)
