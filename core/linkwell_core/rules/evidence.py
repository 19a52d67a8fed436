"""Known facts that support a fact, as callers get them."""

from collections.abc import Sequence
from typing import NamedTuple

from linkwell_core.graph.facts import Fact

DEFAULT_PATHS = 3
NO_EVIDENCE = "no path of known facts was found to support this"
PATH, LIKENESS, ATTRIBUTE = "path", "likeness", "attribute"
CROWD_EXPONENT = -0.15  # a reason that is one of 100 like it is worth half


class Evidence(NamedTuple):
    """One reason, and its record in the rest of the graph.

    A path's facts lead from the head to the tail. A likeness has some facts of one of those two,
    then the same facts of another entity, and last that entity's fact like the one supported.
    An attribute has the head's value and the tail's, and its cases are the relation's facts.
    """

    facts: tuple[Fact, ...]
    support: int  # the cases in which the pattern held
    cases: int  # the pairs that such a path joins, or the other entities that share those facts
    sampled: bool  # whether the cases are a sample of all
    labelled: tuple[Fact, ...] = ()  # the facts with labels in place of names, if any has one
    kind: str = PATH
    weak: bool = False  # too little to go on alone
    comparison: str = ""  # of an attribute's values, in words

    @property
    def confidence(self) -> float:
        return self.support / self.cases

    def __str__(self) -> str:
        facts = self.labelled or self.facts
        shown = [f"({', '.join(fact)})" for fact in facts]
        record = f"{self.support:,} of {self.cases:,}{' sampled' if self.sampled else ''}"
        weak = "weak: " if self.weak else ""
        if self.kind == ATTRIBUTE:
            return f"{weak}{self.comparison}"
        if self.kind == PATH:
            return f"{weak}{', '.join(shown)}; this pattern held in {record} cases"
        count = len(shown) // 2
        own, other = self.facts[0], self.facts[count]
        peer = facts[count].tail if own.head == other.head else facts[count].head
        these, them = ("this", "it") if count == 1 else ("these", "them")
        record = f"that holds for {record} that share {them}"
        return f"{weak}{', '.join(shown[:count])}; {peer} shares {these}, and has {shown[-1]}; " + (
            f"no other shares {them}" if self.cases == 1 else record
        )


def in_words(evidence: Sequence[Evidence]) -> str:
    return " | ".join(map(str, evidence)) or NO_EVIDENCE


Link = tuple[int, int, int]  # an entity, a relation or its reciprocal, and the answer


class Reason(NamedTuple):
    """Evidence by id, before the best is chosen."""

    kind: str
    links: list[Link]
    support: int
    cases: int
    sampled: bool
    strength: float  # about how often such a reason is right
    worth: float  # less, if it is long, or would fit many other facts as well
