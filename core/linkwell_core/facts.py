"""A fact as names, and what else a source may say about those names."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Fact(NamedTuple):
    head: str
    relation: str
    tail: str


@dataclass(frozen=True)
class Descriptions:
    """By name. An entity is shown by its first label, and found by any."""

    labels: dict[str, list[str]] = field(default_factory=dict)
    types: dict[str, list[str]] = field(default_factory=dict)
    short_names: dict[str, list[str]] = field(default_factory=dict)  # for those with no label

    def add(self, name: str, labels: list[str], types: list[str]) -> None:
        for known, texts in ((self.labels, labels), (self.types, types)):
            if texts := [text for text in map(str.strip, texts) if text]:
                known[name] = list(dict.fromkeys([*known.get(name, ()), *texts]))


def counted(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun[:-1]}ies" if noun.endswith(("ty", "ry")) else f"{count:,} {noun}s"
