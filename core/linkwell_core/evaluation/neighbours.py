"""A harder answer to beat: of the relation's usual answers, whichever shares the most neighbours
with the query's entity. A rare neighbour counts more (Adamic and Adar, 2003).
"""

import numpy as np

from linkwell_core.arrays import Floats, Ids, Pairs, Ranks
from linkwell_core.graph.links import Links, answers_of, neighbours_of, reciprocal_of
from linkwell_core.graph.searching import holds, paired_with
from linkwell_core.system.compiling import compiled, inlined
from linkwell_core.system.scratch import zeroed

_MAX_NEIGHBOURS = 256  # of the query's entity, evenly spaced
_HUB = 1000  # a neighbour with more of its own is passed over


def neighbour_ranks(
    links: Links, queries: tuple[Ids, Ids, Ids], excluded: Pairs, by_frequency: Ranks
) -> Ranks:
    """[B], of each query's answer. Equals are in the order that gave the ranks `by_frequency`."""
    ranks, count = by_frequency.copy(), links.entity_count
    _rank(links, *queries, *excluded, zeroed(count, np.float32), np.empty(count, np.int64), ranks)
    return ranks


@compiled
def _rank(
    links: Links,
    entities: Ids,
    relations: Ids,
    answers: Ids,
    barred_rows: Ids,
    barred: Ids,
    scores: Floats,
    reached: Ids,
    ranks: Ranks,
) -> None:
    """`scores` [E] are all 0 before and after."""
    for row, answer in enumerate(answers):
        count, reciprocal = (
            _add_up(links, entities[row], scores, reached),
            reciprocal_of(links, relations[row]),
        )
        frequency, left_out = (
            len(answers_of(links, answer, reciprocal)),
            paired_with(barred_rows, barred, row),
        )
        own = scores[answer] if frequency else np.float32(0)
        ranks[row] = 1 if own else ranks[row]
        for other in reached[:count]:
            score, scores[other] = scores[other], 0
            if score >= own and other != answer and not holds(left_out, other):
                theirs = len(answers_of(links, other, reciprocal))
                ahead = (1 + np.sign(theirs - frequency)) / 2  # by frequency alone
                if theirs:
                    ranks[row] += (1 if score > own else ahead) if own else 1 - ahead


@inlined
def _add_up(links: Links, entity: int, scores: Floats, reached: Ids) -> int:
    count, around = 0, neighbours_of(links, entity)
    for near in around[:: 1 + len(around) // (_MAX_NEIGHBOURS + 1)]:
        others = neighbours_of(links, near)
        weight = np.float32(1 / np.log(1 + len(others)))
        for other in others[: len(others) * (len(others) <= _HUB)]:
            if not scores[other]:
                reached[count] = other
                count += 1
            scores[other] += weight
    return count
