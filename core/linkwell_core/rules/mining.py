"""Mines rules from a graph: proposes bodies, keeps those that help queries, and counts them."""

import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.graph.facts import counted
from linkwell_core.graph.links import Links, firsts
from linkwell_core.graph.sorting import sorted_pairs
from linkwell_core.native.library import MAX_LENGTH, NONE, library
from linkwell_core.paths.features import WALK_WIDTH
from linkwell_core.rules.rules import Bodies, Rules, reversed_bodies, walking_order

MIN_SUPPORT = 2
_SAMPLED_FACTS = 40_000  # over all relations
_MIN_FACTS = 16  # of a relation
_PROPOSAL_WIDTH = 256
_PROPOSALS = 800  # for each relation and direction, like the next two
_MAX_RULES = 500
_MAX_MEAN_WORK = 6000  # steps of a query's walk
_RULE_WORK = 8  # what a rule costs beside its steps
_COUNTING_WIDTH = 2048
_COUNTING_WORK = 500, 30_000  # the least and the most steps for a rule

# Rough costs on one core. They size the samples when time is short.
_SECONDS_PER_FACT = 1.7e-3  # all told
_FIXED_COST = 50  # of a relation, in facts
_SECONDS_TO_PROPOSE = 2e-4  # from one fact
_SECONDS_PER_STEP = 1e-8
_PROPOSALS_PER_SECOND, _MIN_PROPOSALS = 4000, 40

log = logging.getLogger(__name__)


def mining_seconds(fact_count: int, relation_count: int, threads: int) -> float:
    """About how long mining takes when time is no object."""
    return min(fact_count, _SAMPLED_FACTS) * _SECONDS_PER_FACT / min(threads, relation_count)


def mine_rules(
    links: Links,
    threads: int = 1,
    seconds: float = math.inf,
    on_progress: Callable[[float], None] | None = None,
) -> Rules:
    """With too few `seconds`, each relation gets its share of them, and takes smaller samples."""
    deadline = time.monotonic() + seconds
    facts = links.graph.facts()
    first = firsts(facts[:, 1], links.relation_count)
    by_relation = sorted_pairs(facts[:, 1].copy(), np.arange(len(facts)))[1]
    sizes = np.diff(first)
    quota, starts = _quota(sizes), links.shuffled_starts()
    relations = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    costs = sizes[relations].clip(max=quota) + _FIXED_COST
    shares = (threads * costs / costs[::-1].cumsum()[::-1]).clip(max=1)  # of the time left

    def mine(relation: int, share: float) -> Rules | None:
        if (left := deadline - time.monotonic()) < 0:
            return None
        own = np.random.default_rng(relation).permutation(by_relation[slice(*first[relation:][:2])])
        end = time.monotonic() + share * left
        # Where there are enough, a body is tried on other facts than those that proposed it.
        rules = _useful_rules(
            links, relation, facts[own[:quota]], facts[own[-quota:]], share * left
        )
        return _counted(links, rules, starts, end - time.monotonic())

    parts = []
    executor = ThreadPoolExecutor(threads, "linkwell-mining")
    try:
        for part in executor.map(mine, relations.tolist(), shares):
            parts.append(part)
            if on_progress:
                on_progress(len(parts) / len(relations))
    finally:
        executor.shutdown(cancel_futures=True)
    if skipped := sum(part is None for part in parts):
        log.warning(
            "the time limit left no time to mine rules for %s, whose answers will have no evidence",
            counted(skipped, "relation"),
        )
    return Rules.joined([part for part in parts if part is not None])


def recounted(links: Links, rules: Rules) -> Rules:
    """The same rules, counted on another graph with the same names."""
    return _counted(links, rules, links.shuffled_starts())


def _quota(sizes: Ids) -> int:
    """The most facts to take of a relation, so that all together give the whole sample."""
    rising = np.sort(sizes)
    shares = (_SAMPLED_FACTS - (rising.cumsum() - rising)) / np.arange(len(rising), 0, -1)
    return int(min(rising[-1], max(_MIN_FACTS, shares.max())))


def _useful_rules(
    links: Links, relation: int, proposing: Ids, trying: Ids, seconds: float
) -> Rules:
    """Proposing, and trying in each direction, get a quarter of `seconds` each."""
    started = time.monotonic()
    count = int(np.clip(seconds / 4 / _SECONDS_TO_PROPOSE, _MIN_FACTS, len(proposing)))
    limit = int(np.clip(seconds * _PROPOSALS_PER_SECOND, _MIN_PROPOSALS, _PROPOSALS))
    heads, _, tails = np.ascontiguousarray(proposing[:count].T)
    proposals = np.full((2, limit, MAX_LENGTH), NONE, np.int32)
    library().propose_bodies(
        links.arrays, relation, len(heads), heads, tails, _PROPOSAL_WIDTH, limit, proposals
    )
    bodies, places = np.unique(proposals.reshape(-1, MAX_LENGTH), axis=0, return_inverse=True)
    hit_rates = np.zeros((len(bodies), 2), np.float32)
    for side, proposed in enumerate(places.reshape(2, -1)):
        own = proposed[bodies[proposed, 0] != NONE]
        walked = reversed_bodies(bodies[own], links.relation_count) if side else bodies[own]
        order = walking_order(walked)
        directed = relation + side * links.relation_count
        asking, deadline = trying[:, 2 * side], started + seconds * (2 + side) / 4
        hit_rates[own[order], side] = _hit_rates(links, directed, walked[order], asking, deadline)
    rules = Rules.uncounted(np.full(len(bodies), relation), bodies, hit_rates)
    return rules.select(hit_rates.max(axis=1) > 0)


def _hit_rates(links: Links, relation: int, bodies: Bodies, asking: Ids, deadline: float) -> Floats:
    """Each body's hit rate on the queries of `asking`, or 0 if it is not worth its work."""
    queries = np.random.default_rng(0).permutation(np.stack(np.unique_counts(asking), axis=1))
    sums, asked = np.zeros((len(bodies), 4)), 0
    for part in np.array_split(queries, math.ceil(len(queries) / _MIN_FACTS)):
        starts, weights = np.ascontiguousarray(part.T)
        library().try_bodies(
            links.arrays,
            relation,
            len(bodies),
            bodies,
            len(part),
            starts,
            weights,
            WALK_WIDTH,
            sums,
        )
        asked += weights.sum()
        if time.monotonic() > deadline:
            break
    offers, hits, merits, steps = sums.T
    work = steps / asked + _RULE_WORK
    best = np.argsort(-merits / np.sqrt(work), kind="stable")[:_MAX_RULES]
    best = best[work[best].cumsum() <= _MAX_MEAN_WORK]
    rates = np.zeros(len(bodies), np.float32)
    rates[best] = hits[best] / (offers[best] + 2)
    return rates


def _counted(
    links: Links, rules: Rules, starts: tuple[Ids, Ids], seconds: float = math.inf
) -> Rules:
    counts = np.zeros((len(rules), 3), np.int64)
    work = int(np.clip(seconds / max(1, len(rules)) / _SECONDS_PER_STEP, *_COUNTING_WORK))
    bounds = min(work, _COUNTING_WIDTH), work
    library().count_rules(
        links.arrays, len(rules), rules.relations, rules.bodies, *starts, *bounds, counts
    )
    cases, support, sampled = counts.T
    rules = replace(rules, cases=cases, support=support, sampled=sampled > 0)
    return rules.select(support >= MIN_SUPPORT)
