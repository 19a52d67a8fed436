"""The graph as arrays that compiled code can walk.

A link is a fact or its reverse. A group is an entity's links under one relation. Any id may be
asked about: one that has no link, or no name, has no answers.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from linkwell_core.arrays import Ids, Mask, SmallIds
from linkwell_core.errors import DamagedError
from linkwell_core.graph.searching import at, holds, last_up_to
from linkwell_core.graph.sorting import run_starts
from linkwell_core.system.compiling import compiled, inlined, viewing

_ENTITIES_AT_ONCE = 2**15
_SPARSE_BELOW = 6  # facts for each entity


class Layer(NamedTuple):
    """The links of N entities, and then of one that has none.

    Each `first_` array says where an owner's part of the next array begins.
    """

    first_group: Ids  # [N + 2]
    group_relations: SmallIds
    first_answer: Ids  # of each group
    answers: SmallIds  # rising within a group
    first_neighbour: Ids  # [N + 2]
    neighbours: SmallIds  # an entity's distinct answers, whatever the relation

    @classmethod
    def with_room(cls, entities: int, groups: int, answers: int) -> Self:
        first_group, first_neighbour = np.zeros((2, entities + 2), np.int64)
        relations, own, near = (np.empty(size, np.int32) for size in (groups, answers, answers))
        return cls(
            first_group, relations, np.zeros(groups + 1, np.int64), own, first_neighbour, near
        )

    def owners(self) -> Ids:
        """Of the groups."""
        return np.arange(len(self.first_group) - 1).repeat(np.diff(self.first_group))


class Links(NamedTuple):
    """A base, and a patch with all the links of the entities that have changed since."""

    relation_count: int  # without the reciprocals
    entity_count: int
    fact_count: int
    base: Layer
    patch: Layer = Layer.with_room(0, 0, 0)
    slots: SmallIds = np.empty(0, np.int32)  # each entity's place in the patch, or -1

    @classmethod
    def of_groups(cls, keys: Ids, firsts: Ids, answers: SmallIds, relation_count: int) -> Self:
        """As `Graph` has them. They have no neighbours until they are made `walkable`."""
        size, count = 2 * relation_count, int(answers.max(initial=-1)) + 1
        first_group = keys.searchsorted(np.arange(count + 2) * size)
        groups = first_group, (keys % size).astype(np.int32), firsts, answers
        layer = Layer(*groups, np.zeros(count + 2, np.int64), answers[:0])
        return cls(relation_count, count, len(answers) // 2, layer)

    def walkable(self, entity_count: int) -> Self:
        base = self.base
        if self.entity_count > entity_count or base.first_group[0]:
            raise DamagedError("a stored fact has an id that belongs to no name")
        near = _neighbours(base.first_answer[base.first_group], base.answers)
        return self._replace(entity_count=entity_count, base=Layer(*base[:4], *near))

    @property
    def is_sparse(self) -> bool:
        """Then few paths leave an entity, so that a query can afford to follow them all."""
        return self.fact_count < _SPARSE_BELOW * self.entity_count

    def answer_counts(self, entities: Ids, relations: Ids) -> Ids:
        counts = np.empty(len(entities), np.int64)
        _count_answers(self, plain(entities), plain(relations), counts)
        return counts

    def contains(self, links: Ids) -> Mask:
        """Whether it has each of `links` [N, 3]."""
        found = np.empty(len(links), np.bool_)
        _find(self, plain(links), found)
        return found

    def degrees(self, entities: Ids) -> Ids:
        degrees = np.empty(entities.size, np.int64)
        _count_links(self, plain(entities.ravel()), degrees)
        return degrees.reshape(entities.shape)

    def of_entities(self, entities: Ids) -> Ids:
        """All their links [N, 3], in their order."""
        links = np.empty((self.degrees(entities).sum(), 3), np.int64)
        _list_links(self, plain(entities), links)
        return links

    def facts(self) -> Ids:
        links = self.of_entities(np.arange(self.entity_count))
        facts: Ids = links[links[:, 1] < self.relation_count]
        return facts


def firsts(owners: NDArray[Any], owner_count: int) -> Ids:
    """Where each owner's items start once they are sorted by owner, and then their number."""
    return np.concatenate([[0], np.bincount(owners, minlength=owner_count).cumsum()])


def plain(ids: Ids) -> Ids:
    """Of one type, so that nothing is compiled twice."""
    is_plain = ids.dtype == np.int64 and ids.flags.c_contiguous and ids.flags.writeable
    return ids if is_plain else np.array(ids, np.int64, order="C")


def _neighbours(first_answer: Ids, answers: SmallIds) -> tuple[Ids, SmallIds]:
    counts, neighbours = [], []
    for start in range(0, len(first_answer) - 1, _ENTITIES_AT_ONCE):
        bounds = first_answer[start : start + _ENTITIES_AT_ONCE + 1]
        owners = np.arange(len(bounds) - 1).repeat(np.diff(bounds))
        pairs = np.sort(owners << 32 | answers[bounds[0] : bounds[-1]])
        pairs = pairs[run_starts(pairs)]
        counts.append(np.bincount(pairs >> 32, minlength=len(bounds) - 1))
        neighbours.append(pairs.astype(np.int32))
    return np.concatenate([[0], *counts]).cumsum(), np.concatenate(neighbours)


@inlined
def is_patched(links: Links, entity: int) -> bool:
    return np.uint64(entity) < np.uint64(len(links.slots)) and at(links.slots, entity) >= 0  # type: ignore[return-value]


@inlined
def located(links: Links, entity: int) -> tuple[Layer, int]:
    """The layer that has an entity's links, and its place there."""
    if is_patched(links, entity):
        return links.patch, np.int64(at(links.slots, entity))  # type: ignore[return-value]
    last = np.uint64(len(links.base.first_group) - 2)
    return links.base, np.int64(min(np.uint64(entity), last))  # type: ignore[return-value]


@inlined
def groups_of(links: Links, entity: int) -> tuple[Layer, int, int]:
    """Their layer, and where they begin and end in it."""
    layer, place = located(links, entity)
    return layer, at(layer.first_group, place), at(layer.first_group, place + 1)


@viewing
def answers_in(layer: Layer, group: int) -> SmallIds:
    return layer.answers[at(layer.first_answer, group) : at(layer.first_answer, group + 1)]


@inlined
def span_of(links: Links, entity: int, relation: int) -> tuple[Layer, int, int]:
    """The layer of a query's answers, where they start in it, and how many there are."""
    layer, first, end = groups_of(links, entity)
    if first == end:
        return layer, 0, 0
    group = last_up_to(layer.group_relations, first, end - first, relation)
    start = at(layer.first_answer, group)
    size = at(layer.first_answer, group + 1) - start
    return layer, start, size * (at(layer.group_relations, group) == relation)


@viewing
def answers_of(links: Links, entity: int, relation: int) -> SmallIds:
    layer, start, size = span_of(links, entity, relation)
    return layer.answers[start : start + size]


@viewing
def neighbours_of(links: Links, entity: int) -> SmallIds:
    layer, place = located(links, entity)
    return layer.neighbours[at(layer.first_neighbour, place) : at(layer.first_neighbour, place + 1)]


@inlined
def degree_of(links: Links, entity: int) -> int:
    layer, first, end = groups_of(links, entity)
    return at(layer.first_answer, end) - at(layer.first_answer, first)  # type: ignore[no-any-return]


@inlined
def reciprocal_of(links: Links, relation: int) -> int:
    count = links.relation_count
    return relation + count if relation < count else relation - count


@compiled
def _count_answers(links: Links, entities: Ids, relations: Ids, counts: Ids) -> None:
    for row in range(len(entities)):
        counts[row] = len(answers_of(links, entities[row], relations[row]))


@compiled
def _find(links: Links, wanted: Ids, found: Mask) -> None:
    for row in range(len(wanted)):
        found[row] = holds(answers_of(links, wanted[row, 0], wanted[row, 1]), wanted[row, 2])


@compiled
def _count_links(links: Links, entities: Ids, degrees: Ids) -> None:
    for row in range(len(entities)):
        degrees[row] = degree_of(links, entities[row])


@compiled
def _list_links(links: Links, entities: Ids, listed: Ids) -> None:
    count = 0
    for entity in entities:
        layer, first, end = groups_of(links, entity)
        for group in range(first, end):
            for answer in answers_in(layer, group):
                own = listed[count]
                own[0], own[1], own[2] = entity, layer.group_relations[group], answer
                count += 1
