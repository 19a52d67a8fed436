"""Measures a run's model on its held-out facts."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.errors import InputError
from linkwell_core.evaluation.evaluator import Evaluation, Evaluator, Scorer, Serving
from linkwell_core.evaluation.metrics import Metrics
from linkwell_core.graph.adjacency import Graph
from linkwell_core.graph.vocabulary import fully_known
from linkwell_core.reranking.stored import Reranking
from linkwell_training.data.dataset import SPLITS, Dataset
from linkwell_training.fit.hardware import choose_device
from linkwell_training.models.families import scorer
from linkwell_training.models.model import Model
from linkwell_training.models.scorer import Frozen
from linkwell_training.runs.storage import MEASURED, Run

MAX_STEERING_FACTS = 3000
_MIN_TRUSTED_FACTS = 20
_CHANCE_SPREAD = 0.35  # of one query's reciprocal rank


def sample_of(facts: Ids, count: int) -> Ids:
    """`count` of `facts`, or all if there are fewer; the same ones in every run."""
    if count >= len(facts):
        return facts
    return facts[np.sort(np.random.default_rng(0).permutation(len(facts))[:count])]


def evaluator_for(dataset: Dataset, filter_splits: tuple[str, ...] = SPLITS) -> Evaluator:
    learnt, true = dataset.graph("train"), dataset.graph(*filter_splits)
    return Evaluator(dataset.vocabulary, learnt, true, Graph(dataset.barred, true.relation_count))


def chance_difference(facts: int) -> float:
    """About how far apart chance alone puts the MRRs of two like models on this many facts."""
    return _CHANCE_SPREAD / math.sqrt(2 * max(facts, _MIN_TRUSTED_FACTS))


def can_steer(dataset: Dataset) -> bool:
    """The handful of facts that a tiny graph can spare would pick a model by luck."""
    needed = _MIN_TRUSTED_FACTS if "valid" in dataset.borrowed else 1
    return len(fully_known(dataset.measured("valid"))) >= needed


class Steering:
    """The validation behind every choice. Test facts play no part in it, not even as a filter."""

    def __init__(self, dataset: Dataset, max_facts: int = MAX_STEERING_FACTS) -> None:
        self.facts = sample_of(dataset.measured("valid"), min(max_facts, MAX_STEERING_FACTS))
        self.is_trusted = can_steer(dataset)
        self._evaluator = evaluator_for(dataset, ("train", "valid"))

    def metrics(self, model: Model) -> Metrics:
        """As served, since that is what users get."""
        return Metrics.of(self._evaluator.ranks(scorer(model), self.facts)[1])


def measure_held_out(
    model: Frozen,
    reranking: Reranking,
    dataset: Dataset,
    share: float,
    on_scored: Callable[[float], None],
) -> dict[str, Evaluation]:
    """Evaluate `share` of each held-out split. `on_scored` hears the fraction done."""
    parts = {
        split: sample_of(facts, max(1, round(share * len(facts))))
        for split in SPLITS[1:]
        if len(facts := dataset.measured(split))
    }
    score = _counting(model.scores, 2 * sum(map(len, parts.values())), on_scored)
    evaluator = evaluator_for(dataset)
    return {
        split: evaluator.evaluate(score, split, facts, _serving(model, reranking, dataset, split))
        for split, facts in parts.items()
    }


def evaluate_run(path: Path, split: str | None = None, device: str = "auto") -> Evaluation:
    """Evaluate the measured model on all of `split` (by default test, or else valid)."""
    run = Run.open(path)
    split = split or ("test" if len(run.dataset.measured("test")) else "valid")
    facts = run.dataset.measured(split)
    if not len(facts):
        raise InputError(f"{path} has no {split} facts to measure on")
    model = Frozen(run.load_model(MEASURED).to(choose_device(device)))
    serving = _serving(model, run.load_reranking(), run.dataset, split)
    return evaluator_for(run.dataset).evaluate(model.scores, split, facts, serving)


def _serving(
    model: Frozen, reranking: Reranking | None, dataset: Dataset, split: str
) -> Serving | None:
    """None for the validation facts, since the networks were fitted on them."""
    if split != "test" or reranking is None or not reranking.calibration:
        return None
    judges = reranking.judges(dataset.links, model.table, model.width)
    return Serving(dataset.graph("train", "valid"), model.shortlist, judges)


def _counting(score: Scorer, total: int, on_scored: Callable[[float], None]) -> Scorer:
    done = 0

    def counted(entities: Ids, relations: Ids) -> Floats:
        nonlocal done
        on_scored(done / total)
        done += len(entities)
        return score(entities, relations)

    return counted
