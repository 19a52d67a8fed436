"""What the entities near the query's own have for answers."""

from linkwell_core.arrays import Floats, Ids
from linkwell_core.graph.links import Links, answers_of
from linkwell_core.graph.searching import holds
from linkwell_core.ranking.candidates import Candidates
from linkwell_core.ranking.features.block import SHARE, FeatureBlock
from linkwell_core.ranking.top_k import NOTHING
from linkwell_core.side.nearby import nearest
from linkwell_core.system.compiling import compiled

_NEIGHBOURS = 32


class NearbyAnswers(FeatureBlock):
    """The share of them that have the candidate: plainly, by their nearness, and by how few other
    answers they have.
    """

    names = ("nearby_share", "log_nearby_share", "log_nearest_share", "log_nearby_flow")
    logged = dict.fromkeys(names[1:], SHARE)

    def fill(self, candidates: Candidates, found: Floats) -> None:
        assert self.side.attributes
        near = nearest(self.side.attributes, candidates.entities, _NEIGHBOURS, NOTHING)
        _ask(self.links, near, candidates.entities, candidates.relations, candidates.ids, found)
        found[1] = found[0]


@compiled
def _ask(links: Links, near: Ids, entities: Ids, relations: Ids, ids: Ids, found: Floats) -> None:
    for row in range(len(ids)):
        count = 0
        for other in near[row]:
            answers = answers_of(links, other, relations[row])
            if other == entities[row] or not len(answers):
                continue
            count += 1
            for place in range(ids.shape[1]):
                if holds(answers, ids[row, place]):
                    found[0, row, place] += 1 / _NEIGHBOURS
                    found[2, row, place] += 0.25 / count
                    found[3, row, place] += 1 / _NEIGHBOURS / len(answers)
