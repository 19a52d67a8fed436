"""Mines rules from a graph: proposes bodies, keeps those that help queries, and counts them."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.paths.features import WALK_WIDTH
from linkwell_core.paths.library import MAX_LENGTH, NONE, library
from linkwell_core.paths.links import Links, firsts
from linkwell_core.paths.rules import Bodies, Rules, reversed_bodies, walking_order

MIN_SUPPORT = 2
_SAMPLED_FACTS = 40_000  # over all relations
_SECONDS_PER_FACT = 1.7e-3  # roughly, on one core; the clock is what ends mining
_MIN_FACTS = 16  # of a relation
_PROPOSAL_WIDTH = 256
_PROPOSALS = 800  # for each relation and direction, like the next two
_MAX_RULES = 500
_MAX_MEAN_WORK = 6000  # steps of a query's walk
_RULE_WORK = 8  # what a rule costs beside its steps
_COUNTING_WIDTH = 2048
_MAX_COUNTING_WORK = 30_000


def mining_seconds(fact_count: int) -> float:
    """About what one core needs when time is no object."""
    return min(fact_count, _SAMPLED_FACTS) * _SECONDS_PER_FACT


def mine_rules(
    links: Links,
    threads: int = 1,
    seconds: float = math.inf,
    on_progress: Callable[[float], None] | None = None,
) -> Rules:
    """With too few `seconds`, samples are smaller, and then the rarest relations get no rules."""
    deadline = time.monotonic() + seconds
    facts = links.facts[np.argsort(links.facts[:, 1], kind="stable")]
    first = firsts(facts[:, 1], links.relation_count)
    sizes = np.diff(first)
    quota = _quota(sizes, min(_SAMPLED_FACTS, seconds * threads / _SECONDS_PER_FACT))
    starts = links.shuffled_starts()

    def mine(relation: int) -> Rules:
        if time.monotonic() > deadline:
            return Rules.joined([])
        own = np.random.default_rng(relation).permutation(facts[slice(*first[relation:][:2])])
        # Where there are enough, a body is tried on other facts than those that proposed it.
        return _counted(links, _useful_rules(links, relation, own[:quota], own[-quota:]), starts)

    relations = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist()
    parts = []
    executor = ThreadPoolExecutor(threads, "linkwell-mining")
    try:
        for part in executor.map(mine, relations):
            parts.append(part)
            if on_progress:
                on_progress(len(parts) / len(relations))
    finally:
        executor.shutdown(cancel_futures=True)
    return Rules.joined(parts)


def recounted(links: Links, rules: Rules) -> Rules:
    """The same rules, counted on another graph with the same names."""
    return _counted(links, rules, links.shuffled_starts())


def _quota(sizes: Ids, total: float) -> int:
    """The most facts to take of a relation, so that all relations together give `total`."""
    rising = np.sort(sizes)
    shares = (total - (rising.cumsum() - rising)) / np.arange(len(rising), 0, -1)
    return int(min(rising[-1], max(_MIN_FACTS, shares.max())))


def _useful_rules(links: Links, relation: int, proposing: Ids, trying: Ids) -> Rules:
    heads, _, tails = np.ascontiguousarray(proposing.T)
    proposals = np.full((2, _PROPOSALS, MAX_LENGTH), NONE, np.int32)
    library().propose_bodies(
        links.arrays, relation, len(heads), heads, tails, _PROPOSAL_WIDTH, _PROPOSALS, proposals
    )
    bodies, places = np.unique(proposals.reshape(-1, MAX_LENGTH), axis=0, return_inverse=True)
    hit_rates = np.zeros((len(bodies), 2), np.float32)
    for side, proposed in enumerate(places.reshape(2, -1)):
        own = proposed[bodies[proposed, 0] != NONE]
        walked = reversed_bodies(bodies[own], links.relation_count) if side else bodies[own]
        order = walking_order(walked)
        directed = relation + side * links.relation_count
        hit_rates[own[order], side] = _hit_rates(
            links, directed, walked[order], trying[:, 2 * side]
        )
    rules = Rules.uncounted(np.full(len(bodies), relation), bodies, hit_rates)
    return rules.select(hit_rates.max(axis=1) > 0)


def _hit_rates(links: Links, relation: int, bodies: Bodies, asking: Ids) -> Floats:
    """Each body's hit rate on the queries of `asking`, or 0 if it is not worth its work."""
    starts, weights = np.unique(asking, return_counts=True)
    sums = np.zeros((len(bodies), 4))
    library().try_bodies(
        links.arrays, relation, len(bodies), bodies, len(starts), starts, weights, WALK_WIDTH, sums
    )
    offers, hits, merits, steps = sums.T
    work = steps / len(asking) + _RULE_WORK
    best = np.argsort(-merits / np.sqrt(work), kind="stable")[:_MAX_RULES]
    best = best[work[best].cumsum() <= _MAX_MEAN_WORK]
    rates = np.zeros(len(bodies), np.float32)
    rates[best] = hits[best] / (offers[best] + 2)
    return rates


def _counted(links: Links, rules: Rules, starts: tuple[Ids, Ids]) -> Rules:
    counts = np.zeros((len(rules), 3), np.int64)
    bounds = _COUNTING_WIDTH, _MAX_COUNTING_WORK
    library().count_rules(
        links.arrays, len(rules), rules.relations, rules.bodies, *starts, *bounds, counts
    )
    cases, support, sampled = counts.T
    rules = replace(rules, cases=cases, support=support, sampled=sampled > 0)
    return rules.select(support >= MIN_SUPPORT)
