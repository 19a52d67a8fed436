"""Finds the paths of known facts by which the mined rules support a fact."""

import threading
from collections.abc import Iterator

import numpy as np

from linkwell_core.arrays import Floats, Ids, SmallIds
from linkwell_core.graph.links import Links, answers_of, firsts, neighbours_of, reciprocal_of
from linkwell_core.graph.searching import holds
from linkwell_core.rules.evidence import CROWD_EXPONENT, PATH, Reason
from linkwell_core.rules.rules import Rules, reversed_bodies
from linkwell_core.rules.walking import (
    MAX_LENGTH,
    NONE,
    Walk,
    follow,
    length_of,
    start_walk,
    visits,
)
from linkwell_core.system.compiling import compiled, inlined

_WIDTH = 1024
# Each further step must earn its place: a reader can check a short path at a glance.
_STEP_DISCOUNT = 0.75


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.walks = Walk.of(_WIDTH), Walk.of(_WIDTH)


_threads = _Scratch()


class PathFinder:
    def __init__(self, rules: Rules, relation_count: int) -> None:
        worth = rules.strengths * _STEP_DISCOUNT ** (rules.bodies != NONE).sum(axis=1)
        order = np.lexsort((-worth, rules.relations))
        self._rules, self._worth = rules.select(order), worth[order]
        self._strengths = self._rules.strengths
        self._reversed = reversed_bodies(self._rules.bodies, relation_count)
        self._first = firsts(rules.relations, relation_count).tolist()

    def find(
        self, links: Links, head: int, relation: int, tail: int, limit: int
    ) -> Iterator[Reason]:
        """The most specific path along each of the `limit` best rules that have one."""
        rules, own = self._rules, slice(*self._first[relation : relation + 2])
        limit = min(limit, own.stop - own.start)
        places, paths = np.empty(limit, np.int64), np.empty((limit, MAX_LENGTH + 1), np.int32)
        walks, crowds = _threads.walks, np.empty(limit, np.float32)
        bodies = rules.bodies[own], self._reversed[own]
        count = _find_paths(links, walks, bodies, (head, tail), places, paths, crowds)
        found = own.start + places[:count]
        worths = self._worth[found] * crowds[:count] ** CROWD_EXPONENT
        records = rules.support, rules.cases, rules.sampled, self._strengths
        columns = rules.bodies[found], paths[:count], *(own[found] for own in records), worths
        for body, path, *record in zip(*(column.tolist() for column in columns), strict=True):
            steps = zip(path, body, path[1:], strict=False)
            yield Reason(PATH, [step for step in steps if step[1] != NONE], *record)


@compiled
def _find_paths(
    links: Links,
    walks: tuple[Walk, Walk],
    bodies: tuple[SmallIds, SmallIds],
    ends: tuple[int, int],
    places: Ids,
    paths: SmallIds,
    crowds: Floats,
) -> int:
    """Write the first rules that join the `ends`, and a path's entities for each; give how many.

    The pairs are for walking from the head, and from the tail where that took a sample.
    """
    for side in range(2):
        start_walk(walks[side], ends[side])
    found = 0
    for rule in range(len(bodies[0])):
        if found == len(places):
            break
        for side in range(2):
            walk, body = walks[side], bodies[side][rule]
            length = length_of(body)
            place = _last_but_one(links, walk, body, length, ends[1 - side])
            if place >= 0:
                paths[found, 0 if side else length] = ends[1 - side]
                for level in range(length - 1, -1, -1):
                    step = walk.steps[level, place]
                    paths[found, length - level if side else level] = step.entity
                    place = step.parent
                places[found], crowds[found] = rule, _crowd(links, bodies[0][rule], paths[found])
                found += 1
                break
            if not walk.is_sample[length - 1]:
                break
    return found


@inlined
def _last_but_one(links: Links, walk: Walk, body: SmallIds, length: int, end: int) -> int:
    """The place of the path with the fewest branches that one more step takes to `end`, or NONE.

    That step is looked up, not walked, so a hub at the far end costs nothing.
    """
    before_end = answers_of(links, end, reciprocal_of(links, body[length - 1]))
    best, most = NONE, 0.0
    if len(before_end):
        follow(links, walk, body, length - 1)
        for place in range(walk.sizes[length - 1]):
            step = walk.steps[length - 1, place]
            flow = step.flow / (1 + len(neighbours_of(links, step.entity)))
            is_better = flow > most and holds(before_end, step.entity)
            if is_better and not visits(walk, length - 1, place, end):
                best, most = place, flow
    return best


@inlined
def _crowd(links: Links, body: SmallIds, path: SmallIds) -> float:
    """About how many others the path could as well have joined.

    A hub is no crowd if one way leads on from it, as from a country to its currency.
    """
    crowd = 1.0
    for step in range(1, length_of(body)):
        back = answers_of(links, path[step], reciprocal_of(links, body[step - 1]))
        crowd *= min(len(back), len(answers_of(links, path[step], body[step])))
    return crowd
