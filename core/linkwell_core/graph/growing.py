"""Names in facts that are added to a graph which has its ids already."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from linkwell_core.arrays import Ids
from linkwell_core.errors import InputError, UnknownNameError, quoted
from linkwell_core.graph.facts import Fact
from linkwell_core.graph.vocabulary import MAX_NAME_LENGTH, Vocabulary


def by_name(vocabulary: Vocabulary, facts: Iterable[Fact], *, may_be_new: bool) -> list[Fact]:
    """Distinct, and with names in place of labels. An entity that is neither `may_be_new`."""
    entities, relations = vocabulary.entities, vocabulary.relations

    def entity(text: str) -> str:
        try:
            return entities.names[entities.id(text, suggest=not may_be_new)]
        except UnknownNameError:
            if not may_be_new:
                raise
        return _storable(text, "new entity")

    @cache
    def relation(text: str) -> str:
        if text in vocabulary.attributes:
            return text
        try:
            return relations.names[relations.id(text)]
        except UnknownNameError as error:
            remedy = "to add a relation, give a file of its facts to linkwell update"
            raise UnknownNameError(f"{error}; {remedy}" if may_be_new else error) from None

    def named(head: str, kind: str, tail: str) -> Fact:
        head, kind = entity(head), relation(kind if isinstance(kind, str) else "")
        is_value = kind in vocabulary.attributes
        return Fact(head, kind, _storable(tail, "value") if is_value else entity(tail))

    return [*dict.fromkeys(named(*fact) for fact in facts)]


def _storable(text: str, role: str) -> str:
    if not isinstance(text, str) or not 0 < len(text) <= MAX_NAME_LENGTH:
        raise InputError(
            f"a {role} is a text of 1 to {MAX_NAME_LENGTH:,} characters, not {text!r:.120}"
        )
    if "\x00" in text or text != text.encode(errors="replace").decode():
        raise InputError(f"the {role} {quoted(text)} has a character that no name may have")
    return str(text)


def extended(vocabulary: Vocabulary, entities: Iterable[str]) -> Vocabulary:
    """With those of the `entities` that it lacks, in their order."""
    new = [name for name in dict.fromkeys(entities) if name not in vocabulary.entities.ids]
    return replace(vocabulary, entities=vocabulary.entities.extended(new)) if new else vocabulary


def ids_of(vocabulary: Vocabulary, facts: Sequence[Fact]) -> Ids:
    """[N, 3], of facts whose names it has."""
    entities, relations = vocabulary.entities.ids, vocabulary.relations.ids
    ids = [(entities[head], relations[relation], entities[tail]) for head, relation, tail in facts]
    return np.array(ids, np.int64).reshape(-1, 3)
