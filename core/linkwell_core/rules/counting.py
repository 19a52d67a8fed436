"""Counts how often rules hold, and how much they would help a query."""

from dataclasses import replace

import numpy as np

from linkwell_core.arrays import Floats, Ids, Ranks, SmallIds
from linkwell_core.graph.links import Links, answers_of, firsts
from linkwell_core.graph.patching import folded
from linkwell_core.graph.sorting import run_starts, sorted_pairs
from linkwell_core.rules.rules import Rules
from linkwell_core.rules.walking import (
    QUERY_WIDTH,
    Reach,
    Walk,
    clear,
    collect,
    follow,
    length_of,
    place_of,
    release,
    start_walk,
)
from linkwell_core.system.compiling import compiled

MIN_SUPPORT = 2
MAX_WORK = 30_000  # steps for one rule; past it, the cases are a sample
_WIDTH = 2048


def try_bodies(links: Links, relation: int, bodies: SmallIds, pairs: Ids) -> tuple[Ranks, Floats]:
    """Asks the queries of sorted `pairs` [N, 2], an entity and an answer, with each of their known
    answers hidden in turn.

    Gives five sums [5, bodies]: whether the body offered a candidate, whether the hidden answer was
    one, that answer's share of the flow, the steps, and the entities that it reached. Also gives
    that share [bodies, N] for each pair's own answer.
    """
    sums, shares = np.zeros((len(bodies), 5)), np.zeros((len(bodies), len(pairs)), np.float32)
    scratch = Walk.of(QUERY_WIDTH), Reach.of_this_thread(links), np.empty(QUERY_WIDTH, np.int32)
    starts = np.flatnonzero(np.append(run_starts(pairs[:, 0]), True))
    _try_bodies(links, *scratch, relation, bodies, pairs, starts, sums, shares)
    return sums.T, shares


@compiled
def _try_bodies(
    links: Links,
    walk: Walk,
    reach: Reach,
    reached: SmallIds,
    relation: int,
    bodies: SmallIds,
    pairs: Ids,
    starts: Ids,
    sums: Ranks,
    shares: Floats,
) -> None:
    for query in range(len(starts) - 1):
        first, weight = starts[query], starts[query + 1] - starts[query]
        answers = answers_of(links, pairs[first, 0], relation)
        start_walk(walk, pairs[first, 0])
        clear(reach)
        for pair in range(first, first + weight):  # so these take the first places
            place_of(reach, answers, pairs[pair, 1])
        for body in range(len(bodies)):
            work, length = walk.work[0], length_of(bodies[body])
            follow(links, walk, bodies[body], length)
            count, known, new_flow = collect(walk, length, reach, answers, reached)
            total = 0.0
            for place in reached[: count if known else 0]:
                end = reach.ends[place]
                share = end.flow / (end.flow + new_flow) if end.is_answer else 0.0
                total += share
                if place < weight:
                    shares[body, first + place] = share
            release(reach, reached, count)
            hits = known / len(answers)
            sums[body, 0] += weight * (1.0 if new_flow > 0 else hits)
            sums[body, 1] += weight * hits
            sums[body, 2] += weight * total / len(answers)
            sums[body, 3] += weight * (walk.work[0] - work)
            sums[body, 4] += weight * count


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
