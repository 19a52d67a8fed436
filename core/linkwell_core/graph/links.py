"""The graph as arrays that compiled code can walk."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkwell_core.arrays import Ids, Mask
from linkwell_core.errors import DamagedError
from linkwell_core.graph.adjacency import Graph
from linkwell_core.graph.sorting import run_starts, sorted_pairs
from linkwell_core.native.library import LinkArrays, addresses

_ENTITIES_AT_ONCE = 2**15


def firsts(owners: NDArray[Any], owner_count: int) -> Ids:
    """Where each owner's items start once they are sorted by owner, and then their number."""
    return np.concatenate([[0], np.bincount(owners, minlength=owner_count).cumsum()])


class Links:
    """A graph of distinct facts, with each entity's groups and neighbours. It shares the arrays."""

    def __init__(self, graph: Graph, entity_count: int) -> None:
        answers, size = graph.all_answers, 2 * graph.relation_count
        self.graph, self.entity_count, self.relation_count = graph, entity_count, size // 2
        first_group = graph.keys.searchsorted(np.arange(entity_count + 1) * size)
        if graph.keys.min(initial=0) < 0 or answers.max(initial=0) >= entity_count:
            raise DamagedError("a stored fact has an id that belongs to no name")
        first_answer = graph.firsts[first_group]
        self.degrees = np.diff(first_answer)
        # Kept, because `arrays` holds only their addresses.
        self._arrays = (
            first_group,
            (graph.keys % size).astype(np.int32),
            graph.firsts,
            answers,
            *_neighbours(first_answer, answers),
        )
        self.arrays = LinkArrays((entity_count, self.relation_count), addresses(*self._arrays))

    def some_answers(self, entities: Ids, relations: Ids, count: int) -> tuple[Ids, Mask]:
        """Evenly spaced answers [B, count], repeated if there are fewer, and who has any [B]."""
        starts, sizes = self.graph.spans(entities, relations)
        spaced = np.arange(count) * sizes[:, None] // count
        return self.graph.all_answers[starts[:, None] + spaced].astype(np.int64), sizes > 0

    def shuffled_starts(self) -> tuple[Ids, Ids]:
        """Each relation's entities in a fixed random order, after where each relation's begin."""
        relations = self._arrays[1].astype(np.int64)
        shuffled = np.random.default_rng(0).permutation(len(relations))
        order = shuffled[sorted_pairs(relations[shuffled], np.arange(len(shuffled)))[1]]
        size = 2 * self.relation_count
        return firsts(relations, size), self.graph.keys[order] // size


def _neighbours(first_answer: Ids, answers: NDArray[np.int32]) -> tuple[Ids, NDArray[np.int32]]:
    """Each entity's distinct answers, whatever the relation, after where each one's begin."""
    counts, neighbours = [], []
    for start in range(0, len(first_answer) - 1, _ENTITIES_AT_ONCE):
        bounds = first_answer[start : start + _ENTITIES_AT_ONCE + 1]
        owners = np.arange(len(bounds) - 1).repeat(np.diff(bounds))
        pairs = np.sort(owners << 32 | answers[bounds[0] : bounds[-1]])
        pairs = pairs[run_starts(pairs)]
        counts.append(np.bincount(pairs >> 32, minlength=len(bounds) - 1))
        neighbours.append(pairs.astype(np.int32))
    return np.concatenate([[0], *counts]).cumsum(), np.concatenate(neighbours)
