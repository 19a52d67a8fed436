"""Finds the paths of known facts that support a fact."""

import numpy as np

from linkwell_core.arrays import Ids, SmallIds
from linkwell_core.graph.facts import Fact
from linkwell_core.graph.links import Links, answers_of, firsts, reciprocal_of
from linkwell_core.graph.searching import holds
from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_core.rules.evidence import Evidence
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

_MIN_STRENGTH = 0.01
_WIDTH = 1024
_SPARE_PATHS = 4
# Each further step must earn its place: a reader can check a short path at a glance.
_STEP_DISCOUNT = 0.8


class Explainer:
    def __init__(self, links: Links, rules: Rules, vocabulary: Vocabulary) -> None:
        self._links, self._vocabulary = links, vocabulary
        rules = rules.select(rules.strengths >= _MIN_STRENGTH)
        worth = rules.strengths * _STEP_DISCOUNT ** (rules.bodies != NONE).sum(axis=1)
        self._rules = rules.select(np.lexsort((-worth, rules.relations)))
        self._reversed = reversed_bodies(self._rules.bodies, links.relation_count)
        self._first = firsts(rules.relations, links.relation_count).tolist()

    def explain(self, head: int, relation: int, tail: int, limit: int) -> list[Evidence]:
        """A path along each of the `limit` best rules that have one, by falling confidence."""
        own = slice(*self._first[relation : relation + 2])
        tried = min(_SPARE_PATHS * limit, own.stop - own.start)
        places, paths = np.empty(tried, np.int64), np.empty((tried, MAX_LENGTH + 1), np.int32)
        walks = Walk.of(_WIDTH), Walk.of(_WIDTH)
        bodies = self._rules.bodies[own], self._reversed[own]
        count = _find_paths(self._links, walks, bodies, (head, tail), places, paths)
        # Where facts go both ways, several rules find one path, with its arrows turned.
        distinct: dict[frozenset[object], Evidence] = {}
        for at in range(count):
            found = self._named(own.start + places[at], paths[at].tolist())
            links = frozenset((r, frozenset((h, t))) for h, r, t in found.facts)
            distinct.setdefault(links, found)
            if len(distinct) == limit:
                break
        return sorted(distinct.values(), key=lambda evidence: -evidence.confidence)

    def _named(self, rule: int, path: list[int]) -> Evidence:
        rules, vocabulary = self._rules, self._vocabulary
        entities, relations = vocabulary.entities, vocabulary.relations
        facts, labelled = [], []
        for at, step in enumerate(rules.bodies[rule].tolist()):
            if step != NONE:
                is_reversed, relation = divmod(step, self._links.relation_count)
                head, tail = path[at : at + 2][:: -1 if is_reversed else 1]
                facts.append(
                    Fact(entities.names[head], relations.names[relation], entities.names[tail])
                )
                labelled.append(
                    Fact(entities.shown(head), relations.shown(relation), entities.shown(tail))
                )
        counts = int(rules.support[rule]), int(rules.cases[rule])
        return Evidence(
            tuple(facts), *counts, bool(rules.sampled[rule]), tuple(labelled) * (labelled != facts)
        )


@compiled
def _find_paths(
    links: Links,
    walks: tuple[Walk, Walk],
    bodies: tuple[SmallIds, SmallIds],
    ends: tuple[int, int],
    places: Ids,
    paths: SmallIds,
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
                    paths[found, length - level if side else level], place = (
                        step.entity,
                        step.parent,
                    )
                places[found] = rule
                found += 1
                break
            if not walk.is_sample[length - 1]:
                break
    return found


@inlined
def _last_but_one(links: Links, walk: Walk, body: SmallIds, length: int, end: int) -> int:
    """The place of a path that one more step takes to `end`, or NONE.

    That step is looked up, not walked, so a hub at the far end costs nothing.
    """
    start, size = answers_of(links, end, reciprocal_of(links, body[length - 1]))
    if size:
        follow(links, walk, body, length - 1)
        for place in range(walk.sizes[length - 1]):
            is_linked = holds(links.answers, start, size, walk.steps[length - 1, place].entity)
            if is_linked and not visits(walk, length - 1, place, end):
                return place
    return NONE
