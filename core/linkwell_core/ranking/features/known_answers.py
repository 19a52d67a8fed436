"""How much of its neighbourhood a candidate shares with the query's known answers."""

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.graph.links import Links, answers_of, neighbours_of
from linkwell_core.graph.searching import at
from linkwell_core.ranking.candidates import Candidates
from linkwell_core.ranking.features.block import SHARE, FeatureBlock
from linkwell_core.ranking.top_k import NO_ENTITY
from linkwell_core.system.compiling import compiled
from linkwell_core.system.scratch import zeroed

_MAX_KNOWN, _MAX_NEIGHBOURS = 32, 256  # that are looked at
_DOUBT = np.float32(4)  # imagined neighbours that are no answer


class KnownAnswers(FeatureBlock):
    """A neighbour of known answers is a rule, as sure as its share of neighbours that answer."""

    names = ("log_known_best", "log_known_sum", "log_known_mean", "log_known_beside")
    logged = dict.fromkeys(names, SHARE)

    def fill(self, candidates: Candidates, found: Floats) -> None:
        shares = zeroed(self.links.entity_count, np.float32)
        _compare(
            self.links, shares, candidates.entities, candidates.relations, candidates.ids, found
        )


@compiled
def _compare(
    links: Links, shares: Floats, entities: Ids, relations: Ids, ids: Ids, found: Floats
) -> None:
    """`shares` [E] are all 0 before and after."""
    for row in range(len(ids)):
        answers = answers_of(links, entities[row], relations[row])
        stride = 1 + len(answers) // _MAX_KNOWN
        for answer in answers[::stride]:
            around = neighbours_of(links, answer)
            for near in around[:: 1 + len(around) // _MAX_NEIGHBOURS]:
                shares[near] += np.float32(stride) / (len(neighbours_of(links, near)) + _DOUBT)
        shares[entities[row]] = 0
        for place in range(ids.shape[1] if len(answers) else 0):
            if ids[row, place] == NO_ENTITY:
                continue
            theirs = neighbours_of(links, ids[row, place])
            step = 1 + len(theirs) // _MAX_NEIGHBOURS
            best = total = np.float32(0)
            for other in range(0, len(theirs), step):
                share = at(shares, np.uint32(at(theirs, other)))
                best, total = max(best, share), total + share
            total *= np.float32(step)
            found[0, row, place], found[1, row, place] = best, total
            found[2, row, place] = total / (np.float32(len(theirs)) + _DOUBT)
            found[3, row, place] = shares[ids[row, place]]
        for answer in answers[::stride]:
            around = neighbours_of(links, answer)
            for near in around[:: 1 + len(around) // _MAX_NEIGHBOURS]:
                shares[near] = 0
