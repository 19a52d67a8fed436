"""Walks a query's rules, for candidates and their features. Fitting and serving both call this."""

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.graph.links import Links, firsts
from linkwell_core.native.library import library
from linkwell_core.ranking.top_k import Excluded
from linkwell_core.rules.rules import Rules, reversed_bodies

# The most paths that one step of one rule keeps. With the rules' number, it bounds a query's work.
WALK_WIDTH = 256


class PathFeatures:
    def __init__(self, links: Links, rules: Rules) -> None:
        count = links.relation_count
        self._links = links
        relations = np.concatenate([rules.relations, rules.relations + count])
        bodies = np.concatenate([rules.bodies, reversed_bodies(rules.bodies, count)])
        hit_rates = rules.hit_rates.T.ravel()
        order = np.lexsort((*bodies.T[::-1], relations))
        order = order[hit_rates[order] > 0]
        self._rules = (
            firsts(relations[order], 2 * count),
            bodies[order],
            np.tile(rules.strengths, 2)[order],
            hit_rates[order],
        )

    def fill(
        self, entities: Ids, relations: Ids, excluded: Excluded, pools: Ids, features: Floats
    ) -> None:
        """Replace the padding of `pools` [B, P] with the rules' best candidates, none of them
        `excluded`, and write the first columns of `features` [B, P, F].
        """
        rows, barred = excluded
        library().describe_pools(
            self._links.arrays,
            *self._rules,
            WALK_WIDTH,
            len(entities),
            entities,
            relations,
            rows.searchsorted(np.arange(len(entities) + 1)),
            barred,
            pools.shape[1],
            pools,
            features.shape[2],
            features,
        )
