"""All that is known of a graph, and the one rule for what may be offered as a new answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np

from linkwell_core.arrays import Ids, Mask, Pairs
from linkwell_core.errors import InputError
from linkwell_core.graph.adjacency import Graph, merged
from linkwell_core.graph.habits import Habits
from linkwell_core.graph.links import Links
from linkwell_core.graph.vocabulary import Vocabulary

MAX_BATCH_SIZE = 256  # larger batches are no faster per query
_MAX_BATCH_VALUES = 2**22
_VALUES_PER_ANSWER = 4  # a known answer is listed, merged and copied


class Base:
    """The facts that a model has learnt from. Rules walk only these."""

    def __init__(self, facts: Ids, vocabulary: Vocabulary) -> None:
        self.graph, self.vocabulary = Graph(facts, len(vocabulary.relations)), vocabulary

    @cached_property
    def links(self) -> Links:
        return Links.of(self.graph, len(self.vocabulary.entities))

    @cached_property
    def habits(self) -> Habits:
        return Habits(self.links, self.vocabulary.types)


@dataclass(frozen=True)
class Knowledge:
    """A base of facts, under a small overlay. It never changes: `overlaid` gives another.

    Queries are entities [B] and relations [B], with a reciprocal relation for a head query.
    """

    vocabulary: Vocabulary
    base: Base
    added: Graph  # known too, though the model has not learnt from them
    retracted: Graph  # known to be false

    @classmethod
    def of(cls, vocabulary: Vocabulary, facts: Ids) -> Self:
        nothing = Graph(facts[:0], len(vocabulary.relations))
        return cls(vocabulary, Base(facts, vocabulary), nothing, nothing)

    def overlaid(self, added: Ids, retracted: Ids) -> Self:
        """The same base under these facts [N, 3], which it must not hold."""
        count = self.relation_count
        return replace(self, added=Graph(added, count), retracted=Graph(retracted, count))

    def __len__(self) -> int:
        return sum(map(len, self._known))

    @property
    def entity_count(self) -> int:
        return len(self.vocabulary.entities)

    @property
    def relation_count(self) -> int:
        return len(self.vocabulary.relations)

    def excluded(self, entities: Ids, relations: Ids) -> Pairs:
        """What is never a new answer: that which is known, and that which is barred."""
        known = (graph.answers(entities, relations) for graph in self._known)
        return merged(*known, self.barred(entities, relations))

    def barred(self, entities: Ids, relations: Ids) -> Pairs:
        """What is never offered at all: a retracted answer, and the query's own entity unless its
        relation links some entity to itself.
        """
        rows = np.flatnonzero(~self._links_to_self[relations])
        own = rows, entities[rows]
        return merged(own, self.retracted.answers(entities, relations)) if self.retracted else own

    def bars(self, facts: Ids) -> Mask:
        """Whether each of `facts` [N, 3] is never offered."""
        rows, barred = self.barred(facts[:, 0], facts[:, 1])
        return np.isin(np.arange(len(facts)), rows[barred == facts[rows, 2]])

    def reversed(self, links: Ids) -> Ids:
        """`links` [N, 3] of (entity, relation, answer), as asked from their other end."""
        reciprocals = self.base.graph.reciprocals(links[:, 1])
        return np.column_stack([links[:, 2], reciprocals, links[:, 0]])

    def as_facts(self, links: Ids) -> Ids:
        return np.where(links[:, 1, None] < self.relation_count, links, self.reversed(links))

    def contains(self, facts: Ids) -> Mask:
        return reduce(np.logical_or, (graph.contains(facts) for graph in self._known))

    def answers(self, entities: Ids, relations: Ids) -> Pairs:
        """The known ones."""
        return merged(*(graph.answers(entities, relations) for graph in self._known))

    def answer_counts(self, entities: Ids, relations: Ids) -> Ids:
        return reduce(np.add, (graph.answer_counts(entities, relations) for graph in self._known))

    def answer_count(self, entity: int, relation: int) -> int:
        return int(self.answer_counts(np.array([entity]), np.array([relation]))[0])

    def seen_answers(self, relation: int) -> Ids:
        """The entities that answer any query of `relation`, sorted."""
        return reduce(np.union1d, (graph.seen_answers(relation) for graph in self._known))

    @cached_property
    def degrees(self) -> Ids:
        return reduce(np.add, (graph.degrees(self.entity_count) for graph in self._known))

    @cached_property
    def relation_sizes(self) -> Ids:
        """The facts [2R] of each relation, and of each reciprocal."""
        return reduce(np.add, (graph.relation_sizes() for graph in self._known))

    def matching(self, types: Sequence[str], names: Sequence[str]) -> Ids | None:
        """The entities that have any of `types` and are among `names`. None if neither is given."""
        entities, known_types, filters = self.vocabulary.entities, self.vocabulary.types, []
        if types:
            if not known_types.members:
                raise InputError("this graph has no types; give some with --labels")
            kinds = set(map(known_types.names.id, types))
            filters.append(np.concatenate([known_types.members[kind] for kind in kinds]))
        if names:
            filters.append(np.array([*map(entities.id, names)]))
        return reduce(np.intersect1d, filters) if filters else None

    def batches(self, entities: Ids, relations: Ids, depth: int) -> Iterator[slice]:
        """Parts of the queries whose answers, and `depth` more values each, take bounded memory."""
        if len(entities) == 1:
            yield slice(1)
            return
        totals = (_VALUES_PER_ANSWER * self.answer_counts(entities, relations) + depth).cumsum()
        start = 0
        while start < len(totals):
            room = _MAX_BATCH_VALUES + (totals[start - 1] if start else 0)
            fitting = int(totals.searchsorted(room, "right"))
            end = min(start + MAX_BATCH_SIZE, max(start + 1, fitting))
            yield slice(start, end)
            start = end

    @cached_property
    def _known(self) -> list[Graph]:
        return [self.base.graph, self.added] if self.added else [self.base.graph]

    @cached_property
    def _links_to_self(self) -> Mask:
        return self.base.graph.links_to_self | self.added.links_to_self
