"""Counts how often rules hold, and how much they would help a query."""

from dataclasses import replace

import numpy as np

from linkwell_core.arrays import Ids, Ranks, SmallIds
from linkwell_core.graph.links import Links, answers_of, firsts
from linkwell_core.graph.patching import folded
from linkwell_core.graph.sorting import sorted_pairs
from linkwell_core.rules.rules import Rules
from linkwell_core.rules.walking import (
    QUERY_WIDTH,
    Reach,
    Walk,
    clear,
    collect,
    follow,
    length_of,
    release,
    start_walk,
)
from linkwell_core.system.compiling import compiled

MIN_SUPPORT = 2
MAX_WORK = 30_000  # steps for one rule; past it, the cases are a sample
_WIDTH = 2048


def try_bodies(links: Links, relation: int, bodies: SmallIds, queries: Ids) -> Ranks:
    """Asks each of `queries` [N, 2], an entity and its weight, with one answer hidden in turn.

    Gives four weighted sums [4, bodies]: whether the body offered a candidate, whether the hidden
    answer was one, that answer's share of the flow, and the work.
    """
    sums = np.zeros((len(bodies), 4))
    scratch = Walk.of(QUERY_WIDTH), Reach.of_this_thread(links), np.empty(QUERY_WIDTH, np.int32)
    _try_bodies(links, *scratch, relation, bodies, queries, sums)
    return sums.T


@compiled
def _try_bodies(
    links: Links,
    walk: Walk,
    reach: Reach,
    reached: SmallIds,
    relation: int,
    bodies: SmallIds,
    queries: Ids,
    sums: Ranks,
) -> None:
    for query in range(len(queries)):
        entity, weight = queries[query, 0], queries[query, 1]
        answers = answers_of(links, entity, relation)
        start_walk(walk, entity)
        clear(reach)
        for body in range(len(bodies)):
            work, length = walk.work[0], length_of(bodies[body])
            follow(links, walk, bodies[body], length)
            count, known, new_flow = collect(walk, length, reach, answers, reached)
            shares = 0.0
            for one in range(count if known else 0):
                end = reach.ends[reached[one]]
                shares += end.flow / (end.flow + new_flow) if end.is_answer else 0.0
            release(reach, reached, count)
            hits = known / len(answers)
            sums[body, 0] += weight * (1.0 if new_flow > 0 else hits)
            sums[body, 1] += weight * hits
            sums[body, 2] += weight * shares / len(answers)
            sums[body, 3] += weight * (walk.work[0] - work)


class Counter:
    """Counts rules on one graph. Threads may share it."""

    def __init__(self, links: Links) -> None:
        links = folded(links)
        relations, entities = links.base.group_relations.astype(np.int64), links.base.owners()
        shuffled = np.random.default_rng(0).permutation(len(relations))
        order = shuffled[sorted_pairs(relations[shuffled], np.arange(len(shuffled)))[1]]
        # Each relation's entities in a random order, so that the first few are a sample.
        self._starts = firsts(relations, 2 * links.relation_count), entities[order]
        self._links = links

    def counted(self, rules: Rules, work: int = MAX_WORK) -> Rules:
        """With their counts on this graph, and without those that hardly ever hold."""
        counts, width = np.zeros((len(rules), 3), np.int64), min(work, _WIDTH)
        scratch = Walk.of(width), Reach.of_this_thread(self._links), np.empty(width, np.int32)
        _count(self._links, *scratch, rules.relations, rules.bodies, *self._starts, work, counts)
        cases, support, sampled = counts.T
        rules = replace(rules, cases=cases, support=support, sampled=sampled > 0)
        return rules.select(support >= MIN_SUPPORT)


@compiled
def _count(
    links: Links,
    walk: Walk,
    reach: Reach,
    reached: SmallIds,
    relations: Ids,
    bodies: SmallIds,
    first_start: Ids,
    starts: Ids,
    max_work: int,
    counts: Ids,
) -> None:
    for rule in range(len(bodies)):
        body, length = bodies[rule], length_of(bodies[rule])
        walk.work[0] = 0
        for start in starts[first_start[body[0]] : first_start[body[0] + 1]]:
            if walk.work[0] >= max_work:
                counts[rule, 2] = 1
                break
            start_walk(walk, start)
            follow(links, walk, body, length)
            counts[rule, 2] |= walk.is_sample[length]
            if walk.sizes[length]:
                answers = answers_of(links, start, relations[rule])
                clear(reach)
                cases, support, _ = collect(walk, length, reach, answers, reached)
                counts[rule, 0] += cases
                counts[rule, 1] += support
