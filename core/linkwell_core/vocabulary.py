"""The mapping between names and ids."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from rapidfuzz import fuzz, process

from linkwell_core.arrays import Ids
from linkwell_core.errors import InputError, UnknownNameError, quoted
from linkwell_core.facts import Fact

UNKNOWN = -1
MAX_NAME_LENGTH = 4096  # in a query; a longer name is taken only if the graph has it


class Names:
    """The names of one kind; a name's id is its position."""

    def __init__(self, kind: str, names: Iterable[str]) -> None:
        self.kind = kind
        self.names = list(names)
        self.ids = {name: at for at, name in enumerate(self.names)}

    def __len__(self) -> int:
        return len(self.names)

    def id(self, name: str, *, suggest: bool = True) -> int:
        """The id of `name`. Suggesting near names for an unknown one scans all names."""
        if not isinstance(name, str) or not name:
            raise InputError(f"the {self.kind} must be a name (text, not empty), not {name!r}")
        if (found := self.ids.get(name)) is not None:
            return found
        if len(name) > MAX_NAME_LENGTH:
            raise InputError(
                f"the {self.kind} has {len(name):,} characters, and a name may have "
                f"{MAX_NAME_LENGTH:,}"
            )
        message = f"unknown {self.kind} {quoted(name)}"
        if suggest and (nearest := self._nearest(name)):
            message += f"; nearest known names: {', '.join(map(quoted, nearest))}"
        raise UnknownNameError(message)

    def _nearest(self, name: str) -> list[str]:
        matches = process.extract(
            name[:200], self.names, scorer=fuzz.ratio, processor=str.casefold, limit=3
        )
        return [match for match, similarity, _ in matches if similarity > 0]


@dataclass(frozen=True)
class Vocabulary:
    entities: Names
    relations: Names

    @classmethod
    def of(cls, facts: Sequence[Fact]) -> Self:
        """Ids follow the sorted names, so they do not depend on the order of the rows."""
        entities = {fact.head for fact in facts} | {fact.tail for fact in facts}
        relations = {fact.relation for fact in facts}
        return cls(Names("entity", sorted(entities)), Names("relation", sorted(relations)))

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        names = json.loads(content)
        return cls(Names("entity", names["entities"]), Names("relation", names["relations"]))

    def to_json(self) -> bytes:
        names = {"entities": self.entities.names, "relations": self.relations.names}
        return json.dumps(names, ensure_ascii=False).encode()

    def encode(self, facts: Sequence[Fact]) -> Ids:
        """Ids [N, 3] of `facts`, with UNKNOWN for a name that is not here."""
        entity, relation = self.entities.ids.get, self.relations.ids.get
        ids = ((entity(h, UNKNOWN), relation(r, UNKNOWN), entity(t, UNKNOWN)) for h, r, t in facts)
        return np.fromiter(ids, np.dtype((np.int64, 3)), len(facts))

    def unknown_names(self, facts: Sequence[Fact]) -> list[str]:
        places = np.argwhere(self.encode(facts) == UNKNOWN).tolist()
        return sorted({facts[row][column] for row, column in places})


def fully_known(facts: Ids) -> Ids:
    """The rows of `facts` [N, 3] that have no UNKNOWN id."""
    known: Ids = facts[(facts != UNKNOWN).all(axis=1)]
    return known
