"""Mines rules, fits both networks, and decides whether to re-rank, within a time."""

import math
import time
from collections.abc import Callable

import numpy as np
import torch

from linkwell_core.arrays import Ids, Ranks
from linkwell_core.evaluation.metrics import Metrics
from linkwell_core.reranking.networks import Weights
from linkwell_core.reranking.pools import Judge
from linkwell_core.reranking.stored import Reranking
from linkwell_core.rules.mining import mine_rules, mining_seconds
from linkwell_core.system.progress import OnProgress, Progress, ignore_progress
from linkwell_training.data.dataset import Dataset
from linkwell_training.fit.validation import evaluator_for
from linkwell_training.models.scorer import Frozen
from linkwell_training.reranking.examples import gather_lessons
from linkwell_training.reranking.fitting import Fitter
from linkwell_training.runs.settings import Settings
from linkwell_training.runs.storage import RerankingResult

MIN_FACTS = 20
_MAX_FACTS = 25_000  # their features take 400 MB
_FOLDS = 4
_ENOUGH_CHECKED = 4000  # queries; a large validation set needs only its first fold
# Of the time that is left when each step starts.
_MINING_SHARE, _GATHERING_SHARE, _CALIBRATING_SHARE = 0.4, 0.35, 0.1
# Rough costs on one core. They size the reserve, but the clock is what ends each step.
SECONDS_PER_POOL = 3e-4
_FITTING_SECONDS_PER_FACT = 3e-3
_MIN_FITTING_SECONDS = 2
_INDEXING_SECONDS_PER_FACT = 1e-6


def indexing_seconds(dataset: Dataset) -> float:
    """To sort the facts for walking and filtering. No clock can shorten this."""
    return _INDEXING_SECONDS_PER_FACT * len(dataset.train)


def seconds_wanted(dataset: Dataset, settings: Settings, scoring_seconds_per_fact: float) -> float:
    """About how long `build_reranking` takes beside indexing, when time is no object."""
    facts = min(len(dataset.valid), _MAX_FACTS)
    per_fact = scoring_seconds_per_fact
    if settings.rerank:
        per_fact += 2 * SECONDS_PER_POOL + _FITTING_SECONDS_PER_FACT
    sizes = len(dataset.train), len(dataset.vocabulary.relations)
    mining = mining_seconds(*sizes, torch.get_num_threads())
    return mining + facts * per_fact + _MIN_FITTING_SECONDS


def build_reranking(
    model: Frozen,
    dataset: Dataset,
    settings: Settings,
    seconds: float = math.inf,
    on_progress: OnProgress = ignore_progress,
) -> tuple[Reranking, RerankingResult]:
    """Rules and features read the training facts alone, and test facts play no part at all."""
    steps = _Steps(seconds, on_progress)
    links = dataset.links
    evaluator = evaluator_for(dataset, ("train", "valid"))
    mining = steps.deadline(_MINING_SHARE) - time.monotonic()
    rules = mine_rules(links, torch.get_num_threads(), mining, steps.report("mining rules"))
    facts = np.random.default_rng(settings.seed).permutation(dataset.joined("valid"))[:_MAX_FACTS]
    # An answer that is never offered teaches nothing about those that are.
    facts = facts[(facts[:, 0] != facts[:, 2]) | ~evaluator.learnt.bars_own_entity(facts[:, 1])]
    if len(np.unique(np.sort(facts[:, [0, 2]]), axis=0)) < MIN_FACTS:
        return Reranking(rules, {}, {}), RerankingResult(len(rules), seconds=steps.used())

    judges = [Judge.calibrating(links, {})]
    if settings.rerank:
        judges.append(Judge.reranking(links, rules, model.table, model.width, {}))
    deadline, report = steps.deadline(_GATHERING_SHARE), steps.report("gathering candidates")
    lessons = gather_lessons(judges, model, evaluator, facts, deadline, report)
    fitters = [
        Fitter(judge, own, links.relation_count, settings.seed)
        for judge, own in zip(judges, lessons, strict=True)
    ]
    everything = np.arange(len(lessons[0]))
    deadline = steps.deadline(_CALIBRATING_SHARE if settings.rerank else 1)
    calibration = fitters[0].fit(everything, deadline, steps.report("calibrating"))

    network: Weights = {}
    before = after = None
    if settings.rerank:
        checked, logits, (network, fold_seconds) = _cross_validate(
            fitters[1], lessons[1].pairs, steps
        )
        plain, reranked = lessons[0].ranks[checked], fitters[1].ranks(logits, checked)
        if dataset.target is not None:
            counts = lessons[0].inputs.relations[checked] % links.relation_count == dataset.target
            plain, reranked = (
                (plain[counts], reranked[counts]) if counts.any() else (plain, reranked)
            )
        before, after = Metrics.of(plain), Metrics.of(reranked)
        if shows_gain(plain, reranked):
            # A hurried fit on all the facts would be worse than the one that was checked.
            if seconds - steps.used() >= fold_seconds / 2:
                report = steps.report("fitting the re-ranker")
                network = fitters[1].fit(everything, steps.deadline(1), report)
            # A network is surer of the facts that it was fitted on than it should be of others.
            network = fitters[1].tempered(network, logits, checked)
        else:
            network = {}
    result = RerankingResult(
        len(rules), len(everything) // 2, before, after, bool(network), steps.used()
    )
    return Reranking(rules, _arrays(calibration), _arrays(network)), result


def shows_gain(before: Ranks, after: Ranks) -> bool:
    """Whether MRR rose by more than the standard error of the rise."""
    gains = 1 / after - 1 / before
    return bool(gains.mean() > gains.std() / math.sqrt(len(gains)))


def _arrays(weights: Weights) -> Weights:
    return {name: tensor.numpy() for name, tensor in weights.items()}


def _cross_validate(
    fitter: Fitter, pairs: Ids, steps: "_Steps"
) -> tuple[Ids, torch.Tensor, tuple[Weights, float]]:
    """Some or all lessons, and their logits from networks that were fitted on other facts.

    Also the last of those networks, and the seconds that it took.
    """
    # Facts about the same two entities, such as a fact and its mirror, share a fold.
    distinct, owners = np.unique(pairs, axis=0, return_inverse=True)
    folds = np.random.default_rng(0).permutation(len(distinct))[owners] % _FOLDS
    count = min(_FOLDS, math.ceil(_ENOUGH_CHECKED * _FOLDS / len(pairs)))
    checked, logits = [], []
    for fold in range(count):
        # The last fit, on all the facts, needs a third more time than one of these.
        deadline = steps.deadline(1 / (count - fold + _FOLDS / (_FOLDS - 1)))
        report = steps.report("checking the re-ranker")
        started = steps.used()
        weights = fitter.fit(np.flatnonzero(folds != fold), deadline, report)
        last = weights, steps.used() - started
        checked.append(np.flatnonzero(folds == fold))
        logits.append(fitter.logits(weights, checked[-1]))
    return np.concatenate(checked), torch.cat(logits), last


class _Steps:
    def __init__(self, seconds: float, on_progress: OnProgress) -> None:
        self._start, self._seconds, self._on_progress = time.monotonic(), seconds, on_progress

    def used(self) -> float:
        return time.monotonic() - self._start

    def deadline(self, share: float) -> float:
        """On `time.monotonic`, for a step that may take `share` of the time left."""
        return time.monotonic() + share * max(0.0, self._seconds - self.used())

    def report(self, task: str) -> Callable[[float], None]:
        return lambda fraction: self._on_progress(Progress(task, fraction))
