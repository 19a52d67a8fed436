"""Reads RDF in any syntax. A name is an IRI without its angle brackets."""

import re
from codecs import BOM_UTF8
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import quote

import pyarrow as pa

from linkwell_core.bundle.manifest import checksum
from linkwell_core.errors import InputError
from linkwell_core.graph.attributes import Attribute, as_table, is_foreign
from linkwell_core.graph.facts import Descriptions, counted
from linkwell_core.io.opening.files import File
from linkwell_core.io.opening.folders import RDF_SUFFIXES
from linkwell_core.io.report import Report

RDF_TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"
_LABELS = (
    "http://www.w3.org/2000/01/rdf-schema#label",
    "http://www.w3.org/2004/02/skos/core#prefLabel",
)
_BY_LINE = (".nt", ".nq")  # in which a bad line spoils no other
_MOST_BAD = 0.05  # of the lines; with more, the file is something else
_MAX_BAD_AT_FIRST = 1000
_STATEMENTS_AT_ONCE = 2**16
_TYPES = {  # by the end of a datatype's IRI
    "number": re.compile(
        r".*#(\w*(integer|int|long|short|byte)|decimal|double|float)", re.IGNORECASE
    ),
    "date": re.compile(r".*#(date|dateTime|dateTimeStamp|gYear|gYearMonth)"),
    "boolean": re.compile(r".*#boolean"),
    "coordinates": re.compile(r".*#wktLiteral"),
}


def is_rdf(part: object) -> File | None:
    return part if isinstance(part, File) and part.suffix in RDF_SUFFIXES else None


def read_rdf(
    file: File, own_name: str | None, descriptions: Descriptions, report: Report
) -> Iterator[list[Any]]:
    """Heads, relations and tails of the statements that join two resources.

    Those of `rdf:type` also give types. Among other files, it needs an `own_name` that keeps its
    blank nodes and relative IRIs apart from theirs.
    """
    from pyoxigraph import BlankNode, DefaultGraph, Literal, NamedNode

    # Most parsers name an anonymous node at random, which would change the split.
    keeps_names, blanks = file.suffix in _BY_LINE, dict[str, str]()
    is_local = (own_name or not keeps_names) and file.path.is_file()
    prefix = f"{checksum(file.path)[:8]}-" if is_local else ""

    def name_of(node: Any) -> str:
        if not isinstance(node, BlankNode):
            return str(node.value)
        return blanks.setdefault(
            node.value, f"_:{prefix}{node.value if keeps_names else len(blanks)}"
        )

    counts, facts, literals = Counter[str](), list[tuple[str, str, str]](), dict[Attribute, None]()
    labels: dict[str, set[tuple[bool, str]]] = defaultdict(set)
    for subject, predicate, value, graph in _statements(file, own_name, report):
        counts["named"] += not isinstance(graph, DefaultGraph)
        if isinstance(value, NamedNode | BlankNode):
            facts.append((name_of(subject), predicate.value, name_of(value)))
        elif isinstance(value, Literal):
            counts["literals"] += 1
            kind = _type_of(value.datatype.value)
            literals[
                Attribute(name_of(subject), predicate.value, kind, value.value, value.language)
            ] = None
            if predicate.value in _LABELS:
                labels[name_of(subject)].add((is_foreign(value.language), value.value))
        else:
            counts["nested"] += 1
        if len(facts) + len(literals) >= _STATEMENTS_AT_ONCE:
            yield _taken(facts, literals, descriptions)
    yield _taken(facts, literals, descriptions)

    for name, texts in labels.items():
        descriptions.add(name, [text for _, text in sorted(texts)], [])
    report.readings[f"{file}: RDF, whose subjects are heads and whose objects are tails"] = True
    if counts["literals"]:
        report.notes.append(
            f"{file}: set aside {counted(counts['literals'], 'literal')} as attributes, which gave "
            f"{counted(len(labels), 'name')} a label"
        )
    if counts["nested"]:
        report.notes.append(
            f"{file}: set aside {counted(counts['nested'], 'statement')} about other statements"
        )
    if counts["named"]:
        report.notes.append(
            f"{file}: its named graphs are read as one, and their names are not used"
        )


@lru_cache(256)
def _type_of(datatype: str) -> str:
    return next((kind for kind, own in _TYPES.items() if own.fullmatch(datatype)), "text")


def _taken(
    facts: list[tuple[str, str, str]], literals: dict[Attribute, None], descriptions: Descriptions
) -> list[Any]:
    """Empties both."""
    typed = [(head, tail) for head, relation, tail in facts if relation == RDF_TYPE]
    for head, tail in typed:
        descriptions.add(head, [], [tail])
    # Relations and types are mostly defined elsewhere, so their labels are too.
    for name in {*(fact[1] for fact in facts), *(tail for _, tail in typed)}:
        if short := re.split("[#/:]", name)[-1]:
            descriptions.short_names[name] = [short]
    descriptions.attributes.append(as_table(literals))
    columns = [pa.array([fact[at] for fact in facts], pa.large_string()) for at in range(3)]
    facts.clear()
    literals.clear()
    return columns


def _statements(file: File, own_name: str | None, report: Report) -> Iterator[Any]:
    from pyoxigraph import RdfFormat, parse

    syntax = RdfFormat.from_extension(file.suffix[1:]) or RdfFormat.RDF_XML
    good, faults = 0, dict[int | None, str]()
    with file.open() as binary:
        binary.read(len(BOM_UTF8) * binary.peek(len(BOM_UTF8)).startswith(BOM_UTF8))
        statements = parse(binary, syntax, base_iri=f"file:///{quote(own_name or '')}")
        while len(faults) <= max(_MAX_BAD_AT_FIRST, _MOST_BAD * good):
            try:
                for statement in statements:
                    good += 1
                    yield statement
                break
            except SyntaxError as error:
                faults.setdefault(error.lineno, f"{error.msg:.300}")
                if file.suffix not in _BY_LINE:
                    good = 0
                    break
            except MemoryError as error:
                # The parser also calls it that when one term is too long for its buffer.
                if "buffer maximal size" not in str(error):
                    raise
                raise InputError(f"cannot read {file}: {error}") from error
    if len(faults) > _MOST_BAD * good:
        raise InputError(f"{file} is not valid {syntax.name}: {next(iter(faults.values()))}")
    if faults:
        first = next(iter(faults.values()))
        report.notes.append(
            f"{file}: set aside {counted(len(faults), 'invalid line')}; the first: {first}"
        )
