"""Follows a rule's body through the graph, in bounded work.

No path visits an entity twice, so one of two steps or more never uses a fact that joins its own
ends. Past the walk's width, a step keeps an even sample of its paths.
"""

import threading
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from linkwell_core.arrays import Ids, Mask, SmallIds
from linkwell_core.graph.links import Links, is_patched, span_of
from linkwell_core.graph.searching import at, holds
from linkwell_core.system.compiling import inlined

MAX_LENGTH = 5  # of a rule's body
NONE = -1  # pads a body
# The most paths that one step of a query's rule keeps. With the rules' number, it bounds the work.
QUERY_WIDTH = 256

Records = NDArray[Any]

# The end of a path. Its parent is a place among the paths that are one step shorter, and its flow
# is the chance that a random walk along the relations takes it.
_STEP = np.dtype([("entity", "i4"), ("parent", "i4"), ("flow", "f4")], align=True)
# An entity that a query has reached. It is an answer if the graph has the fact that a rule implies.
_END = np.dtype([("entity", "i4"), ("paths", "i4"), ("flow", "f4"), ("is_answer", "?")], align=True)

_threads = threading.local()


class Walk(NamedTuple):
    """The paths from one entity, with a level for each length."""

    steps: Records  # [MAX_LENGTH + 1, width]
    sizes: Ids
    is_sample: Mask
    body: SmallIds  # the relations that the levels have followed
    spans: Ids  # [width, 2]: each path's next answers
    work: Ids  # [1]: the steps taken so far

    @classmethod
    def of(cls, width: int) -> Self:
        levels = MAX_LENGTH + 1
        return cls(
            np.empty((levels, width), _STEP),
            np.zeros(levels, np.int64),
            np.zeros(levels, np.bool_),
            np.empty(MAX_LENGTH, np.int32),
            np.empty((width, 2), np.int64),
            np.zeros(1, np.int64),
        )


class Reach(NamedTuple):
    """The few entities that one query reaches. Clearing it costs only those few."""

    places: SmallIds  # [E]: each entity's among the ends, or NONE
    ends: Records
    size: Ids  # [1]: of the ends

    @classmethod
    def of_this_thread(cls, links: Links) -> "Reach":
        reach, count = getattr(_threads, "reach", None), links.entity_count
        if reach is None or len(reach.places) < count:
            count += count // 8  # for the entities that may be added
            reach = _threads.reach = cls(
                np.full(count, NONE, np.int32), np.empty(count, _END), np.zeros(1, np.int64)
            )
        return reach


@inlined
def length_of(body: SmallIds) -> int:
    length = 0
    while length < MAX_LENGTH and body[length] != NONE:
        length += 1
    return length


@inlined
def start_walk(walk: Walk, entity: int) -> None:
    first = walk.steps[0, 0]
    first.entity, first.parent, first.flow = entity, NONE, 1
    walk.sizes[0] = 1
    walk.body[0] = NONE


@inlined
def follow(links: Links, walk: Walk, body: SmallIds, length: int) -> None:
    """Fill the levels up to `length`. Steps shared with the last body are reused."""
    shared = 0
    while shared < length and walk.body[shared] == body[shared]:
        shared += 1
    for level in range(shared, length):
        _extend(links, walk, level, body[level])
        walk.body[level] = body[level]
    if length < MAX_LENGTH:
        walk.body[length] = NONE


@inlined
def visits(walk: Walk, level: int, place: int, entity: int) -> bool:
    """Whether the path at `place` passes through `entity`."""
    for earlier in range(level, -1, -1):
        step = at(walk.steps[earlier], place)
        if step.entity == entity:
            return True
        place = step.parent
    return False


@inlined
def _extend(links: Links, walk: Walk, level: int, relation: int) -> None:
    paths, longer, count = walk.steps[level], walk.steps[level + 1], walk.sizes[level]
    total = 0
    for place in range(count):
        _, start, size = span_of(links, paths[place].entity, relation)
        walk.spans[place, 0], walk.spans[place, 1] = start, size
        total += size
    width = len(longer)
    stride = 1 if total <= width else (total + width - 1) // width
    taken = made = 0
    for place in range(count):
        start, size = walk.spans[place, 0], walk.spans[place, 1]
        if taken < size:
            flow = paths[place].flow / np.float32(size)
            a, b, c, d, e = _trail(walk, level, place)
            layer = links.patch if is_patched(links, paths[place].entity) else links.base
            while taken < size:
                entity = at(layer.answers, start + taken)
                step = at(longer, made)
                step.entity, step.parent, step.flow = entity, place, flow
                made += (
                    (entity != a) & (entity != b) & (entity != c) & (entity != d) & (entity != e)
                )
                taken += stride
        taken -= size
    walk.sizes[level + 1] = made
    walk.is_sample[level + 1] = walk.is_sample[level] or stride > 1
    walk.work[0] += count + made


@inlined
def _trail(walk: Walk, level: int, place: int) -> tuple[int, int, int, int, int]:
    """The entities of a path that is about to grow, padded with NONE."""
    a = b = c = d = e = np.int32(NONE)
    for earlier in range(level, -1, -1):
        step = at(walk.steps[earlier], place)
        a, b, c, d, e = step.entity, a, b, c, d
        place = step.parent
    return a, b, c, d, e  # type: ignore[return-value]


@inlined
def clear(reach: Reach) -> None:
    for place in range(reach.size[0]):
        reach.places[reach.ends[place].entity] = NONE
    reach.size[0] = 0


@inlined
def place_of(reach: Reach, answers: SmallIds, entity: int) -> int:
    """Among the ends, where it is added if it is new. `answers` are the query's known ones."""
    place = at(reach.places, entity)
    if place == NONE:
        place = reach.places[entity] = np.int32(reach.size[0])
        reach.size[0] += 1
        end = at(reach.ends, place)
        end.entity, end.paths, end.flow = entity, 0, 0
        end.is_answer = holds(answers, entity)
    return place  # type: ignore[no-any-return]


@inlined
def collect(
    walk: Walk, level: int, reach: Reach, answers: SmallIds, reached: SmallIds
) -> tuple[int, int, float]:
    """Add up the paths of a `level` by their ends, and write the ends' places to `reached`.

    Gives how many there are, how many of them are known `answers`, and the flow into the others.
    Call `release` before the next rule.
    """
    count = known = 0
    new_flow = np.float32(0)
    steps = walk.steps[level]
    for path in range(walk.sizes[level]):
        step = steps[path]
        place = place_of(reach, answers, step.entity)
        end = at(reach.ends, place)
        reached[np.uint64(count)] = place
        count += end.paths == 0
        known += (end.paths == 0) & end.is_answer
        end.paths += 1
        end.flow += step.flow
        new_flow += np.float32(0) if end.is_answer else step.flow
    return count, known, new_flow  # type: ignore[return-value]


@inlined
def release(reach: Reach, reached: SmallIds, count: int) -> None:
    for one in range(count):
        end = at(reach.ends, reached[one])
        end.paths, end.flow = 0, 0
