"""Mines rules, fits the re-ranker, decides whether to use it, and calibrates, within a time."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from linkwell_core.arrays import Ids, Mask, Ranks
from linkwell_core.evaluation.evaluator import Evaluator
from linkwell_core.evaluation.metrics import Metrics
from linkwell_core.graph.adjacency import with_reciprocals
from linkwell_core.ranking.ranker import Ranker
from linkwell_core.ranking.scorer import Scorer
from linkwell_core.rules.mining import mine_rules, mining_seconds
from linkwell_core.rules.rules import Rules
from linkwell_core.system.clock import Clock
from linkwell_core.system.progress import OnProgress, Progress, ignore_progress
from linkwell_training.data.dataset import Dataset
from linkwell_training.newcomers.fitting import fit_for_new_entities, newcomer_seconds
from linkwell_training.newcomers.pretending import Pretender
from linkwell_training.reranking.calibrating import fit_calibrators
from linkwell_training.reranking.calibration_examples import query_count
from linkwell_training.reranking.examples import gather_examples
from linkwell_training.reranking.fitting import Fitter
from linkwell_training.reranking.networks import Reranker
from linkwell_training.reranking.stored import Reranking
from linkwell_training.runs.results import RerankingResult
from linkwell_training.runs.settings import Settings

MIN_FACTS = 20
_MAX_FACTS = 25_000  # their features take 400 MB
_FOLDS = 4
_ENOUGH_CHECKED = 4000  # queries; a large validation set needs only its first fold
# Of the time that is left when each step starts.
_MINING_SHARE, _RERANKING_SHARE, _GATHERING_SHARE = 0.35, 0.7, 0.35
_NEWCOMER_SHARE = 0.3
_LEAST_NEWCOMER_TIME = 1.5  # times what cannot be hurried
# Rough costs on one core. They size the reserve, but the clock is what ends each step.
SECONDS_PER_QUERY = 3e-4
_FITTING_SECONDS_PER_FACT = 3e-3
_CALIBRATING_SECONDS_PER_QUERY = 1e-4
_MIN_FITTING_SECONDS = 2
_INDEXING_SECONDS_PER_FACT = 1e-6


def indexing_seconds(dataset: Dataset) -> float:
    """To sort the facts for walking and filtering. No clock can shorten this."""
    return _INDEXING_SECONDS_PER_FACT * len(dataset.train)


def seconds_wanted(dataset: Dataset, settings: Settings, scoring_seconds_per_fact: float) -> float:
    """About how long `build_reranking` takes beside indexing, when time is no object."""
    facts = min(len(dataset.valid), _MAX_FACTS)
    per_query = scoring_seconds_per_fact / 2 + settings.rerank * SECONDS_PER_QUERY
    reranking = settings.rerank * facts * (2 * per_query + _FITTING_SECONDS_PER_FACT)
    calibrating = query_count(facts) * (per_query + _CALIBRATING_SECONDS_PER_QUERY)
    sizes = len(dataset.train), len(dataset.vocabulary.relations)
    mining = mining_seconds(*sizes, torch.get_num_threads())
    newcomers = settings.rerank * newcomer_seconds(dataset, scoring_seconds_per_fact / 2)
    return mining + reranking + calibrating + newcomers + _MIN_FITTING_SECONDS


def build_reranking(
    pretender: Pretender,
    settings: Settings,
    seconds: float = math.inf,
    on_progress: OnProgress = ignore_progress,
) -> tuple[Reranking, RerankingResult]:
    """Rules and features read the training facts alone, and test facts play no part at all."""
    dataset, scorer = pretender.dataset, pretender.scorer
    clock, links = Clock(seconds), dataset.knowledge.base.links
    mining = clock.share(_MINING_SHARE).limit, _reporter(on_progress, "mining rules")
    rules = mine_rules(links, dataset.train, torch.get_num_threads(), *mining)
    own = clock.share(1 - settings.rerank * _NEWCOMER_SHARE)
    reranking, result = fit_networks(
        scorer, dataset, rules, settings.rerank, settings.seed, own, on_progress
    )
    if settings.rerank:
        reranking = for_new_entities(reranking, pretender, clock, on_progress)
    return reranking, replace(result, seconds=clock.used)


def for_new_entities(
    reranking: Reranking,
    pretender: Pretender,
    clock: Clock,
    on_progress: OnProgress = ignore_progress,
) -> Reranking:
    """With their networks, unless there are too few validation facts. Export tries again."""
    facts = _fitting_facts(pretender.dataset, 0)
    if not len(facts) or clock.left < _LEAST_NEWCOMER_TIME * pretender.least_seconds():
        return reranking
    report = _reporter(on_progress, "preparing for new entities")
    return replace(
        reranking, for_new_entities=fit_for_new_entities(pretender, reranking, facts, clock, report)
    )


def fit_networks(
    scorer: Scorer,
    dataset: Dataset,
    rules: Rules,
    rerank: bool,
    seed: int,
    clock: Clock,
    on_progress: OnProgress,
) -> tuple[Reranking, RerankingResult]:
    knowledge, facts = dataset.knowledge, _fitting_facts(dataset, seed)
    network = before = after = None
    if rerank and len(facts):
        step = clock.share(_RERANKING_SHARE)
        examples = gather_examples(
            Evaluator(Ranker(scorer, knowledge, rules), dataset.joined("valid")),
            Reranker.usual_layout,
            with_reciprocals(facts, knowledge.relation_count)
            .reshape(2, -1, 3)
            .swapaxes(0, 1)
            .reshape(-1, 3),
            step.share(_GATHERING_SHARE).deadline,
            _reporter(on_progress, "gathering candidates"),
        )
        facts, fitter = (
            facts[: len(examples) // 2],
            Fitter(examples, knowledge.relation_count, seed),
        )
        is_target = examples.inputs.relations % knowledge.relation_count == dataset.target
        network, before, after = _reranker(fitter, is_target, step, on_progress)
        del fitter, examples
    reranking = calibrated(Reranking(rules, network), scorer, dataset, clock, on_progress)
    is_on = network is not None
    return reranking, RerankingResult(len(rules), len(facts), before, after, is_on, clock.used)


def calibrated(
    reranking: Reranking,
    scorer: Scorer,
    dataset: Dataset,
    clock: Clock,
    on_progress: OnProgress = ignore_progress,
) -> Reranking:
    """With calibrators, unless there are too few validation facts."""
    if not len(_fitting_facts(dataset, 0)):
        return reranking
    ranker, report = (
        reranking.ranker(scorer, dataset.knowledge),
        _reporter(on_progress, "calibrating"),
    )
    calibrators = fit_calibrators(ranker, reranking.reranker, dataset, clock, report)
    return replace(reranking, calibrators=calibrators)


def _fitting_facts(dataset: Dataset, seed: int) -> Ids:
    """In a random order; none if there are too few."""
    facts = np.random.default_rng(seed).permutation(dataset.joined("valid"))[:_MAX_FACTS]
    facts = facts[~dataset.knowledge.bars(facts)]  # an answer that is never offered teaches nothing
    pairs = np.unique(np.sort(facts[:, [0, 2]]), axis=0)
    return facts if len(pairs) >= MIN_FACTS else facts[:0]


def _reranker(
    fitter: Fitter, is_target: Mask, clock: Clock, on_progress: OnProgress
) -> tuple[Reranker | None, Metrics, Metrics]:
    """None unless it helps. The metrics are without and with it, on facts that it has not seen."""
    checked, logits, network, fold_seconds = _cross_validate(fitter, clock, on_progress)
    before, after = fitter.examples.ranks[checked], fitter.ranks(logits, checked)
    if (counted := is_target[checked]).any():
        before, after = before[counted], after[counted]
    if not shows_gain(before, after):
        return None, Metrics.of(before), Metrics.of(after)
    # A hurried fit on all the facts would be worse than the one that was checked.
    if clock.share(1).limit >= fold_seconds / 2:
        everything = np.arange(len(fitter.examples))
        report = _reporter(on_progress, "fitting the re-ranker")
        network = fitter.fit(everything, clock.deadline, report)
    # A network is surer of the facts that it was fitted on than it should be of others.
    fitter.temper(network, logits, checked)
    return network, Metrics.of(before), Metrics.of(after)


def shows_gain(before: Ranks, after: Ranks) -> bool:
    """Whether MRR rose by more than the standard error of the rise."""
    gains = 1 / after - 1 / before
    return bool(gains.mean() > gains.std() / math.sqrt(len(gains)))


def _cross_validate(
    fitter: Fitter, clock: Clock, on_progress: OnProgress
) -> tuple[Ids, torch.Tensor, Reranker, float]:
    """Some or all examples, and their logits from networks that were fitted on other facts.

    Also the last of those networks, and the seconds that it took.
    """
    pairs = fitter.examples.pairs
    # Facts about the same two entities, such as a fact and its mirror, share a fold.
    distinct, owners = np.unique(pairs, axis=0, return_inverse=True)
    folds = np.random.default_rng(0).permutation(len(distinct))[owners] % _FOLDS
    count = min(_FOLDS, math.ceil(_ENOUGH_CHECKED * _FOLDS / len(pairs)))
    checked, logits = [], []
    for fold in range(count):
        # The last fit, on all the facts, needs a third more time than one of these.
        step = clock.share(1 / (count - fold + _FOLDS / (_FOLDS - 1)))
        report = _reporter(on_progress, "checking the re-ranker")
        network = fitter.fit(np.flatnonzero(folds != fold), step.deadline, report)
        seconds = step.used
        checked.append(np.flatnonzero(folds == fold))
        logits.append(fitter.logits(network, checked[-1]))
    return np.concatenate(checked), torch.cat(logits), network, seconds


def _reporter(on_progress: OnProgress, task: str) -> Callable[[float], None]:
    return lambda fraction: on_progress(Progress(task, fraction))
