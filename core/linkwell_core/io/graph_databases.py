"""Reads the CSV files of Neo4j (its import layout, and APOC's export) and of Neptune."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from linkwell_core.errors import InputError, quoted
from linkwell_core.graph.facts import Descriptions, Fact, Facts
from linkwell_core.io.delimited import Row
from linkwell_core.io.records import Input

# Neo4j puts a name before the colon, and may put an id space and options after the word.
_NEO4J = r"[^:]*:{}(?:\((?P<space>.*)\))?(?:\{{.*\}})?"
_PATTERNS = {
    "head": f"~from|_start|{_NEO4J.format('START_ID')}",
    "tail": f"~to|_end|{_NEO4J.format('END_ID')}",
    "relation": f"~label|_type|{_NEO4J.format('TYPE')}",
    "node": f"~id|_id|{_NEO4J.format('ID')}",
    "types": f"~label|_labels|{_NEO4J.format('LABEL')}",
}
# The first of these that a node has is its label. A code finds it too.
_LABEL_PROPERTIES = ("name", "title", "label", "desc", "description")
_CODE_PROPERTY = "code"


@dataclass(frozen=True)
class ExportHeader:
    row: Row
    columns: dict[str, tuple[int, str]]  # by role: its position, and the prefix of its id space

    @classmethod
    def among(cls, rows: Sequence[Row]) -> Self | None:
        """The header of a node or edge file, if one of a file's first `rows` is that."""
        for row in rows:
            columns = {
                role: (at, f"{match['space']}:" if match["space"] else "")
                for role, pattern in _PATTERNS.items()
                for at, cell in enumerate(row.cells)
                if (match := re.fullmatch(pattern, cell, re.IGNORECASE))
            }
            # `_id` alone is any document store's, and `x:id` may be a name in a fact.
            is_nodes = "node" in columns and (
                "types" in columns or re.search("^~|:ID", row.cells[columns["node"][0]])
            )
            if is_nodes or {"head", "tail"} <= columns.keys():
                return cls(row, columns)
            if len(row.cells) > 1:
                break
        return None

    def name(self, role: str, cells: list[str]) -> str:
        if role not in self.columns or not (cell := cells[self.columns[role][0]]):
            return ""
        return self.columns[role][1] + cell


def read_export(
    source: Input,
    header: ExportHeader,
    rows: Iterable[Row],
    descriptions: Descriptions,
    notes: list[str],
) -> Facts:
    """The edges of a file, with its nodes put in `descriptions`. APOC has both in one file."""
    titles, columns = header.row.cells, header.columns
    has_edges = "head" in columns
    has_nodes = "node" in columns and (not has_edges or "_labels" in titles)
    properties = {cell.partition(":")[0].casefold(): at for at, cell in enumerate(titles)}
    labels = [properties[name] for name in _LABEL_PROPERTIES if name in properties] * has_nodes
    codes = [properties[name] for name in (_CODE_PROPERTY,) if name in properties] * has_nodes
    separator = ":" if "_labels" in titles else ";"

    def edges() -> Iterator[Fact]:
        for line, cells, problem in rows:
            if line <= header.row.line or cells == titles:
                continue
            if not problem and len(cells) > len(titles):
                problem = f"has {len(cells)} columns, but the header has {len(titles)}"
            cells = cells + [""] * (len(titles) - len(cells))
            fact = Fact(*(header.name(role, cells) for role in Fact._fields))
            node = header.name("node", cells)
            is_node = has_nodes and not fact.head and not fact.tail
            if not problem and not (node if is_node else all(fact)):
                problem = f"has no {'id' if is_node else Fact._fields[fact.index('')]}"
            if problem:
                raise InputError(f"{source} line {line} {problem}")
            if is_node:
                shown = [cells[at] for at in labels if cells[at]][:1]
                types = header.name("types", cells).split(separator)
                descriptions.add(node, shown + [cells[at] for at in codes], types)
            else:
                yield fact

    facts = Facts.distinct(edges())
    if labels or codes:
        read = " or ".join(quoted(titles[at]) for at in labels + codes)
        notes.append(f"{source}: labels come from {read}")
    used = {at for at, _ in columns.values()} | {*labels, *codes}
    if unused := [title for at, title in enumerate(titles) if title and at not in used]:
        notes.append(f"{source}: columns not used: {', '.join(map(quoted, unused))}")
    return facts
