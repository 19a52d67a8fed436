"""Measures a run's model on its held-out facts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from linkwell_core.arrays import Ids, Ranks
from linkwell_core.errors import InputError
from linkwell_core.evaluation.evaluator import Evaluator
from linkwell_core.evaluation.metrics import Metrics, check_finite, filtered_rank
from linkwell_core.evaluation.results import Evaluation
from linkwell_core.graph.vocabulary import fully_known
from linkwell_core.ranking.ranker import Ranker
from linkwell_core.ranking.scorer import Scorer
from linkwell_training.data.dataset import (
    MAX_VALIDATION_FACTS,
    MIN_VALIDATION_FACTS,
    SPLITS,
    Dataset,
)
from linkwell_training.fit.hardware import choose_device
from linkwell_training.models.joined import AnyModel
from linkwell_training.models.scorer import TorchScorer
from linkwell_training.reranking.stored import Reranking
from linkwell_training.runs.storage import VALIDATED, Run


def sample_of(facts: Ids, count: int) -> Ids:
    """`count` of `facts`, or all if there are fewer; the same ones in every run."""
    if count >= len(facts):
        return facts
    return facts[np.sort(np.random.default_rng(0).permutation(len(facts))[:count])]


def can_validate(dataset: Dataset) -> bool:
    """The handful of facts that a tiny graph can spare would pick a model by luck."""
    needed = MIN_VALIDATION_FACTS if "valid" in dataset.auto_held_out else 1
    return len(fully_known(dataset.measured("valid"))) >= needed


class Validator:
    """The validation behind every choice. Test facts play no part in it, not even as a filter."""

    def __init__(self, dataset: Dataset, max_facts: int = MAX_VALIDATION_FACTS) -> None:
        self.facts = sample_of(dataset.measured("valid"), min(max_facts, MAX_VALIDATION_FACTS))
        self.is_trusted = can_validate(dataset)
        self._knowledge, self._held_out = dataset.knowledge, dataset.joined("valid")

    def metrics(self, model: AnyModel) -> Metrics:
        """Of the model's own order of what may be offered."""
        ranker = Ranker(TorchScorer(model, as_exported=False), self._knowledge)
        return Metrics.of(Evaluator(ranker, self._held_out).model_ranks(self.facts))

    def mixed_ranks(self, first: AnyModel, second: AnyModel, shares: Sequence[float]) -> Ranks:
        """[S, 2N], with each of the `shares` of the score from the second."""
        scorers = [TorchScorer(model, as_exported=False) for model in (first, second)]
        evaluator = Evaluator(Ranker(scorers[0], self._knowledge), self._held_out)
        ranks = np.full((len(shares), 2 * len(self.facts)), np.inf)
        for asked in evaluator.questions(evaluator.queries_of(self.facts)):
            own, other = (s.score_all(s.encode(asked.entities, asked.relations)) for s in scorers)
            for row, share in zip(ranks, shares, strict=True):
                mixed = torch.from_numpy(own).lerp(torch.from_numpy(check_finite(other)), share)
                row[asked.places] = filtered_rank(mixed.numpy(), asked.answers, asked.excluded)
        return ranks


def evaluator_for(
    scorer: Scorer, reranking: Reranking | None, dataset: Dataset, split: str
) -> Evaluator:
    """Validation facts get no networks, which were fitted on them. To a test they are known."""
    knowledge, held_out = dataset.knowledge, dataset.joined("valid", "test")
    if split == "test":
        knowledge = knowledge.overlaid(dataset.joined("valid"), dataset.barred)
    ranker = reranking.ranker(scorer, knowledge) if reranking else Ranker(scorer, knowledge)
    ranker = ranker if split == "test" else ranker.without(*ranker.networks)
    return Evaluator(ranker, held_out, dataset.target)


def measure_held_out(
    scorer: Scorer,
    reranking: Reranking,
    dataset: Dataset,
    share: float,
    on_scored: Callable[[float], None],
) -> dict[str, Evaluation]:
    """Evaluate `share` of each held-out split. `on_scored` hears the fraction done."""
    splits = [split for split in SPLITS[1:] if len(dataset.measured(split))]
    evaluations: dict[str, Evaluation] = {}

    def report(fraction: float) -> None:
        on_scored((len(evaluations) + fraction) / len(splits))

    for split in splits:
        count = len(whole := dataset.measured(split))
        facts = sample_of(whole, max(1, round(share * count)))
        evaluator = evaluator_for(scorer, reranking, dataset, split)
        found = evaluator.evaluate(split, facts, report)
        evaluations[split] = replace(found, sampled_from=count) if len(facts) < count else found
    return evaluations


def evaluate_run(path: Path, split: str | None = None, device: str = "auto") -> Evaluation:
    """Evaluate the validated model on all of `split` (by default test, or else valid)."""
    run = Run.open(path)
    split = split or ("test" if len(run.dataset.measured("test")) else "valid")
    facts = run.dataset.measured(split)
    if not len(facts):
        raise InputError(f"{path} has no {split} facts to measure on")
    scorer = TorchScorer(run.load_model(VALIDATED).to(choose_device(device)))
    return evaluator_for(scorer, run.load_reranking(), run.dataset, split).evaluate(split, facts)
