"""What an evaluation found."""

from dataclasses import dataclass

from linkwell_core.evaluation.metrics import Bin, Metrics


@dataclass(frozen=True)
class Comparison:
    served: Metrics
    baseline: Metrics


@dataclass(frozen=True)
class Details:
    """linkwell's answers, beside giving each relation's most frequent ones."""

    baseline: Metrics
    by_relation: dict[str, Comparison]
    by_degree: dict[str, Comparison]  # the training facts of the entity that a query gives
    calibration: list[Bin]


@dataclass(frozen=True)
class Evaluation:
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
