"""What a training found. Python callers get these, and a run stores them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from linkwell_core.evaluation.metrics import Metrics
from linkwell_core.evaluation.results import Comparison, Evaluation
from linkwell_core.system.printing import Printable


@dataclass(frozen=True)
class Validation:
    """One validation during training."""

    epoch: float
    seconds: float
    loss: float
    mrr: float


@dataclass(frozen=True)
class JoiningResult:
    """A further model that was trained, and what it would add to those before it."""

    model: str
    epochs: float
    seconds: float
    gain: float  # in the validation MRR of the embeddings only
    cost: float  # as a share of a query's work
    is_joined: bool


@dataclass(frozen=True)
class TextResult:
    """Two re-rankers, on validation facts that they were not fitted on."""

    without_text: Metrics
    with_text: Metrics
    is_on: bool


@dataclass(frozen=True)
class RerankingResult:
    rules: int
    fitting_facts: int = 0  # the validation facts that the networks were fitted on
    # On validation facts that the re-ranker was not fitted on. None if it was not tried.
    before: Metrics | None = None
    after: Metrics | None = None
    is_on: bool = False
    seconds: float = 0.0
    text: TextResult | None = None  # if it was tried
    attributes: list[str] = field(default_factory=list)  # that are compared

    @property
    def gain(self) -> float:
        """What serving gains in MRR."""
        return self.after.mrr - self.before.mrr if self.is_on and self.after and self.before else 0


@dataclass(frozen=True)
class SampleAnswer:
    entity: str
    probability: float | None
    is_held_out: bool
    evidence: list[str]


@dataclass(frozen=True)
class Sample:
    """A held-out query with its best answers, by label."""

    head: str
    relation: str
    held_out: list[str]
    answers: list[SampleAnswer]


@dataclass(frozen=True, repr=False)
class TrainingResult(Printable):
    """Where a run stands. Every metric is of the validated weights."""

    status: Literal["unfinished", "diverged", "complete"] = "unfinished"
    seconds: float = 0.0
    epochs: float = 0.0
    best_epoch: float | None = None
    valid_mrr: float | None = None
    stopped_early: bool = False
    ran_out_of_time: bool = False  # before the first model's last epoch
    finished_on_facts: int | None = None  # how many the final weights learnt from
    history: list[Validation] = field(default_factory=list)
    # By their place in the `join` setting, from 1. The fields above are of the first model alone.
    joining: dict[int, JoiningResult] = field(default_factory=dict)
    evaluations: dict[str, Evaluation] = field(default_factory=dict)
    reranking: RerankingResult | None = None
    # On test facts, for entities that are asked about as if they were new, by their facts.
    newcomers: dict[str, Comparison] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    shortfalls: list[str] = field(default_factory=list)  # what it had to leave out
    samples: list[Sample] = field(default_factory=list)

    @property
    def main_evaluation(self) -> Evaluation | None:
        return self.evaluations.get("test") or self.evaluations.get("valid")

    def lines(self) -> Iterator[str]:
        from linkwell_training.report.summary import in_full  # which reads these records

        return in_full(self)
