"""Names in facts that are added to a graph which has its ids already."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from linkwell_core.arrays import Ids
from linkwell_core.errors import InputError, UnknownNameError, quoted
from linkwell_core.graph.facts import Fact
from linkwell_core.graph.vocabulary import Vocabulary


def by_name(vocabulary: Vocabulary, facts: Iterable[Fact], *, may_be_new: bool) -> list[Fact]:
    """Distinct, and with names in place of labels. An entity that is neither `may_be_new`."""
    entities, relations = vocabulary.entities, vocabulary.relations

    def entity(text: str) -> str:
        try:
            return entities.names[entities.id(text, suggest=not may_be_new)]
        except UnknownNameError:
            if not may_be_new:
                raise
        if "\x00" in text or text != text.encode(errors="replace").decode():
            raise InputError(f"the new entity {quoted(text)} has a character that no name may have")
        return str(text)

    @cache
    def relation(text: str) -> str:
        try:
            return relations.names[relations.id(text)]
        except UnknownNameError as error:
            remedy = "to add a relation, give a file of its facts to linkwell update"
            raise UnknownNameError(f"{error}; {remedy}" if may_be_new else error) from None

    named = (
        Fact(entity(h), relation(r if isinstance(r, str) else ""), entity(t)) for h, r, t in facts
    )
    return [*dict.fromkeys(named)]


def extended(vocabulary: Vocabulary, entities: Iterable[str]) -> Vocabulary:
    """With those of the `entities` that it lacks, in their order."""
    new = [name for name in dict.fromkeys(entities) if name not in vocabulary.entities.ids]
    return replace(vocabulary, entities=vocabulary.entities.extended(new)) if new else vocabulary


def ids_of(vocabulary: Vocabulary, facts: Sequence[Fact]) -> Ids:
    """[N, 3], of facts whose names it has."""
    entities, relations = vocabulary.entities.ids, vocabulary.relations.ids
    ids = [(entities[head], relations[relation], entities[tail]) for head, relation, tail in facts]
    return np.array(ids, np.int64).reshape(-1, 3)
