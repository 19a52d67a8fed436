"""Reads N-Triples and Turtle. A name is an IRI without its angle brackets."""

import gzip
import re
import zlib
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from linkwell_core.bundle.manifest import checksum
from linkwell_core.errors import InputError
from linkwell_core.graph.facts import Descriptions, Facts, counted
from linkwell_core.io.delimited import check_packing, plain_suffix

RDF_SUFFIXES = (".nt", ".ttl")
RDF_TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"
_LABELS = (
    "http://www.w3.org/2000/01/rdf-schema#label",
    "http://www.w3.org/2004/02/skos/core#prefLabel",
)


def read_rdf(path: Path, descriptions: Descriptions, notes: list[str]) -> Facts:
    """The statements that join two resources. Those of `rdf:type` are facts and give types."""
    from pyoxigraph import BlankNode, Literal, NamedNode

    # Turtle's parser names an anonymous node at random, which would change the split.
    # N-Triples keeps its own names, since one dump is often cut into several files.
    prefix = checksum(path)[:8] if plain_suffix(path) == ".ttl" and path.is_file() else None
    names: dict[Any, str] = {}

    def name_of(node: Any) -> str:
        if (name := names.get(node)) is None:
            name = node.value
            if isinstance(node, BlankNode):
                name = f"_:{prefix}-{len(names)}" if prefix else f"_:{name}"
            names[node] = name
        return name

    literals, nested = 0, 0
    labels: dict[str, set[tuple[bool, str]]] = defaultdict(set)

    def links() -> Iterator[tuple[str, str, str]]:
        nonlocal literals, nested
        for subject, predicate, value, _ in _statements(path):
            if isinstance(value, NamedNode | BlankNode):
                yield name_of(subject), name_of(predicate), name_of(value)
            elif isinstance(value, Literal):
                literals += 1
                if predicate.value in _LABELS:
                    is_foreign = (value.language or "en").split("-")[0] != "en"
                    labels[name_of(subject)].add((is_foreign, value.value))
            else:
                nested += 1

    facts = Facts.distinct(links())
    for name, texts in labels.items():
        descriptions.add(name, [text for _, text in sorted(texts)], [])
    type_code = facts.names.index(RDF_TYPE) if RDF_TYPE in facts.names else -1
    typed = Facts(facts.names, facts.codes[facts.codes[:, 1] == type_code])
    for fact in typed:
        descriptions.add(fact.head, [], [fact.tail])
    # Relations and types are mostly defined elsewhere, so their labels are too.
    for name in {*facts.names_in(1), *typed.names_in(2)}:
        if short := re.split("[#/:]", name)[-1]:
            descriptions.short_names[name] = [short]
    if literals:
        notes.append(
            f"{path}: set aside {counted(literals, 'literal')}, which gave "
            f"{counted(len(labels), 'name')} a label"
        )
    if nested:
        notes.append(f"{path}: set aside {counted(nested, 'statement')} about other statements")
    return facts


def _statements(path: Path) -> Iterator[Any]:
    from pyoxigraph import RdfFormat, parse

    check_packing(path)
    syntax = RdfFormat.TURTLE if plain_suffix(path) == ".ttl" else RdfFormat.N_TRIPLES
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            file.read(len(BOM_UTF8) * file.peek(len(BOM_UTF8)).startswith(BOM_UTF8))
            yield from parse(file, syntax, base_iri="file:///")
    except SyntaxError as error:
        raise InputError(f"{path} is not valid {syntax.name}: {error.msg:.300}") from error
    except (OSError, EOFError, zlib.error, MemoryError) as error:
        # The parser also calls it a MemoryError when one term is too long for its buffer.
        if isinstance(error, MemoryError) and "buffer maximal size" not in str(error):
            raise
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {path}: {reason}") from error
