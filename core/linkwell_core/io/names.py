"""Turns the names of a source into numbers, and keeps apart the ids that different types share."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linkwell_core.arrays import Ids, Mask
from linkwell_core.errors import quoted
from linkwell_core.graph.facts import Coder, Descriptions, counted
from linkwell_core.graph.sorting import sifted
from linkwell_core.io.opening.rows import ITEM
from linkwell_core.io.report import Report

_BYTES_AT_ONCE = 2**25
_NUMBERED = re.compile(r"[A-Za-z]{0,2}[-_]?\d+")
_TYPE_SEPARATOR = re.compile(r"[|\x00]")


class NameCoder:
    """A column at a time, with no Python work for each row."""

    def __init__(self) -> None:
        self.names = pa.array([], pa.large_string())

    def facts(self, batches: Iterable[Sequence[Any]]) -> tuple[Ids, int]:
        """The distinct rows of these heads, relations and tails, and how many were repeats."""
        return sifted(self._codes(batches))

    def _codes(self, batches: Iterable[Sequence[Any]]) -> Iterator[Ids]:
        held, size = [], 0
        for columns in batches:
            held.append([column.cast(pa.large_string()) for column in columns])
            size += sum(column.nbytes for column in held[-1])
            if size > max(_BYTES_AT_ONCE, 4 * self.names.nbytes):
                yield self._encoded(held)
                held, size = [], 0
        if any(len(columns[0]) for columns in held):
            yield self._encoded(held)

    def _encoded(self, batches: list[list[Any]]) -> Ids:
        """The names so far go first, and so keep their codes."""
        chunks = [chunk for column in zip(*batches, strict=True) for chunk in column]
        coded = pa.chunked_array([self.names, *chunks]).dictionary_encode()
        codes: Ids = np.concatenate([chunk.indices for chunk in coded.chunks])[len(self.names) :]
        self.names = coded.chunks[-1].dictionary
        return codes.reshape(3, -1).T


def with_type_and_label(names: Any, types: Any, labels: Any) -> Any:
    """Keys that stand for names until `resolved` has seen them all."""
    types, labels = (pc.replace_substring(own, ITEM, "|") for own in (types, labels))
    return pc.binary_join_element_wise("", types, names, labels, ITEM)


def typed_name(kind: str, name: str) -> str:
    return f"{kind}:{name}" if kind and name else name


def name_for(kind: str, name: str, known: Container[str]) -> str:
    return typed_name(kind, name) if typed_name(kind, name) in known else name


def types_in(cell: str) -> list[str]:
    return _TYPE_SEPARATOR.split(cell)


def resolved(
    keys: list[str],
    describes: Mask,
    known: Container[str],
    descriptions: Descriptions,
    report: Report,
) -> tuple[list[str], Ids] | None:
    """The names, and each key's place among them; or None if the keys are the names.

    Each key that `describes` gives its entity's type and label.
    """
    parts = {at: key.split(ITEM)[1:] for at, key in enumerate(keys) if key[:1] == ITEM}
    if not parts:
        return None
    types, labels = defaultdict(set), defaultdict(set)
    for kind, name, label in parts.values():
        types[name].update([kind] * bool(kind))
        labels[name].update([label] * bool(label))
    shared = sorted(name for name, own in types.items() if len(own) > 1)
    is_apart = any(typed_name(kind, name) in known for kind, name, _ in parts.values() if kind)
    is_apart |= _are_different_things(shared, len(types), labels)
    if shared:
        kinds = sorted(types[shared[0]])
        start = f"{counted(len(shared), 'id')} with several types, such as {quoted(shared[0])}"
        if is_apart:
            both = " and ".join(quoted(typed_name(kind, shared[0])) for kind in kinds[:2])
            report.notes.append(f"{start}, so each name begins with its type: {both}")
        else:
            report.warnings.append(f"{start} ({', '.join(kinds[:3])}); each is read as one entity")
    names = [*keys]
    for at, (kind, name, label) in parts.items():
        names[at] = typed_name(kind, name) if is_apart else name
        if names[at] != name:
            descriptions.id_spaces.add(kind)
        if describes[at]:
            descriptions.add(names[at], [label], types_in(kind))
    codes = (coder := Coder()).encode(names)
    return coder.names, codes


def _are_different_things(shared: list[str], count: int, labels: dict[str, set[str]]) -> bool:
    """One entity may well have two types. But each type may also count its own from 1."""
    if any(labels[name] for name in shared):
        return 2 * sum(len(labels[name]) > 1 for name in shared) >= len(shared)
    is_counted = bool(shared) and all(map(str.isdecimal, shared))
    return is_counted or (2 * len(shared) >= count and all(map(_NUMBERED.fullmatch, shared)))
