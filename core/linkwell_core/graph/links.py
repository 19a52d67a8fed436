"""The graph as arrays that compiled code can walk."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from linkwell_core.arrays import Ids, SmallIds
from linkwell_core.errors import DamagedError
from linkwell_core.graph.adjacency import Graph
from linkwell_core.graph.searching import at, last_up_to
from linkwell_core.graph.sorting import run_starts
from linkwell_core.system.compiling import inlined

_ENTITIES_AT_ONCE = 2**15


class Links(NamedTuple):
    """A link is a fact or its reverse. A group is an entity's links under one relation.

    Each `first_` array says where an owner's part of the next array begins.
    """

    relation_count: int  # without the reciprocals
    first_group: Ids  # [E + 1]
    group_relations: SmallIds
    first_answer: Ids  # of each group
    answers: SmallIds  # rising within a group
    first_neighbour: Ids  # [E + 1]
    neighbours: SmallIds  # an entity's distinct answers, whatever the relation

    @classmethod
    def of(cls, graph: Graph, entity_count: int) -> Self:
        """It shares the largest arrays with `graph`, whose facts must be distinct."""
        answers, size = graph.all_answers, 2 * graph.relation_count
        if graph.keys.min(initial=0) < 0 or answers.max(initial=0) >= entity_count:
            raise DamagedError("a stored fact has an id that belongs to no name")
        first_group = graph.keys.searchsorted(np.arange(entity_count + 1) * size)
        groups = first_group, (graph.keys % size).astype(np.int32), graph.firsts, answers
        return cls(size // 2, *groups, *_neighbours(graph.firsts[first_group], answers))

    @property
    def entity_count(self) -> int:
        return len(self.first_group) - 1


def firsts(owners: NDArray[Any], owner_count: int) -> Ids:
    """Where each owner's items start once they are sorted by owner, and then their number."""
    return np.concatenate([[0], np.bincount(owners, minlength=owner_count).cumsum()])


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
def answers_of(links: Links, entity: int, relation: int) -> tuple[int, int]:
    """Where they start in `links.answers`, and how many there are."""
    first = at(links.first_group, entity)
    count = at(links.first_group, entity + 1) - first
    if count == 0:
        return 0, 0
    group = last_up_to(links.group_relations, first, count, relation)
    start = at(links.first_answer, group)
    size = at(links.first_answer, group + 1) - start
    return start, size * (at(links.group_relations, group) == relation)


@inlined
def neighbours_of(links: Links, entity: int) -> tuple[int, int]:
    """Where they start in `links.neighbours`, and how many there are."""
    start = at(links.first_neighbour, entity)
    return start, at(links.first_neighbour, entity + 1) - start


@inlined
def reciprocal_of(links: Links, relation: int) -> int:
    count = links.relation_count
    return relation + count if relation < count else relation - count
