"""The mapping between names and ids, with the names' labels and the entities' types."""

import json
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, count
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from linkwell_core.arrays import Ids
from linkwell_core.errors import InputError, UnknownNameError, quoted
from linkwell_core.graph.facts import Descriptions, Fact, Facts
from linkwell_core.graph.formulas import without_guard

if TYPE_CHECKING:
    from linkwell_core.graph.spelling import Spellings

UNKNOWN = -1
MAX_NAME_LENGTH = 4096  # in a query; a longer name is taken only if the graph has it
_MAX_LISTED = 8
_SUGGESTED = 3
# Of a message, which gRPC sends in a header of at most 8 KiB, at up to 12 bytes a character.
_MAX_LISTING_LENGTH = 450

Labels = Mapping[str, Sequence[str]]


class Names:
    """The names of one kind; a name's id is its position."""

    def __init__(self, kind: str, names: Iterable[str], labels: Labels | None = None) -> None:
        self.kind = kind
        self.names: Sequence[str] = list(names)
        self.ids: Mapping[str, int] = dict(zip(self.names, range(len(self.names)), strict=True))
        self.labels = (
            {name: labels[name] for name in self.names if labels.get(name)} if labels else {}
        )

    def __len__(self) -> int:
        return len(self.names)

    @property
    def learnt(self) -> "Names":
        """Without those that were added."""
        return self

    def extended(self, names: Sequence[str]) -> "Names":
        return _Extended(self, [*names], dict(zip(names, count(len(self)))))

    def label(self, at: int) -> str | None:
        labels = self.labels.get(self.names[at])
        return labels[0] if labels else None

    def shown(self, at: int) -> str:
        return self.label(at) or self.names[at]

    def id(self, name: str, *, suggest: bool = True) -> int:
        """The id of a name, or else of a label."""
        if not isinstance(name, str) or not name:
            raise InputError(f"the {self.kind} must be a name (text, not empty), not {name!r}")
        if (found := self.ids.get(name)) is not None:
            return found
        if (found := self.ids.get(without_guard(name))) is not None:
            return found
        if len(name) > MAX_NAME_LENGTH:
            raise InputError(
                f"the {self.kind} has {len(name):,} characters, and a name may have "
                f"{MAX_NAME_LENGTH:,}"
            )
        fitting = self.by_label.get(name.casefold(), [])
        fitting = [at for at in fitting if name in self.labels[self.names[at]]] or fitting
        if len(fitting) == 1:
            return fitting[0]
        if fitting:
            raise InputError(
                f"the label {quoted(name)} fits {len(fitting):,} names; give one of "
                f"{self._listed(fitting)}"
            )
        message = f"unknown {self.kind} {quoted(name)}"
        if suggest and (nearest := self._nearest(name)):
            message += f"; nearest known names: {self._listed(nearest)}"
        raise UnknownNameError(message)

    @cached_property
    def by_label(self) -> dict[str, list[int]]:
        """By labels in folded case."""
        ids = defaultdict(list)
        for name, labels in self.labels.items():
            for label in {label.casefold() for label in labels}:
                ids[label].append(self.ids[name])
        return dict(ids)

    @cached_property
    def spellings(self) -> list["Spellings"]:
        """Of every name and label."""
        labels = [text for own in self.labels.values() for text in own]
        labelled = (self.ids[name] for name, own in self.labels.items() for _ in own)
        return [_spelling().Spellings.of([*self.names, *labels], chain(range(len(self)), labelled))]

    def _nearest(self, name: str) -> list[int]:
        return [*_spelling().nearest(self.spellings, name, _SUGGESTED)]

    def _listed(self, ids: list[int]) -> str:
        listed: list[str] = []
        for at in ids[:_MAX_LISTED]:
            labels = ", ".join(self.labels.get(self.names[at], ())[:2])
            text = quoted(self.names[at]) + (f" ({labels:.80})" if labels else "")
            if listed and sum(map(len, [*listed, text])) > _MAX_LISTING_LENGTH:
                break
            listed.append(text)
        more = f" and {len(ids) - len(listed):,} more" if len(ids) > len(listed) else ""
        return ", ".join(listed) + more


class _Extended(Names):
    """It shares the learnt names, which may be millions. Those after them have no label."""

    def __init__(self, learnt: Names, added: list[str], ids: dict[str, int]) -> None:
        self._learnt, self._added, self._ids = learnt, added, ids
        self.kind, self.labels = learnt.kind, learnt.labels
        self.names, self.ids = _Joined(learnt.names, added), ChainMap[str, int](ids, learnt.ids)  # type: ignore[arg-type]

    @property
    def learnt(self) -> Names:
        return self._learnt

    def extended(self, names: Sequence[str]) -> Names:
        ids = self._ids | dict(zip(names, count(len(self))))
        return _Extended(self._learnt, [*self._added, *names], ids)

    @cached_property
    def by_label(self) -> dict[str, list[int]]:
        return self._learnt.by_label

    @cached_property
    def spellings(self) -> list["Spellings"]:
        return [*self._learnt.spellings, _spelling().Spellings.of(self._added, self._ids.values())]


def _spelling() -> Any:
    from linkwell_core.graph import spelling  # reading a file, or calling a server, needs no Numba

    return spelling


class _Joined(Sequence[str]):
    def __init__(self, first: Sequence[str], second: Sequence[str]) -> None:
        self._first, self._second = first, second

    def __len__(self) -> int:
        return len(self._first) + len(self._second)

    def __getitem__(self, at: Any) -> Any:
        return self._first[at] if at < len(self._first) else self._second[at - len(self._first)]

    def __iter__(self) -> Iterator[str]:
        return chain(self._first, self._second)


class Types:
    """An entity has any number of types."""

    def __init__(self, members: Mapping[str, Sequence[int]], labels: Labels | None = None) -> None:
        self.names = Names("type", sorted(members), labels)
        self.members = [np.array(members[name], np.int64) for name in self.names.names]

    def of(self, entity: int) -> list[int]:
        entities, types = self.pairs
        kinds: list[int] = types[slice(*entities.searchsorted([entity, entity + 1]))].tolist()
        return kinds

    def with_their_kind(self, entities: Ids) -> Ids:
        """`entities`, and every entity that shares a type with one of them, sorted."""
        owners, types = self.pairs
        return np.union1d(entities, owners[np.isin(types, types[np.isin(owners, entities)])])

    @cached_property
    def pairs(self) -> tuple[Ids, Ids]:
        """Entities, sorted, and a type of each."""
        entities = np.concatenate([np.empty(0, np.int64), *self.members])
        types = np.arange(len(self.members)).repeat([len(ids) for ids in self.members] or 0)
        order = entities.argsort(kind="stable")
        return entities[order], types[order]


@dataclass(frozen=True)
class Vocabulary:
    entities: Names
    relations: Names
    types: Types = field(default_factory=lambda: Types({}))
    attributes: tuple[str, ...] = ()  # whose values a bundle takes like facts; none is a relation
    id_spaces: tuple[str, ...] = ()  # that reading put before ids, to keep them apart

    @classmethod
    def of(cls, facts: Sequence[Fact]) -> Self:
        """Ids follow the sorted names, so they do not depend on the order of the rows."""
        facts = Facts.of(facts)
        entities, relations = facts.names_in(0, 2), facts.names_in(1)
        return cls(Names("entity", sorted(entities)), Names("relation", sorted(relations)))

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        stored = json.loads(content)
        labels = stored.get("labels", {})
        return cls(
            Names("entity", stored["entities"], labels),
            Names("relation", stored["relations"], labels | stored.get("relation_labels", {})),
            Types(stored.get("types", {}), labels),
            tuple(stored.get("attributes", ())),
            tuple(stored.get("id_spaces", ())),
        )

    def to_json(self) -> bytes:
        members = zip(self.types.names.names, self.types.members, strict=True)
        stored = {
            "entities": self.entities.names,
            "relations": self.relations.names,
            "labels": self._labels(),
            "relation_labels": self._relation_labels(),
            "types": {name: ids.tolist() for name, ids in members},
            "attributes": self.attributes,
            "id_spaces": self.id_spaces,
        }
        return json.dumps({k: v for k, v in stored.items() if v}, ensure_ascii=False).encode()

    def described(self, descriptions: Descriptions) -> Self:
        """The same ids. Where `descriptions` give a name labels or types, those replace its own."""
        labels, members = (
            descriptions.short_names | self._labels() | descriptions.labels,
            defaultdict(list),
        )
        apart = {
            n: own
            for n, own in self._relation_labels().items()
            if n.isdecimal() or n not in descriptions.labels
        }
        for name, own in descriptions.relation_labels.items():
            apart[name] = own or [*self.relations.labels.get(name, ())]
        types, has_types = self.types, bool(self.types.members)
        for at, name in enumerate(self.entities.names):
            own = [types.names.names[kind] for kind in types.of(at)] if has_types else []
            for kind in descriptions.types.get(name, own):
                members[kind].append(at)
        return type(self)(
            Names("entity", self.entities.names, labels),
            Names("relation", self.relations.names, labels | apart),
            Types(members, labels),
            id_spaces=tuple(sorted({*self.id_spaces, *descriptions.id_spaces})),
        )

    def descriptions(self) -> Descriptions:
        described = Descriptions({name: list(own) for name, own in self._labels().items()})
        described.relation_labels.update(self._relation_labels())
        described.id_spaces.update(self.id_spaces)
        for kind, members in zip(self.types.names.names, self.types.members, strict=True):
            for at in members:
                described.add(self.entities.names[at], [], [kind])
        return described

    def fact(
        self, head: str, relation: str, tail: str, *, suggest: bool = True
    ) -> tuple[int, int, int]:
        """The ids of names or labels, or an error."""
        entity = partial(self.entities.id, suggest=suggest)
        return entity(head), self.relations.id(relation, suggest=suggest), entity(tail)

    def id_space_of(self, name: str) -> str:
        """Empty if the name is the id that its source gave."""
        return max(
            (own for own in self.id_spaces if name.startswith(f"{own}:")), key=len, default=""
        )

    def entities_in(self, fact: Fact) -> Sequence[str]:
        """Both ends of a fact, but only the first of (entity, attribute, value)."""
        return fact[:1] if fact.relation in self.attributes else fact[::2]

    def encode(self, facts: Sequence[Fact]) -> Ids:
        """Ids [N, 3] of `facts`, with UNKNOWN for a name that is not here."""
        facts = Facts.of(facts)
        entities, relations = (
            np.array([kind.ids.get(name, UNKNOWN) for name in facts.names], np.int64)
            for kind in (self.entities, self.relations)
        )
        ids: Ids = entities[facts.codes]
        ids[:, 1] = relations[facts.codes[:, 1]]
        return ids

    def decode(self, facts: Ids) -> list[Fact]:
        entities, relations = self.entities.names, self.relations.names
        return [Fact(entities[h], relations[r], entities[t]) for h, r, t in facts.tolist()]

    def unknown_names(self, facts: Sequence[Fact]) -> list[str]:
        places = np.argwhere(self.encode(facts) == UNKNOWN).tolist()
        return sorted({facts[row][column] for row, column in places})

    def _labels(self) -> dict[str, Sequence[str]]:
        """By name, whatever it names, but for `_relation_labels`."""
        entities, apart = self.entities.labels, self._relation_labels()
        relations = {name: own for name, own in self.relations.labels.items() if name not in apart}
        return self.types.names.labels | relations | entities

    def _relation_labels(self) -> dict[str, list[str]]:
        """Of the relations that share a name with an entity, and not its labels."""
        entities, relations = self.entities, self.relations
        return {
            name: [*relations.labels.get(name, ())]
            for name in relations.names
            if name in entities.ids and entities.labels.get(name) != relations.labels.get(name)
        }


def fully_known(facts: Ids) -> Ids:
    """The rows of `facts` [N, 3] that have no UNKNOWN id."""
    if facts.min(initial=0) != UNKNOWN:
        return facts
    known: Ids = facts[(facts != UNKNOWN).all(axis=1)]
    return known
