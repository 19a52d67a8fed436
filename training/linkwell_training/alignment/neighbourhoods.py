"""One graph as the sparse matrices that propagation multiplies."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from linkwell_core.arrays import Floats, Ids
from linkwell_core.graph.adjacency import with_reciprocals
from linkwell_training.alignment.graphs import Side

Sparse = sparse.csr_array


def sparse_of(values: ArrayLike, rows: Ids, columns: Ids, shape: tuple[int, int]) -> Sparse:
    """Values at the same place are added."""
    filled = np.broadcast_to(np.asarray(values, np.float32), rows.shape)
    return sparse.coo_array((filled, (rows, columns)), shape).tocsr()


def unit_rows(vectors: Floats) -> Floats:
    units: Floats = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)
    return units


class Neighbourhoods:
    """A *role* is a way of being linked: to a given neighbour, by a given relation and direction.

    Sharing a rare neighbour or role says more than sharing a common one, so each has a weight:
    its inverse document frequency.
    """

    def __init__(self, side: Side) -> None:
        self.size, self.relation_count = len(side), 2 * side.relation_count
        self.links = with_reciprocals(side.facts, side.relation_count)
        entities, relations, others = self.links.T
        self.log_degrees = np.log(np.bincount(entities), dtype=np.float32)

        adjacent = sparse_of(1, entities, others, (self.size, self.size)).sign()
        counts = np.diff(adjacent.indptr)
        self._rarity = self._rarity_of(counts)
        self.neighbours: Sparse = (adjacent * self._rarity).tocsr()  # [E, E]
        self._spread = (adjacent * counts.astype(np.float32) ** -0.5).tocsr()

        keys, roles, counts = np.unique(
            others * self.relation_count + relations, return_inverse=True, return_counts=True
        )
        role_neighbours, self.role_relations = np.divmod(keys, self.relation_count)
        self.role_starts = role_neighbours.searchsorted(np.arange(self.size + 1))
        self.roles = sparse_of(
            self._rarity_of(counts)[roles], entities, roles, (self.size, len(keys))
        )

        self.relations = sparse_of(1, entities, relations, (self.size, self.relation_count))
        self.relations.data = 1 + np.log(self.relations.data)

    def spread(self, labels: Floats) -> tuple[Floats, Floats]:
        """Unit vectors [E, D] of the `labels` [E, D] that lie two steps away, and three."""
        near = self.neighbours @ labels
        damping = 1 / (np.linalg.norm(near, axis=1) + 1)
        # An entity's own label comes back from each neighbour, and would confirm a wrong match.
        echo = (self._spread @ damping * self._rarity)[:, None] * labels
        second = unit_rows(self._spread @ (near * damping[:, None]) - echo)
        return second, unit_rows(self._spread @ second)

    def _rarity_of(self, counts: Ids) -> Floats:
        rarity: Floats = (1 - np.log(counts) / np.log(self.size + 1)).astype(np.float32)
        return rarity
