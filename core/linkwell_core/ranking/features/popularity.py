"""How well connected a candidate is, and how often it answers the query's relation."""

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.graph.links import (
    Links,
    answers_of,
    degree_of,
    groups_of,
    neighbours_of,
    reciprocal_of,
)
from linkwell_core.ranking.candidates import Candidates
from linkwell_core.ranking.features.block import Columns, FeatureBlock, log_count
from linkwell_core.ranking.top_k import NO_ENTITY
from linkwell_core.system.compiling import compiled


class Popularity(FeatureBlock):
    names = (
        "log_degree",
        "log_neighbours",
        "log_relations",
        "log_popularity",
        "never_answers",
        "popularity_share",
    )

    def __call__(self, candidates: Candidates) -> Columns:
        degree, _, _, popularity = counts = np.zeros((4, *candidates.ids.shape), np.float32)
        _count(self.links, candidates.relations, candidates.ids, counts)
        return *log_count(counts), popularity == 0, popularity / (1 + degree)


@compiled
def _count(links: Links, relations: Ids, ids: Ids, counts: Floats) -> None:
    for row in range(len(ids)):
        reciprocal = reciprocal_of(links, relations[row])
        for place in range(ids.shape[1]):
            entity = ids[row, place]
            if entity != NO_ENTITY:
                _, first, end = groups_of(links, entity)
                counts[0, row, place] = degree_of(links, entity)
                counts[1, row, place] = len(neighbours_of(links, entity))
                counts[2, row, place] = end - first
                counts[3, row, place] = len(answers_of(links, entity, reciprocal))
