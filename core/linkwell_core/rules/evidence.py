"""A path of known facts that supports a fact, as callers get it."""

from collections.abc import Sequence
from typing import NamedTuple

from linkwell_core.graph.facts import Fact

DEFAULT_PATHS = 3
NO_EVIDENCE = "no path of known facts was found to support this"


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
