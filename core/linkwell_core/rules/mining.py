"""Mines rules from a graph: proposes bodies, keeps those that help queries, and counts them."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from linkwell_core.arrays import Ids
from linkwell_core.graph.facts import counted
from linkwell_core.graph.links import Links, firsts
from linkwell_core.graph.sorting import sorted_pairs
from linkwell_core.rules.choosing import Trial
from linkwell_core.rules.counting import MAX_WORK, Counter
from linkwell_core.rules.proposing import propose_bodies
from linkwell_core.rules.rules import Rules, reversed_bodies, walking_order
from linkwell_core.system.clock import Clock
from linkwell_core.system.shortfalls import fell_short

_SAMPLED_FACTS = 40_000  # over all relations
_MIN_FACTS = 16  # of a relation
_PROPOSALS = 800  # for each relation and direction
_MIN_COUNTING_WORK = 500  # steps for a rule

# Rough costs on one core. They size the samples when time is short.
_SECONDS_PER_FACT = 1.7e-3  # all told
_FIXED_COST = 50  # of a relation, in facts
_SECONDS_TO_PROPOSE = 2e-4  # from one fact
_SECONDS_PER_STEP = 1e-8
_PROPOSALS_PER_SECOND, _MIN_PROPOSALS = 4000, 40


def mining_seconds(fact_count: int, relation_count: int, threads: int) -> float:
    """About how long mining takes when time is no object."""
    return min(fact_count, _SAMPLED_FACTS) * _SECONDS_PER_FACT / min(threads, relation_count)


def mine_rules(
    links: Links,
    facts: Ids,
    threads: int = 1,
    seconds: float = math.inf,
    on_progress: Callable[[float], None] | None = None,
) -> Rules:
    """From the sorted `facts` that `links` hold. With too few `seconds`, each relation gets its
    share of them, and takes smaller samples.
    """
    clock = Clock(seconds)
    first = firsts(facts[:, 1], links.relation_count)
    by_relation = sorted_pairs(facts[:, 1].copy(), np.arange(len(facts)))[1]
    sizes = np.diff(first)
    quota, counter = _quota(sizes), Counter(links)
    relations = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    costs = sizes[relations].clip(max=quota) + _FIXED_COST
    shares = (threads * costs / costs[::-1].cumsum()[::-1]).clip(max=1)  # of the time left

    def mine(relation: int, share: float) -> Rules | None:
        if clock.left < 0:
            return None
        own = np.random.default_rng(relation).permutation(by_relation[slice(*first[relation:][:2])])
        step = clock.share(share)
        # Where there are enough, a body is tried on other facts than those that proposed it.
        rules = _useful_rules(links, relation, facts[own[:quota]], facts[own[-quota:]], step)
        steps = step.left / max(1, len(rules)) / _SECONDS_PER_STEP
        return counter.counted(rules, int(np.clip(steps, _MIN_COUNTING_WORK, MAX_WORK)))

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
        fell_short(
            f"the time limit left no time to mine rules for {counted(skipped, 'relation')}, whose "
            "answers will have no evidence"
        )
    return Rules.joined([part for part in parts if part is not None])


def _quota(sizes: Ids) -> int:
    """The most facts to take of a relation, so that all together give the whole sample."""
    rising = np.sort(sizes)
    shares = (_SAMPLED_FACTS - (rising.cumsum() - rising)) / np.arange(len(rising), 0, -1)
    return int(min(rising[-1], max(_MIN_FACTS, shares.max())))


def _useful_rules(links: Links, relation: int, proposing: Ids, trying: Ids, clock: Clock) -> Rules:
    """Proposing, and trying in each direction, get a quarter of the time each."""
    seconds = clock.limit
    count = int(np.clip(seconds / 4 / _SECONDS_TO_PROPOSE, _MIN_FACTS, len(proposing)))
    limit = int(np.clip(seconds * _PROPOSALS_PER_SECOND, _MIN_PROPOSALS, _PROPOSALS))
    bodies, best = propose_bodies(links, proposing[:count], limit)
    hit_rates, is_kept = np.zeros((len(bodies), 2), np.float32), np.zeros(len(bodies), np.bool_)
    for side, own in enumerate(best):
        walked = reversed_bodies(bodies[own], links.relation_count) if side else bodies[own]
        order = walking_order(walked)
        directed = relation + side * links.relation_count
        pairs, step = (
            trying[:, [2, 0] if side else [0, 2]],
            clock.limited_to(seconds * (2 + side) / 4),
        )
        trial = Trial.of(links, directed, walked[order], pairs, step)
        useful = trial.useful()
        is_kept[own[order[useful]]] = True
        chosen = useful if links.is_sparse else trial.worth_walking(useful)
        hit_rates[own[order[chosen]], side] = trial.hit_rates[chosen]
    return Rules.uncounted(np.full(len(bodies), relation), bodies, hit_rates).select(is_kept)
