"""Searches a served graph for missing facts, a step at a time and only while someone asks."""

import math
import threading
from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from linkwell_core.graph.knowledge import Base
from linkwell_core.graph.mirrors import Mirrors
from linkwell_core.graph.vocabulary import UNKNOWN
from linkwell_core.ranking.suggestions import (
    LEVELS,
    Proposals,
    confirmed,
    missing_mirrors,
    once_each,
    open_queries,
    propose,
)
from linkwell_serving.predictor import Predictor
from linkwell_serving.review.rated import MAX_LISTED, RatedFact

_QUERIES_PER_STEP = 128
_KEPT = 3 * MAX_LISTED  # mirrors go, and so do the facts that have been reviewed

_searches: WeakKeyDictionary[Base, "Search"] = WeakKeyDictionary()
_starting = threading.Lock()


class Search:
    """Of one bundle's learnt entities, whatever is written meanwhile. Threads may share it."""

    def __init__(self, model: Predictor) -> None:
        model.require_probabilities()
        queries, knowledge = open_queries(model.knowledge), model.knowledge
        self._queries = queries[~knowledge.is_new[queries[:, 0]]]
        self._mirrors = Mirrors.found_in(knowledge.base.links.facts())
        # In a random order, so that the first steps are a sample of the whole graph.
        steps = math.ceil(len(self._queries) / _QUERIES_PER_STEP)
        self._order, self._taken = np.random.default_rng(0).permutation(steps), 0
        self._best, self._lock = Proposals.joined([]), threading.Lock()

    @classmethod
    def of(cls, model: Predictor) -> "Search":
        with _starting:
            if model.knowledge.base not in _searches:
                _searches[model.knowledge.base] = cls(model)
            return _searches[model.knowledge.base]

    @property
    def share(self) -> float:
        return self._taken / len(self._order) if len(self._order) else 1.0

    def step(self, model: Predictor) -> None:
        with self._lock, model.intact():
            if self.share == 1:
                return
            start = self._order[self._taken] * _QUERIES_PER_STEP
            least = float(self._best.probabilities[_KEPT - 1 :].max(initial=LEVELS[-1]))
            found = propose(model.ranker, self._queries[start : start + _QUERIES_PER_STEP], least)
            found = confirmed(
                model.ranker, found.select(~model.knowledge.is_new[found.links[:, 2]])
            )
            found = found.select(found.probabilities >= least)
            self._best = Proposals.joined([self._best, found]).best_first().select(slice(_KEPT))
            self._taken += 1

    def best(self, model: Predictor) -> Iterator[RatedFact]:
        """Those that `model` still lacks, and would offer."""
        knowledge, (links, probabilities, _) = model.knowledge, self._best
        facts = knowledge.as_facts(links)
        is_open = ~(knowledge.contains(facts) | knowledge.bars(facts))
        is_open[is_open] = once_each(facts[is_open], self._mirrors)
        facts, probabilities = facts[is_open], probabilities[is_open]
        mirrors = missing_mirrors(facts, self._mirrors, knowledge)
        for fact, probability, mirror in zip(
            facts.tolist(), probabilities.tolist(), mirrors.tolist(), strict=True
        ):
            yield RatedFact(tuple(fact), probability, None if mirror == UNKNOWN else mirror)
