"""A fact as names, and what else a source may say about those names."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from linkwell_core.arrays import Ids

WANTED = "?"  # in a query, for the name that is asked for
_ROWS_AT_ONCE = 2**16


class Fact(NamedTuple):
    head: str
    relation: str
    tail: str


class Facts(Sequence[Fact]):
    """Many facts in little memory: each name once, and their positions [N, 3] among the names."""

    def __init__(self, names: list[str], codes: Ids) -> None:
        self.names, self.codes = names, codes

    @classmethod
    def of(cls, facts: Iterable[Sequence[str]]) -> "Facts":
        if isinstance(facts, Facts):
            return facts
        coder = Coder()
        codes = coder.encode(chain.from_iterable(facts)).reshape(-1, 3)
        return cls(coder.names, codes)

    def names_in(self, *columns: int) -> list[str]:
        is_used = np.zeros(len(self.names), np.bool_)
        for column in columns:
            is_used[self.codes[:, column]] = True
        return [self.names[at] for at in np.flatnonzero(is_used).tolist()]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return Facts(self.names, self.codes[at])
        return Fact._make(self.names[code] for code in self.codes[at])

    def __iter__(self) -> Iterator[Fact]:
        names = self.names
        for start in range(0, len(self), _ROWS_AT_ONCE):
            rows = self.codes[start : start + _ROWS_AT_ONCE].tolist()
            yield from (Fact(names[h], names[r], names[t]) for h, r, t in rows)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and [*self] == [*other]


class Coder(dict[str, int]):
    """Gives each new name the next position in `names`."""

    def __init__(self) -> None:
        self.names: list[str] = []

    def __missing__(self, name: str) -> int:
        self[name] = len(self.names)
        self.names.append(name)
        return len(self.names) - 1

    def encode(self, names: Iterable[str]) -> Ids:
        return np.frombuffer(array("q", map(self.__getitem__, names)), np.int64)


@dataclass(frozen=True)
class Descriptions:
    """By name. An entity is shown by its first label, and found by any."""

    labels: dict[str, list[str]] = field(default_factory=dict)
    types: dict[str, list[str]] = field(default_factory=dict)
    short_names: dict[str, list[str]] = field(default_factory=dict)  # for those with no label
    # Of the relations whose name is an entity's too, where `labels` are not theirs.
    relation_labels: dict[str, list[str]] = field(default_factory=dict)
    attributes: list[Any] = field(default_factory=list)  # tables, as in `attributes.py`
    id_spaces: set[str] = field(default_factory=set)  # that reading put before ids, with a colon

    def add(self, name: str, labels: list[str], types: list[str]) -> None:
        for known, texts in ((self.labels, labels), (self.types, types)):
            if texts := [text for text in map(str.strip, texts) if text]:
                known[name] = list(dict.fromkeys([*known.get(name, ()), *texts]))


def counted(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun[:-1]}ies" if noun.endswith(("ty", "ry")) else f"{count:,} {noun}s"
