"""Walks a query's rules, for more candidates and for what the rules say of each."""

import threading
from typing import Any, NamedTuple, Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, SmallIds
from linkwell_core.graph.links import Links, answers_of, firsts
from linkwell_core.graph.searching import at, holds, paired_with
from linkwell_core.rules.rules import Rules, reversed_bodies
from linkwell_core.rules.walking import (
    NONE,
    QUERY_WIDTH,
    Reach,
    Records,
    Walk,
    clear,
    collect,
    follow,
    length_of,
    place_of,
    release,
    start_walk,
)
from linkwell_core.system.compiling import compiled, inlined

FIELDS = (
    "best",  # the three highest confidences of the rules that reach the entity
    "second",
    "third",
    "best_of_one_step",
    "best_of_two_steps",
    "confidence_sum",
    "path_sum",  # the same, with each rule counted once for each of its paths
    "rule_count",
    "best_chance",  # a rule's hit rate, shared among its new candidates by their flow
    "chance_sum",
    "best_local",  # a rule's confidence, moved toward its record on this query's known answers
    "local_sum",
    "nearness",  # one over the length of the shortest rule
)
SUPPORT = np.dtype([(name, "f4") for name in FIELDS], align=True)
# In a query, a rule's record on the known answers counts beside this many cases of its usual.
_USUAL_CASES = np.float32(8)

_threads = threading.local()


class QueryRules(NamedTuple):
    """The rules that help each relation and each reciprocal, in the order of walking."""

    first: Ids  # [2R + 1]
    bodies: SmallIds
    confidences: Floats
    hit_rates: Floats
    most: int  # of any one relation

    @classmethod
    def of(cls, rules: Rules, relation_count: int) -> Self:
        relations = np.concatenate([rules.relations, rules.relations + relation_count])
        bodies = np.concatenate([rules.bodies, reversed_bodies(rules.bodies, relation_count)])
        hit_rates = rules.hit_rates.T.ravel()
        order = np.lexsort((*bodies.T[::-1], relations))
        order = order[hit_rates[order] > 0]
        first = firsts(relations[order], 2 * relation_count)
        chosen = bodies[order], np.tile(rules.strengths, 2)[order], hit_rates[order]
        return cls(first, *chosen, int(np.diff(first).max()))


class _Scratch(NamedTuple):
    walk: Walk
    reach: Reach
    reached: SmallIds  # by one rule
    support: Records  # of each end of the reach
    merits: Floats  # of the candidates

    @classmethod
    def of_this_thread(cls, links: Links, ends: int, candidates: int) -> "_Scratch":
        own, reach = getattr(_threads, "scratch", None), Reach.of_this_thread(links)
        ends = min(len(reach.ends), ends)
        if not (
            own
            and own.reach is reach
            and len(own.support) >= ends
            and len(own.merits) >= candidates
        ):
            walk, reached = Walk.of(QUERY_WIDTH), np.empty(QUERY_WIDTH, np.int32)
            support, merits = np.empty(ends, SUPPORT), np.empty(candidates, np.float32)
            own = _threads.scratch = cls(walk, reach, reached, support, merits)
        return own


def walk_rules(
    links: Links,
    rules: QueryRules,
    queries: tuple[Ids, Ids],
    excluded: tuple[Ids, Ids],
    candidates: Ids,
) -> Records:
    """The SUPPORT [B, P] of `candidates`, whose padding it fills with the rules' best others."""
    size, support = candidates.shape[1], np.zeros(candidates.shape, SUPPORT)
    scratch = _Scratch.of_this_thread(links, rules.most * QUERY_WIDTH + size, size)
    _walk_rules(links, rules, scratch, *queries, *excluded, candidates, support)
    return support


@compiled
def _walk_rules(
    links: Links,
    rules: QueryRules,
    scratch: _Scratch,
    entities: Ids,
    relations: Ids,
    barred_rows: Ids,
    barred: Ids,
    candidates: Ids,
    support: Records,
) -> None:
    for row in range(len(entities)):
        own, answers = candidates[row], answers_of(links, entities[row], relations[row])
        start_walk(scratch.walk, entities[row])
        clear(scratch.reach)
        given = 0
        while given < len(own) and own[given] != NONE:
            place = place_of(scratch.reach, answers, own[given])
            scratch.support[place] = support[row, 0]  # which is still all zeros
            given += 1
        for rule in range(rules.first[relations[row]], rules.first[relations[row] + 1]):
            _apply(links, rules, rule, scratch, answers, support[row, 0])
        _add_candidates(scratch, paired_with(barred_rows, barred, row), own, given)
        for place in range(len(own)):
            if own[place] != NONE:
                support[row, place] = scratch.support[scratch.reach.places[own[place]]]


@inlined
def _apply(
    links: Links,
    rules: QueryRules,
    rule: int,
    scratch: _Scratch,
    answers: SmallIds,
    nothing: Records,
) -> None:
    walk, reach, reached, supports, _ = scratch
    body = rules.bodies[rule]
    length, before = length_of(body), reach.size[0]
    follow(links, walk, body, length)
    count, known, new_flow = collect(walk, length, reach, answers, reached)
    for place in range(before, reach.size[0]):
        supports[np.uint64(place)] = nothing
    if new_flow > 0:
        confidence, chance_per_flow = rules.confidences[rule], rules.hit_rates[rule] / new_flow
        local = (np.float32(known) + _USUAL_CASES * confidence) / (np.float32(count) + _USUAL_CASES)
        of_one_step, of_two_steps = confidence * (length == 1), confidence * (length == 2)
        nearness = np.float32(1) / np.float32(length)
        for one in range(count):
            end, support = at(reach.ends, reached[one]), at(supports, reached[one])
            chance = chance_per_flow * end.flow
            support.third = _higher(support.third, _lower(support.second, confidence))
            support.second = _higher(support.second, _lower(support.best, confidence))
            support.best = _higher(support.best, confidence)
            support.best_of_one_step = _higher(support.best_of_one_step, of_one_step)
            support.best_of_two_steps = _higher(support.best_of_two_steps, of_two_steps)
            support.confidence_sum += confidence
            support.path_sum += confidence * np.float32(end.paths)
            support.rule_count += np.float32(1)
            support.best_chance = _higher(support.best_chance, chance)
            support.chance_sum += chance
            support.best_local = _higher(support.best_local, local)
            support.local_sum += local
            support.nearness = _higher(support.nearness, nearness)
    release(reach, reached, count)


@inlined
def _add_candidates(scratch: _Scratch, barred: Ids, candidates: Ids, given: int) -> None:
    """After the `given` ones, the best supported that are neither known nor `barred`, in order."""
    merits, size = scratch.merits, given
    for place in range(given, scratch.reach.size[0]):
        end, support = scratch.reach.ends[place], scratch.support[place]
        merit, free = support.chance_sum + support.best_local, size
        while free > given and (merit, -end.entity) > (merits[free - 1], -candidates[free - 1]):
            free -= 1
        if free == len(candidates) or end.is_answer or holds(barred, end.entity):
            continue
        size = min(size + 1, len(candidates))
        for later in range(size - 1, free, -1):
            candidates[later], merits[later] = candidates[later - 1], merits[later - 1]
        candidates[free], merits[free] = end.entity, merit


@inlined
def _higher(a: Any, b: Any) -> Any:
    """One instruction, where `max` would look for NaN."""
    return a if a > b else b


@inlined
def _lower(a: Any, b: Any) -> Any:
    return a if a < b else b
