"""Rules miss a likeness that is spread over many rare paths. Shared neighbours show it."""

from types import MappingProxyType

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.graph.links import Links, neighbours_of
from linkwell_core.graph.searching import at, holds
from linkwell_core.ranking.candidates import Candidates
from linkwell_core.ranking.features.block import COUNT, SHARE, FeatureBlock
from linkwell_core.ranking.top_k import NO_ENTITY
from linkwell_core.system.compiling import compiled
from linkwell_core.system.scratch import zeroed

_MAX_SAMPLED = 256  # of the query's neighbours
_SEARCH_COST = 64  # of looking one up among a candidate's neighbours, in steps of reading them all


class SharedNeighbours(FeatureBlock):
    """Under any relations. In the rarity, each counts one over its own number of neighbours."""

    names = ("is_linked", "is_own_entity", "log_shared_count", "log_shared_rarity")
    logged = MappingProxyType({"log_shared_count": COUNT, "log_shared_rarity": SHARE})

    def fill(self, candidates: Candidates, found: Floats) -> None:
        rarities = zeroed(self.links.entity_count, np.float32)
        _share(self.links, rarities, candidates.entities, candidates.ids, found)


@compiled
def _share(links: Links, rarities: Floats, entities: Ids, ids: Ids, found: Floats) -> None:
    """`rarities` [E] are all 0 before and after."""
    for row in range(len(ids)):
        neighbours = neighbours_of(links, entities[row])
        stride = max(1, (len(neighbours) + _MAX_SAMPLED - 1) // _MAX_SAMPLED)
        sample = neighbours[::stride]
        for near in sample:
            rarities[near] = 1 / len(neighbours_of(links, near))
        for place in range(ids.shape[1]):
            if ids[row, place] == NO_ENTITY:
                break
            theirs = neighbours_of(links, ids[row, place])
            shared = rarity = np.float32(0)
            if len(theirs) <= _SEARCH_COST * len(sample):
                for other in range(len(theirs)):
                    own = at(rarities, np.uint32(at(theirs, other)))
                    shared, rarity = shared + np.float32(own > 0), rarity + own
            else:
                for near in sample:
                    is_shared = np.float32(holds(theirs, near))
                    shared, rarity = shared + is_shared, rarity + is_shared * rarities[near]
            found[0, row, place] = holds(neighbours, ids[row, place])
            found[1, row, place] = ids[row, place] == entities[row]
            found[2, row, place], found[3, row, place] = stride * shared, stride * rarity
        for near in sample:
            rarities[near] = 0
