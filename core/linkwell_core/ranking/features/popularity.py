"""How well connected a candidate is, and how often it answers the query's relation."""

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
from linkwell_core.ranking.features.block import COUNT, FeatureBlock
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
    logged = dict.fromkeys(names[:4], COUNT)

    def fill(self, candidates: Candidates, found: Floats) -> None:
        _count(self.links, candidates.relations, candidates.ids, found)


@compiled
def _count(links: Links, relations: Ids, ids: Ids, found: Floats) -> None:
    for row in range(len(ids)):
        reciprocal = reciprocal_of(links, relations[row])
        for place in range(ids.shape[1]):
            entity, own = ids[row, place], found[:, row, place]
            if entity != NO_ENTITY:
                _, first, end = groups_of(links, entity)
                own[0], own[1] = degree_of(links, entity), len(neighbours_of(links, entity))
                own[2], own[3] = end - first, len(answers_of(links, entity, reciprocal))
            own[4], own[5] = own[3] == 0, own[3] / (1 + own[0])
