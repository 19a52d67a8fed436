"""The graph as arrays that compiled code can walk."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkwell_core.arrays import Ids, Mask
from linkwell_core.errors import DamagedError
from linkwell_core.graph import with_reciprocals
from linkwell_core.paths.library import LinkArrays


def firsts(owners: NDArray[Any], owner_count: int) -> Ids:
    """Where each owner's items start once they are sorted by owner, and then their number."""
    return np.concatenate([[0], np.bincount(owners, minlength=owner_count).cumsum()])


class Links:
    """Distinct facts and their reverses, in groups: the answers of one entity and relation."""

    def __init__(self, facts: Ids, entity_count: int, relation_count: int) -> None:
        if ((facts < 0) | (facts >= [entity_count, relation_count, entity_count])).any():
            raise DamagedError("a stored fact has an id that belongs to no name")
        self.facts, self.entity_count, self.relation_count = facts, entity_count, relation_count
        entities, relations, answers = with_reciprocals(facts, relation_count).T
        keys = entities * (2 * relation_count) + relations
        order = np.lexsort((answers, keys))
        self._keys, self._sizes = np.unique(keys, return_counts=True)
        self._owners, self._relations = np.divmod(self._keys, 2 * relation_count)
        self.degrees = np.bincount(entities, minlength=entity_count)
        pairs = np.sort(entities * entity_count + answers)
        sources, neighbours = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], entity_count)
        self._firsts = np.concatenate([[0], self._sizes.cumsum()])
        self._answers = answers[order].astype(np.int32)
        # Kept, because `arrays` holds only their addresses.
        self._arrays = (
            firsts(self._owners, entity_count),
            self._relations.astype(np.int32),
            self._firsts,
            self._answers,
            firsts(sources, entity_count),
            neighbours.astype(np.int32),
        )
        addresses = tuple(array.ctypes.data for array in self._arrays)
        self.arrays = LinkArrays((entity_count, relation_count), addresses)

    def answer_counts(self, entities: Ids, relations: Ids) -> Ids:
        return self._groups(entities, relations)[1]

    def some_answers(self, entities: Ids, relations: Ids, count: int) -> tuple[Ids, Mask]:
        """Evenly spaced answers [B, count], repeated if there are fewer, and who has any [B]."""
        places, sizes = self._groups(entities, relations)
        spaced = np.arange(count) * sizes[:, None] // count
        return self._answers[self._firsts[places, None] + spaced].astype(np.int64), sizes > 0

    def shuffled_starts(self) -> tuple[Ids, Ids]:
        """Each relation's entities in a fixed random order, after where each relation's begin."""
        order = np.lexsort((np.random.default_rng(0).random(len(self._keys)), self._relations))
        return firsts(self._relations, 2 * self.relation_count), self._owners[order]

    def _groups(self, entities: Ids, relations: Ids) -> tuple[Ids, Ids]:
        """Each query's group and its size. A query with no answer gets some group, and size 0."""
        keys = entities * (2 * self.relation_count) + relations
        places = self._keys.searchsorted(keys).clip(max=len(self._keys) - 1)
        return places, np.where(self._keys[places] == keys, self._sizes[places], 0)
