"""Attributes and text together, and how they change with the graph.

A value arrives like a fact, as (entity, attribute, value).
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from linkwell_core.arrays import Ids, Mask
from linkwell_core.graph.facts import Fact
from linkwell_core.graph.vocabulary import Names
from linkwell_core.side.attributes import Attributes
from linkwell_core.side.columns import Values
from linkwell_core.side.text import Text
from linkwell_core.side.words import LABEL, SYNONYMS, Passage

_Changes = Mapping[tuple[str, str], bool]  # whether an attribute's value was added, or retracted


@dataclass(frozen=True)
class SideInformation:
    """It never changes: `changed` gives another."""

    attributes: Attributes | None = None
    text: Text | None = None
    texts: tuple[str, ...] = ()  # the attributes that are read as text, in order
    changes: Mapping[int, _Changes] = field(default_factory=dict)  # by entity

    def __bool__(self) -> bool:
        return bool(self.attributes or self.text)

    def describes(self, entities: Ids) -> Mask:
        """Whether each has been given a value."""
        given = (any(self.changes.get(entity, {}).values()) for entity in entities.tolist())
        return np.fromiter(given, np.bool_)

    def changed(
        self, names: Names, added: Sequence[Fact], retracted: Sequence[Fact], new: Ids
    ) -> tuple[Self, Ids]:
        """After distinct values, and with some `new` entities. Also gives all that it touched."""
        touched: dict[int, dict[tuple[str, str], bool]] = {entity: {} for entity in new.tolist()}
        for values, is_added in ((added, True), (retracted, False)):
            for name, attribute, value in values:
                own = touched.setdefault(names.ids[name], {**self.changes.get(names.ids[name], {})})
                own[attribute, value] = is_added
        entities, (attributes, text) = np.array([*touched], np.int64), (self.attributes, self.text)
        if not (touched and self):
            return self, entities
        given, false = ([_values(own, kind) for own in touched.values()] for kind in (True, False))
        if attributes and (added or retracted):
            attributes = attributes.changed(entities, given, false)
        if text:
            passages = [self._passage(names, *pair) for pair in zip(touched, given, strict=True)]
            text = text.changed(entities, passages)
        changes = {**self.changes, **{entity: own for entity, own in touched.items() if own}}
        return replace(self, attributes=attributes, text=text, changes=changes), entities

    def without(self, entities: Ids) -> Self:
        """As if nothing were known of them."""
        attributes, text = self.attributes, self.text
        attributes = attributes and replace(attributes, rows=attributes.rows.without(entities))
        return replace(self, attributes=attributes, text=text and text.without(entities))

    def fit(self, entity_count: int) -> bool:
        """Whether compiled code could read it safely."""
        return all(own is None or own.fit(entity_count) for own in (self.attributes, self.text))

    def _passage(self, names: Names, entity: int, values: Values) -> Passage | None:
        if entity < len(names.learnt) and values.keys().isdisjoint((LABEL, SYNONYMS, *self.texts)):
            return None
        name = names.names[entity]
        return Passage.of(name, names.labels.get(name, ()), values, self.texts)


NOTHING_BESIDE = SideInformation()


def _values(changes: _Changes, is_added: bool) -> Values:
    values = defaultdict(list)
    for attribute, value in sorted(key for key, own in changes.items() if own == is_added):
        values[attribute].append(value)
    return values
