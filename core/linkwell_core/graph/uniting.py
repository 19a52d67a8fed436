"""Lists the answers that any of several graphs give to a batch of queries."""

from collections.abc import Sequence

import numpy as np

from linkwell_core.arrays import Ids, Mask, Pairs
from linkwell_core.graph.links import Layer, Links, answers_of, plain
from linkwell_core.graph.searching import at
from linkwell_core.system.compiling import compiled

_NO_LINKS = Links(0, 0, 0, Layer.with_room(0, 0, 0))
_GRAPHS = 3
_USUAL_ANSWERS, _MOST_GUESSED = 2048, 2**16
_PAST_ALL = 2**31


def united(
    graphs: Sequence[Links], entities: Ids, relations: Ids, has_own: Mask | None = None
) -> Pairs:
    """Of up to three `graphs`. A query that `has_own` [B] also gets its own entity."""
    a, b, c = [*graphs] + [_NO_LINKS] * (_GRAPHS - len(graphs))
    has_own = np.zeros(len(entities), np.bool_) if has_own is None else has_own
    room = min(_USUAL_ANSWERS * len(entities), _MOST_GUESSED)
    while True:
        pairs = np.empty((2, room), np.int64)
        count = _unite(a, b, c, plain(entities), plain(relations), has_own, pairs)
        if count <= room:
            return pairs[0, :count], pairs[1, :count]
        room = count


@compiled
def _unite(
    first: Links,
    second: Links,
    third: Links,
    entities: Ids,
    relations: Ids,
    has_own: Mask,
    pairs: Ids,
) -> int:
    """Gives the number of pairs; or, if they may not fit, room enough for them."""
    count = needed = 0
    for row in range(len(entities)):
        entity, relation = entities[row], relations[row]
        a, b = answers_of(first, entity, relation), answers_of(second, entity, relation)
        c, own = answers_of(third, entity, relation), entity if has_own[row] else _PAST_ALL
        needed += len(a) + len(b) + len(c) + 1
        in_a = in_b = in_c = 0
        while needed <= pairs.shape[1]:
            of_b = at(b, in_b) if in_b < len(b) else _PAST_ALL
            of_c = at(c, in_c) if in_c < len(c) else _PAST_ALL
            least = min(of_b, of_c, own)
            while in_a < len(a) and at(a, in_a) <= least:  # which has nearly all of them
                pairs[0, count], pairs[1, count] = row, at(a, in_a)
                count, in_a = count + (at(a, in_a) < least), in_a + 1
            if least == _PAST_ALL:
                break
            pairs[0, count], pairs[1, count] = row, least
            count, in_b, in_c = count + 1, in_b + (of_b == least), in_c + (of_c == least)
            own = _PAST_ALL if own == least else own
    return count if needed <= pairs.shape[1] else needed
