"""Biased random walks, as training examples for a recurrent cell."""

from dataclasses import dataclass

import numpy as np
import torch

from linkwell_core.arrays import Ids, Mask
from linkwell_core.graph.adjacency import Graph, with_reciprocals
from linkwell_training.data.batches import Batch, Examples

_WALKS_PER_LINK = 2
_MAX_PROPOSALS = 256


@dataclass(frozen=True)
class Bias:
    """How a walk chooses among the links of its entity.

    A link counts `depth` if it leads two steps from the previous entity, and else 1 - `depth`.
    With `seeds` [E], it also counts `crossing` if it leads to one, and else 1 - `crossing`.
    """

    depth: float
    crossing: float = 0.5
    seeds: Mask | None = None


class Walker:
    """Takes a step of many walks at once. A link is a fact or its reverse."""

    def __init__(self, facts: Ids, entity_count: int, relation_count: int, bias: Bias) -> None:
        links = with_reciprocals(facts, relation_count)
        self.entity_count, self.relation_count = entity_count, relation_count
        self._bias = bias
        pairs = self._pair(links[:, 0], links[:, 2])
        order = np.argsort(pairs, kind="stable")
        self.links: Ids = links[order]  # [2N, 3] of (entity, relation, next entity)
        self._pairs = pairs[order]
        self._starts = self.links[:, 0].searchsorted(np.arange(entity_count + 1))
        # Proposals already follow the preference for seeds, so that few are refused.
        weights = np.ones(len(links))
        if bias.seeds is not None:
            weights = np.where(bias.seeds[self.links[:, 2]], bias.crossing, 1 - bias.crossing)
        self._cumulative = np.concatenate([[0], weights.cumsum()])

    def walk(self, first_links: Ids, length: int, rng: np.random.Generator) -> Ids:
        """Walks [B, L, 3] that begin with the links at these positions [B]."""
        steps = [self.links[first_links]]
        for _ in range(length - 1):
            steps.append(self.links[self._next_links(steps[-1][:, 0], steps[-1][:, 2], rng)])
        return np.stack(steps, axis=1)

    def _next_links(self, previous: Ids, current: Ids, rng: np.random.Generator) -> Ids:
        """Rejection sampling, which is exact and costs the same at a hub as at a leaf."""
        depth = self._bias.depth
        chosen = self._starts[current]
        waiting = np.flatnonzero(self._starts[current + 1] - chosen > 1)
        tries = 1
        while len(waiting):
            proposed = self._propose(current[waiting, None].repeat(tries, axis=1), rng)
            is_near = self._is_near(previous[waiting, None], self.links[proposed, 2])
            chance = np.where(is_near, 1 - depth, depth) / max(depth, 1 - depth)
            accepted = rng.random(proposed.shape) < chance
            chosen[waiting] = proposed[np.arange(len(waiting)), accepted.argmax(axis=1)]
            waiting, tries = waiting[~accepted.any(axis=1)], min(4 * tries, _MAX_PROPOSALS)
        return chosen

    def _propose(self, entities: Ids, rng: np.random.Generator) -> Ids:
        starts, ends = self._starts[entities], self._starts[entities + 1]
        points = rng.uniform(self._cumulative[starts], self._cumulative[ends])
        proposed: Ids = np.minimum(self._cumulative.searchsorted(points, "right"), ends) - 1
        return proposed

    def _is_near(self, previous: Ids, following: Ids) -> Mask:
        pairs = self._pair(previous, following)
        places = self._pairs.searchsorted(pairs).clip(max=len(self._pairs) - 1)
        is_near: Mask = (self._pairs[places] == pairs) | (previous == following)
        return is_near

    def _pair(self, entities: Ids, others: Ids) -> Ids:
        return entities * self.entity_count + others


class Walks(Examples):
    """An epoch starts two fresh walks from every link; each step is a query with one answer."""

    def __init__(self, walker: Walker, length: int, batch_size: int) -> None:
        """`batch_size` counts the steps of all the walks in a batch."""
        self._walker, self._length = walker, length
        visits = np.arange(len(walker.links)).repeat(_WALKS_PER_LINK)
        degrees = np.bincount(walker.links[:, 0], minlength=walker.entity_count)
        super().__init__(degrees, visits, max(2, batch_size // length))

    def batch(self, positions: Ids, rng: np.random.Generator) -> Batch:
        walks = torch.from_numpy(self._walker.walk(positions, self._length, rng))
        entities, relations, answers = (part.contiguous() for part in walks.unbind(2))
        count = answers.numel()
        return Batch(entities, relations, torch.ones(count), torch.arange(count), answers.flatten())

    def _teaching(self, facts: Ids) -> Ids:
        graph = Graph(facts, self._walker.relation_count)
        return np.flatnonzero(graph.contains(self._walker.links))
