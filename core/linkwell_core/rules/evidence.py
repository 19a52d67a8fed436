"""The paths of known facts that support a fact."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from linkwell_core.graph.facts import Fact
from linkwell_core.graph.links import Links, firsts
from linkwell_core.graph.vocabulary import Vocabulary
from linkwell_core.native.library import MAX_LENGTH, NONE, library
from linkwell_core.rules.rules import Rules

NO_EVIDENCE = "no path of known facts was found to support this"
_MIN_STRENGTH = 0.01
_WIDTH = 1024
_SPARE_PATHS = 4
# Each further step must earn its place: a reader can check a short path at a glance.
_STEP_DISCOUNT = 0.8


class Evidence(NamedTuple):
    """Facts that lead from a head to a tail, and the record of the rule that they follow."""

    facts: tuple[Fact, ...]
    support: int  # the cases in which the rule held
    cases: int  # the pairs of entities that such a path joins
    sampled: bool  # whether the cases are a sample of all
    labelled: tuple[Fact, ...] = ()  # the facts with labels in place of names, if any has one

    @property
    def confidence(self) -> float:
        return self.support / self.cases

    def __str__(self) -> str:
        path = ", ".join(f"({', '.join(fact)})" for fact in self.labelled or self.facts)
        cases = "sampled cases" if self.sampled else "cases"
        return f"{path}; this pattern held in {self.support:,} of {self.cases:,} {cases}"


def in_words(evidence: Sequence[Evidence]) -> str:
    return " | ".join(map(str, evidence)) or NO_EVIDENCE


class Explainer:
    def __init__(self, links: Links, rules: Rules, vocabulary: Vocabulary) -> None:
        self._links, self._vocabulary = links, vocabulary
        rules = rules.select(rules.strengths >= _MIN_STRENGTH)
        worth = rules.strengths * _STEP_DISCOUNT ** (rules.bodies != NONE).sum(axis=1)
        self._rules = rules.select(np.lexsort((-worth, rules.relations)))
        self._first = firsts(rules.relations, links.relation_count).tolist()

    def explain(self, head: int, relation: int, tail: int, limit: int) -> list[Evidence]:
        """A path along each of the `limit` best rules that have one, by falling confidence."""
        first = self._first[relation]
        bodies = self._rules.bodies[first : self._first[relation + 1]]
        tried = min(_SPARE_PATHS * limit, len(bodies))
        places, paths = np.empty(tried, np.int64), np.empty((tried, MAX_LENGTH + 1), np.int32)
        count = library().find_paths(
            self._links.arrays, head, tail, len(bodies), bodies, _WIDTH, tried, places, paths
        )
        # Where facts go both ways, several rules find one path, with its arrows turned.
        distinct: dict[frozenset[object], Evidence] = {}
        for at in range(count):
            found = self._named(first + places[at], paths[at].tolist())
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
