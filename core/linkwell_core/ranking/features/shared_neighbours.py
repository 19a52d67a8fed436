"""Rules miss a likeness that is spread over many rare paths. Shared neighbours show it."""

import threading

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.graph.links import Links, neighbours_of
from linkwell_core.graph.searching import at, holds
from linkwell_core.ranking.candidates import Candidates
from linkwell_core.ranking.features.block import Columns, FeatureBlock, log_count, stretched
from linkwell_core.ranking.scorer import Scorer
from linkwell_core.ranking.top_k import NO_ENTITY
from linkwell_core.system.compiling import compiled

_MAX_SAMPLED = 256  # of the query's neighbours
_SEARCH_COST = 64  # of looking one up among a candidate's neighbours, in steps of reading them all


class SharedNeighbours(FeatureBlock):
    """Under any relations. In the rarity, each counts one over its own number of neighbours."""

    names = ("is_linked", "is_own_entity", "log_shared_count", "log_shared_rarity")

    def __init__(self, scorer: Scorer, knowledge: Knowledge) -> None:
        super().__init__(scorer, knowledge)
        self._threads = threading.local()

    def __call__(self, candidates: Candidates) -> Columns:
        entities, ids = candidates.entities, candidates.ids
        if not hasattr(self._threads, "rarities"):
            self._threads.rarities = np.zeros(self.links.entity_count, np.float32)
        is_linked, count, rarity = found = np.zeros((3, *ids.shape), np.float32)
        _share(self.links, self._threads.rarities, entities, ids, found)
        return is_linked, ids == entities[:, None], log_count(count), stretched(rarity)


@compiled
def _share(links: Links, rarities: Floats, entities: Ids, ids: Ids, found: Floats) -> None:
    """`rarities` [E] are all 0 before and after."""
    for row in range(len(ids)):
        first, count = neighbours_of(links, entities[row])
        stride = max(1, (count + _MAX_SAMPLED - 1) // _MAX_SAMPLED)
        sample = links.neighbours[first : first + count : stride]
        for near in sample:
            rarities[near] = 1 / neighbours_of(links, near)[1]
        for place in range(ids.shape[1]):
            if ids[row, place] == NO_ENTITY:
                break
            start, size = neighbours_of(links, ids[row, place])
            shared = rarity = np.float32(0)
            if size <= _SEARCH_COST * len(sample):
                for other in range(size):
                    own = at(rarities, np.uint32(at(links.neighbours, start + other)))
                    shared, rarity = shared + np.float32(own > 0), rarity + own
            else:
                for near in sample:
                    is_shared = np.float32(holds(links.neighbours, start, size, near))
                    shared, rarity = shared + is_shared, rarity + is_shared * rarities[near]
            found[0, row, place] = holds(links.neighbours, first, count, ids[row, place])
            found[1, row, place], found[2, row, place] = stride * shared, stride * rarity
        for near in sample:
            rarities[near] = 0
