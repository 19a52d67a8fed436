"""What an evaluation found."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from linkwell_core.evaluation.metrics import Bin, Metrics, metric_lines
from linkwell_core.graph.facts import counted
from linkwell_core.system.printing import Printable

MEASURES = "MRR is the mean of 1 / the right answer's rank. Hits@k is the share in the top k."


@dataclass(frozen=True)
class Comparison:
    served: Metrics
    baseline: Metrics
    neighbours: Metrics | None = None


@dataclass(frozen=True)
class Details:
    """linkwell's answers, beside each relation's most frequent ones and shared neighbours."""

    baseline: Metrics
    by_relation: dict[str, Comparison]
    by_degree: dict[str, Comparison]  # the training facts of the entity that a query gives
    calibration: list[Bin]
    # Format 4 has neither of these.
    neighbours: Metrics | None = None
    by_side_and_relation: dict[str, dict[str, Comparison]] = field(default_factory=dict)


@dataclass(frozen=True, repr=False)
class Evaluation(Printable):
    """Metrics over the head and tail queries of a split.

    `as_served` is of linkwell's answers, which never offer a barred entity. `overall` and the three
    tables are of the embeddings only, which rank every entity, as papers do.
    """

    split: str
    facts: int
    facts_with_unknown_names: int
    overall: Metrics
    as_served: Metrics
    by_side: dict[str, Metrics]
    by_category: dict[str, Metrics]
    by_relation: dict[str, Metrics]
    # These three are None on the facts that the networks were fitted on.
    calibration_error: float | None  # of the suggestions; None too if there is no likely one
    # And these two also where `as_served` is not re-ranked.
    without_reranking: Metrics | None
    calibration_error_without_reranking: float | None
    details: Details
    sampled_from: int | None = None  # the split's facts, if there was time for only some

    @property
    def rows(self) -> dict[str, Metrics]:
        rows = {
            "linkwell's answers": self.as_served,
            "without re-ranking": self.without_reranking,
            "baseline: shared neighbours": self.details.neighbours,
            "baseline: the relation's most frequent answers": self.details.baseline,
        }
        return {name: own for name, own in rows.items() if own}

    def method(self) -> Iterator[str]:
        kind = {"test": "test fact", "valid": "validation fact"}.get(self.split, "fact")
        facts = counted(self.sampled_from or self.facts, kind)
        facts = f"a random {self.facts:,} of the {facts}" if self.sampled_from else facts
        yield f"Measured on {facts}, by asking for the tail and the head of each."
        if self.sampled_from:
            yield "The time limit allowed no more; linkwell evaluate uses all."
        yield MEASURES
        if unknown := self.facts_with_unknown_names:
            missed = counted(unknown, "fact")
            yield f"Counted as missed: {missed} with a name that is not in training."
        if self.split == "valid":
            yield "Re-ranking is left out, since it is fitted on validation facts."

    def answer_lines(self) -> Iterator[str]:
        yield from self.method()
        yield from metric_lines(self.rows)

    def lines(self) -> Iterator[str]:
        yield from (*self.answer_lines(), "")
        if (error := self.calibration_error) is not None:
            other = self.calibration_error_without_reranking
            also = "" if other is None else f" ({other:.3f} without re-ranking)"
            yield from (f"A suggestion's probability is off by {error:.3f} on average{also}.", "")
        yield "The rest is for comparing with papers. It is of the embeddings only: nothing is"
        yield "re-ranked, and entities that linkwell never offers compete too."
        yield from metric_lines({"embeddings only": self.overall})
        yield from metric_lines(self.by_side, "by the side asked for")
        yield from metric_lines(
            self.by_category, "by kind of relation (1-n: one head has many tails)"
        )
        yield from metric_lines(self.by_relation, "by relation")
