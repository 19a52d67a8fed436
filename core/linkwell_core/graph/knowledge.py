"""All that is known of a graph, and the one rule for what may be offered as a new answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property, partial, reduce
from typing import Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask, Pairs
from linkwell_core.errors import InputError
from linkwell_core.graph.adjacency import Graph
from linkwell_core.graph.habits import Habits, Traits
from linkwell_core.graph.links import Links
from linkwell_core.graph.patching import patched, tidied
from linkwell_core.graph.sampling import drawn
from linkwell_core.graph.sorting import run_starts
from linkwell_core.graph.uniting import united
from linkwell_core.graph.vocabulary import Vocabulary

MAX_BATCH_SIZE = 256  # larger batches are no faster per query
_MAX_BATCH_VALUES = 2**22
_VALUES_PER_ANSWER = 4  # a known answer is listed, merged and copied
_USUAL_ANSWERS = 1024
_MIN_STRANGERS = 20  # fewer are not a graph of their own


class Kind(IntEnum):
    """Of entity."""

    LEARNT = 0
    NEWCOMER = 1  # the model has not learnt it
    STRANGER = 2  # nor any entity that it has a path to


class Base:
    """The facts that a model has learnt from."""

    def __init__(self, facts: Ids, vocabulary: Vocabulary) -> None:
        self.graph, self.vocabulary = Graph(facts, len(vocabulary.relations)), vocabulary

    @cached_property
    def links(self) -> Links:
        return self.graph.links.walkable(len(self.vocabulary.entities))

    @cached_property
    def habits(self) -> Habits:
        return Habits(self.links, self.vocabulary.types)

    @cached_property
    def holders(self) -> Ids:
        """The entities [2R] that have each relation, and each reciprocal."""
        return np.bincount(self.links.base.group_relations, minlength=2 * self.graph.relation_count)

    @cached_property
    def relation_sizes(self) -> Ids:
        return self.graph.relation_sizes()

    @cached_property
    def usual_answers(self) -> tuple[Ids, Floats]:
        """A sample of the entities, by their links, and how many each stands for."""
        degrees = self.graph.links.degrees(np.arange(len(self.vocabulary.entities)))
        ids, counts = drawn(degrees + 0.1, _USUAL_ANSWERS, np.random.default_rng(0))
        ids, same = np.unique_inverse(ids)
        return ids, np.bincount(same, counts).astype(np.float32)


@dataclass(frozen=True)
class Knowledge:
    """A base of facts, under an overlay. It never changes: `changed` gives another. Ids only grow.

    Queries are entities [B] and relations [B], with a reciprocal relation for a head query.
    """

    vocabulary: Vocabulary
    base: Base
    unwalked: (
        Links  # known too, but held out: the model has not learnt them, and no rule walks them
    )
    retracted: Links  # known to be false
    links_to_self: Mask  # [2R]: whether a relation links some entity to itself
    is_new: Mask  # [E]: the entities that the model has not learnt
    changed_links: Links | None = None

    @classmethod
    def of(cls, vocabulary: Vocabulary, facts: Ids) -> Self:
        base, nothing = Base(facts, vocabulary), Graph(facts[:0], len(vocabulary.relations)).links
        is_new = np.zeros(len(vocabulary.entities), np.bool_)
        return cls(vocabulary, base, nothing, nothing, base.graph.links_to_self, is_new)

    def overlaid(self, unwalked: Ids, retracted: Ids) -> Self:
        """The same base under these facts [N, 3], which it must not hold."""
        known, false = (Graph(facts, self.relation_count) for facts in (unwalked, retracted))
        links_to_self = self.base.graph.links_to_self | known.links_to_self
        return replace(
            self, unwalked=known.links, retracted=false.links, links_to_self=links_to_self
        )

    def changed(self, vocabulary: Vocabulary, added: Ids, retracted: Ids) -> Self:
        """After distinct facts [N, 3], with the ids of a `vocabulary` that may have grown."""
        count, either = len(vocabulary.entities), np.concatenate([added, retracted])
        return replace(
            self,
            vocabulary=vocabulary,
            unwalked=patched(self.unwalked, added[:0], either, count),
            retracted=patched(self.retracted, retracted, added, count),
            is_new=np.append(self.is_new, np.ones(count - self.entity_count, np.bool_)),
            changed_links=patched(self.links, added, retracted, count),
        )

    def tidied(self) -> Self:
        """The same knowledge, ready for more changes."""
        names = "unwalked", "retracted", "changed_links"
        return replace(self, **{n: tidied(own) for n in names if (own := getattr(self, n))})  # type: ignore[arg-type]

    def __len__(self) -> int:
        return sum(links.fact_count for links in self._known)

    @property
    def links(self) -> Links:
        """What rules walk, and evidence quotes."""
        return self.changed_links or self.base.links

    @property
    def graph(self) -> Graph:
        """Of those links."""
        if not self.changed_links:
            return self.base.graph
        return Graph(self.links.facts(), self.relation_count)

    @property
    def entity_count(self) -> int:
        return len(self.vocabulary.entities)

    @property
    def relation_count(self) -> int:
        return len(self.vocabulary.relations)

    def excluded(self, entities: Ids, relations: Ids) -> Pairs:
        """What is never a new answer: that which is known, and that which is barred."""
        graphs = *self._known, self.retracted
        return united(graphs, entities, relations, self._bars_own[relations])

    def barred(self, entities: Ids, relations: Ids) -> Pairs:
        """What is never offered at all: a retracted answer, and the query's own entity unless its
        relation links some entity to itself.
        """
        bars_own = self._bars_own[relations]
        if self.changed_links:  # an added fact is known, whatever the model has seen
            bars_own &= ~self.links.contains(np.column_stack([entities, relations, entities]))
        return united([self.retracted], entities, relations, bars_own)

    def bars(self, facts: Ids) -> Mask:
        """Whether each of `facts` [N, 3] is never offered."""
        rows, barred = self.barred(facts[:, 0], facts[:, 1])
        return np.isin(np.arange(len(facts)), rows[barred == facts[rows, 2]])

    def reversed(self, links: Ids) -> Ids:
        """`links` [N, 3] of (entity, relation, answer), as asked from their other end."""
        return np.column_stack([links[:, 2], self.reciprocals(links[:, 1]), links[:, 0]])

    def reciprocals(self, relations: Ids) -> Ids:
        return self.base.graph.reciprocals(relations)

    def as_facts(self, links: Ids) -> Ids:
        return np.where(links[:, 1, None] < self.relation_count, links, self.reversed(links))

    def contains(self, facts: Ids) -> Mask:
        return reduce(np.logical_or, (links.contains(facts) for links in self._known))

    def answers(self, entities: Ids, relations: Ids) -> Pairs:
        """The known ones."""
        return united(self._known, entities, relations)

    def answer_counts(self, entities: Ids, relations: Ids) -> Ids:
        return reduce(np.add, (links.answer_counts(entities, relations) for links in self._known))

    def answer_count(self, entity: int, relation: int) -> int:
        return int(self.answer_counts(np.array([entity]), np.array([relation]))[0])

    def seen_answers(self, relation: int) -> Ids:
        """The entities that answer any query of `relation`, sorted."""
        if relation not in self._seen:
            reciprocals = self.reciprocals(np.array([relation])).repeat(self.entity_count)
            counts = self.answer_counts(np.arange(self.entity_count), reciprocals)
            self._seen[relation] = np.flatnonzero(counts)
        return self._seen[relation]

    def usual_holders(self, relation: int, least_share: float) -> Ids:
        return self.base.habits.usual_holders(self._traits, relation, least_share)

    def degrees(self, entities: Ids) -> Ids:
        return reduce(np.add, (links.degrees(entities) for links in self._known))

    @cached_property
    def all_degrees(self) -> Ids:
        return self.degrees(np.arange(self.entity_count))

    @cached_property
    def has_new(self) -> bool:
        return bool(self.is_new.any())

    def kinds(self, entities: Ids) -> Ids:
        kinds = self.is_new[entities].astype(np.int64)
        if kinds.any():
            new = np.unique(entities[kinds > 0])
            links = self.links.of_entities(new)
            if len(np.unique(links[~self.is_new[links[:, 2]], 0])) < len(new):
                kinds += self.is_stranger[entities]
        return kinds

    @cached_property
    def is_stranger(self) -> Mask:
        if self.is_new.all():
            return self.is_new
        links, is_apart = self.links.of_entities(np.flatnonzero(self.is_new)), self.is_new.copy()
        while (is_joined := ~is_apart[links[:, 2]]).any():
            is_apart[links[is_joined, 0]] = False
            links = links[is_apart[links[:, 0]]]
        strangers = np.unique(links[:, 0])
        is_apart[:] = False
        is_apart[strangers] = len(strangers) >= _MIN_STRANGERS
        return is_apart

    def matching(self, types: Sequence[str], names: Sequence[str]) -> Ids | None:
        """Those with any of `types` and among `names`, sorted. None if neither is given."""
        entities, known_types, filters = self.vocabulary.entities, self.vocabulary.types, []
        if types:
            if not known_types.members:
                raise InputError("this graph has no types; give some with --labels")
            kinds = set(map(known_types.names.id, types))
            filters.append(np.concatenate([known_types.members[kind] for kind in kinds]))
        if names:
            filters.append(np.array([*map(entities.id, names)]))
        filters = [own[run_starts(own)] for own in (np.sort(own, kind="stable") for own in filters)]
        return reduce(partial(np.intersect1d, assume_unique=True), filters) if filters else None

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
    def _known(self) -> list[Links]:
        # Making the base walkable takes long, and looking answers up does not need it.
        walked = self.changed_links or self.base.graph.links
        return [walked, self.unwalked] if self.unwalked.fact_count else [walked]

    @cached_property
    def _bars_own(self) -> Mask:
        return ~self.links_to_self

    @cached_property
    def _seen(self) -> dict[int, Ids]:
        return {}

    @cached_property
    def _traits(self) -> Traits:
        return Traits.of(self.links, self.vocabulary.types)
