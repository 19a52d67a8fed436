"""Proposes rules: the paths of relations that join the two ends of sampled facts.

Paths grow out of both ends, along any relations, and are joined where they meet.
"""

import numpy as np

from linkwell_core.arrays import Floats, Ids, SmallIds
from linkwell_core.graph.links import Links, answers_in, answers_of, groups_of, reciprocal_of
from linkwell_core.graph.searching import holds
from linkwell_core.graph.sorting import row_keys
from linkwell_core.rules.walking import MAX_LENGTH, NONE, Records
from linkwell_core.system.compiling import compiled, inlined

_WIDTH = 256  # the branches of one length, from one end
_MAX_SIDE = (MAX_LENGTH + 1) // 2
_MAX_JOINED = 256  # for one fact and one pair of lengths
_PATHS_AT_ONCE = 2**17

# The end of a path out of a fact's end. Outward and inward are the chances of a random walk along
# its relations, each way. `next` chains the branches of a length whose entities share a bucket.
_BRANCH = np.dtype(
    [(name, "i4") for name in ("entity", "relation", "parent", "next")]
    + [("outward", "f4"), ("inward", "f4")],
    align=True,
)
_BUCKETS = 1024


def propose_bodies(links: Links, facts: Ids, limit: int) -> tuple[SmallIds, list[Ids]]:
    """Bodies for the relation of `facts`, and the places of the `limit` best for tail queries and
    for head queries: those along which a random walk would most often have found the other end.
    """
    sides = np.empty((2, _MAX_SIDE + 1, _WIDTH), _BRANCH)
    scratch = sides, np.empty((2, _MAX_SIDE + 1), np.int64), np.empty(_BUCKETS, np.int32)
    most_of_a_fact = _MAX_SIDE**2 * _MAX_JOINED + 2 * links.relation_count
    found = np.empty((_PATHS_AT_ONCE + most_of_a_fact, MAX_LENGTH), np.int32)
    chances = np.empty((len(found), 2), np.float32)
    parts = []
    while len(facts):
        taken, count = _find_paths(links, *scratch, facts, found, chances)
        parts.append(_by_body(found[:count], chances[:count]))
        facts = facts[taken:]
    bodies, sums = _by_body(*map(np.concatenate, zip(*parts, strict=True)))
    return bodies, [np.argsort(-own, kind="stable")[:limit] for own in sums.T]


def _by_body(bodies: SmallIds, chances: Floats) -> tuple[SmallIds, Floats]:
    """The distinct `bodies`, sorted, each with the sum of its `chances`."""
    distinct, owners = np.unique_inverse(row_keys(bodies))
    places = np.empty(len(distinct), np.int64)
    places[owners] = np.arange(len(owners))
    return bodies[places], np.column_stack([np.bincount(owners, own) for own in chances.T])


@compiled
def _find_paths(
    links: Links,
    sides: Records,
    sizes: Ids,
    buckets: SmallIds,
    facts: Ids,
    bodies: SmallIds,
    chances: Floats,
) -> tuple[int, int]:
    """Write each path's body and chances. Gives how many facts were taken, and paths written."""
    count = 0
    for fact in range(len(facts)):
        head, relation, tail = facts[fact, 0], facts[fact, 1], facts[fact, 2]
        if count > _PATHS_AT_ONCE:
            return fact, count
        if head == tail:
            continue
        layer, start, end = groups_of(links, head)
        for group in range(start, end):
            other = layer.group_relations[group]
            if other != relation and holds(answers_in(layer, group), tail):
                for step in range(MAX_LENGTH):
                    bodies[count, step] = NONE if step else other
                chances[count, 0] = chances[count, 1] = 1
                count += 1
        for side in range(2):
            first = sides[side, 0, 0]
            first.entity, first.outward, first.inward = tail if side else head, 1, 1
            sizes[side, 0] = 1
            for level in range(_MAX_SIDE):
                shorter, other_end = sizes[side, level], head if side else tail
                sizes[side, level + 1] = _grow(links, sides[side], level, shorter, other_end)
        for right in range(1, _MAX_SIDE + 1):
            _index(sides[1, right, : sizes[1, right]], buckets)
            for left in range(1, min(_MAX_SIDE, MAX_LENGTH - right) + 1):
                lengths, room = (left, right), slice(count, count + _MAX_JOINED)
                count += _join(
                    links, sides, lengths, sizes[0, left], buckets, bodies[room], chances[room]
                )
    return len(facts), count


@inlined
def _grow(links: Links, side: Records, level: int, count: int, other_end: int) -> int:
    """Groups share the width evenly, since a path through a small group says the most."""
    groups = 0
    for place in range(count):
        _, first, end = groups_of(links, side[level, place].entity)
        groups += end - first
    if groups == 0:
        return 0
    stride, quota = (groups + _WIDTH - 1) // _WIDTH, max(1, _WIDTH // groups)
    offset, made = other_end % stride, 0
    for place in range(count):
        branch = side[level, place]
        layer, first, end = groups_of(links, branch.entity)
        group = first + offset
        while group < end:
            answers, relation = answers_in(layer, group), layer.group_relations[group]
            size = len(answers)
            taken = min(quota, size)
            for one in range(taken):
                entity = answers[(one * size // taken + other_end) % size]
                if entity != other_end and not _passes(side, level, place, entity):
                    back = len(answers_of(links, entity, reciprocal_of(links, relation)))
                    longer = side[level + 1, made]
                    longer.entity, longer.relation, longer.parent = entity, relation, place
                    longer.outward, longer.inward = branch.outward / size, branch.inward / back
                    made += 1
            group += stride
        offset = group - end
    return made


@inlined
def _passes(side: Records, level: int, place: int, entity: int) -> bool:
    for earlier in range(level, -1, -1):
        if side[earlier, place].entity == entity:
            return True
        place = side[earlier, place].parent
    return False


@inlined
def _index(branches: Records, buckets: SmallIds) -> None:
    for bucket in range(_BUCKETS):
        buckets[bucket] = NONE
    for place in range(len(branches) - 1, -1, -1):
        bucket = branches[place].entity % _BUCKETS
        branches[place].next, buckets[bucket] = buckets[bucket], place


@inlined
def _join(
    links: Links,
    sides: Records,
    lengths: tuple[int, int],
    left_count: int,
    buckets: SmallIds,
    bodies: SmallIds,
    chances: Floats,
) -> int:
    """Write the paths in which branches of these `lengths` meet, as many as `bodies` holds."""
    count = 0
    for left in range(left_count):
        ours = sides[0, lengths[0], left]
        right = buckets[ours.entity % _BUCKETS]
        while right != NONE and count < len(bodies):
            theirs = sides[1, lengths[1], right]
            places = left, right
            if theirs.entity == ours.entity and _write(
                links, sides, lengths, places, bodies[count]
            ):
                chances[count, 0] = ours.outward * theirs.inward
                chances[count, 1] = ours.inward * theirs.outward
                count += 1
            right = theirs.next
    return count


@inlined
def _write(
    links: Links, sides: Records, lengths: tuple[int, int], places: tuple[int, int], body: SmallIds
) -> bool:
    """The body of two branches that meet. False if they also cross before that."""
    (left_length, right_length), (left, right) = lengths, places
    before_meeting = sides[1, right_length, right].parent
    for level in range(left_length, 0, -1):
        branch = sides[0, level, left]
        if _passes(sides[1], right_length - 1, before_meeting, branch.entity):
            return False
        body[level - 1], left = branch.relation, branch.parent
    for step in range(right_length):
        branch = sides[1, right_length - step, right]
        body[left_length + step], right = reciprocal_of(links, branch.relation), branch.parent
    for step in range(left_length + right_length, MAX_LENGTH):
        body[step] = NONE
    return True
