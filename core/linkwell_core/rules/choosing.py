"""Chooses the rules of one relation and direction by what they find, for what they cost."""

import math
from typing import NamedTuple, Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, Ranks, SmallIds
from linkwell_core.graph.links import Links
from linkwell_core.graph.sorting import run_starts, sorted_pairs
from linkwell_core.rules.counting import try_bodies
from linkwell_core.system.clock import Clock
from linkwell_core.system.compiling import compiled

_MAX_RULES = 500
# The mean work of a query: if it walked all the useful rules, and for those that it does walk.
_USEFUL_WORK, _WALKED_WORK = 6000, 1000.0
_RULE_WORK = 8  # what a rule costs beside its steps
_QUERIES_AT_ONCE = 16
_MAX_COMPARED = 2000  # facts
# Of what is left to find of a fact, the most that one rule finds. So a second rule still counts.
_MOST_FOUND = np.float32(0.7)


class Trial(NamedTuple):
    """How some bodies [N] did on a sample of facts."""

    hit_rates: Ranks
    merits: Ranks  # the hidden answers' shares of the flow, summed
    steps: Ranks  # for a query, like the next
    reached: Ranks
    shares: Floats  # [N, facts]

    @classmethod
    def of(cls, links: Links, relation: int, bodies: SmallIds, pairs: Ids, clock: Clock) -> Self:
        """On as many of `pairs` [facts, 2], an entity and its answer, as there is time for."""
        pairs = np.column_stack(sorted_pairs(*pairs.T.copy()))
        queries = np.split(pairs, np.flatnonzero(run_starts(pairs[:, 0]))[1:])
        order = np.random.default_rng(0).permutation(len(queries))
        sums, shares, asked = np.zeros((5, len(bodies))), [], 0
        for part in np.array_split(order, math.ceil(len(order) / _QUERIES_AT_ONCE)):
            own = np.concatenate([queries[at] for at in np.sort(part)])
            totals, found = try_bodies(links, relation, bodies, own)
            shares += [found] * (asked < _MAX_COMPARED)
            sums, asked = sums + totals, asked + len(own)
            if clock.left < 0:
                break
        offers, hits, merits, steps, reached = sums
        return cls(hits / (offers + 2), merits, steps / asked, reached / asked, np.hstack(shares))

    def useful(self) -> Ids:
        """The best, each taken by itself. Any of them may serve as evidence."""
        work = self.steps + _RULE_WORK
        best = np.argsort(-self.merits / np.sqrt(work), kind="stable")[:_MAX_RULES]
        chosen: Ids = best[(work[best].cumsum() <= _USEFUL_WORK) & (self.hit_rates[best] > 0)]
        return chosen

    def worth_walking(self, among: Ids) -> Ids:
        """Many rules find the same answers. So each is taken for what it adds to those before."""
        costs = (self.steps + self.reached + _RULE_WORK)[among]
        finds, chosen = _MOST_FOUND * np.sqrt(self.shares[among]), np.empty(len(among), np.int64)
        left = np.ones(finds.shape[1], np.float32)
        return among[chosen[: _choose(finds, costs, _WALKED_WORK, left, chosen)]]


@compiled
def _choose(finds: Floats, costs: Ranks, budget: float, left: Floats, chosen: Ids) -> int:
    for count in range(len(costs)):
        best, most = -1, 0.0
        for rule in range(len(costs)):
            gain = np.float32(0)
            for fact in range(len(left) if costs[rule] <= budget else 0):
                gain += finds[rule, fact] * left[fact]
            if gain / np.sqrt(costs[rule]) > most:
                best, most = rule, gain / np.sqrt(costs[rule])
        if best < 0:
            return count
        chosen[count], budget, costs[best] = best, budget - costs[best], np.inf
        for fact in range(len(left)):
            left[fact] *= 1 - finds[best, fact]
    return len(costs)
