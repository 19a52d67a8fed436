"""Mines rules, reads text, fits the re-ranker, decides what to use, and calibrates, in a time."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch

from linkwell_core.arrays import Ids, Mask
from linkwell_core.evaluation.metrics import Metrics, shows_gain
from linkwell_core.graph.adjacency import Graph
from linkwell_core.ranking.ranker import Ranker
from linkwell_core.ranking.scorer import Scorer
from linkwell_core.rules.mining import mine_rules, mining_seconds
from linkwell_core.side.information import SideInformation
from linkwell_core.system.clock import Clock
from linkwell_core.system.progress import OnProgress, ignore_progress, reporter
from linkwell_training.data.dataset import Dataset
from linkwell_training.newcomers.fitting import fit_for_new_entities, newcomer_seconds
from linkwell_training.newcomers.pretending import Pretender
from linkwell_training.reranking.calibrating import fit_calibrators
from linkwell_training.reranking.calibration_examples import query_count
from linkwell_training.reranking.checking import check_reranker, final_reranker
from linkwell_training.reranking.examples import layout_for
from linkwell_training.reranking.fitting import Fitter
from linkwell_training.reranking.hiding import hidden_examples, hidden_folds, hiding_seconds
from linkwell_training.reranking.networks import Reranker
from linkwell_training.reranking.stored import Reranking
from linkwell_training.runs.results import RerankingResult, TextResult
from linkwell_training.runs.settings import Settings
from linkwell_training.side.describing import Description
from linkwell_training.side.reading import Reader, text_of
from linkwell_training.side.text_model import fit_text_network, text_model_seconds

MIN_FACTS = 20
_MAX_FACTS = 25_000  # their features take 600 MB
_COMPARED_FACTS = 2000  # on which text must show a gain
_RERANKING_SHARE, _HIDDEN_GATHERING_SHARE = 0.65, 0.75
_LEAST_NEWCOMER_TIME = 1.5  # times what cannot be hurried
_LEAST_HIDING_TIME = 0.3  # of what one fold wants; with less, its model would mislead
# Rough costs on one core. They divide the time, but the clock is what ends each step.
SECONDS_PER_QUERY = 3e-4
_FITTING_SECONDS_PER_FACT = 2e-3
_CALIBRATING_SECONDS_PER_QUERY = 1e-4
_MIN_FITTING_SECONDS = 2
_INDEXING_SECONDS_PER_FACT = 1e-6


def indexing_seconds(dataset: Dataset) -> float:
    """To sort the facts for walking and filtering. No clock can shorten this."""
    return _INDEXING_SECONDS_PER_FACT * len(dataset.train)


@dataclass(frozen=True)
class Plan:
    """What there is to do, which is known before the model is trained."""

    dataset: Dataset
    settings: Settings
    description: Description
    reader: Reader | None = None

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        settings: Settings,
        description: Description,
        reader: Reader | None = None,
    ) -> Self:
        reader = reader or Reader.of(dataset, description, settings)
        return cls(dataset, settings, description, reader)

    @cached_property
    def folds(self) -> list[Mask]:
        if not (self.settings.rerank and len(_fitting_facts(self.dataset, 0))):
            return []
        return hidden_folds(self.dataset, self.settings.seed, is_single=bool(self.reader))

    def wanted(self, scoring_seconds_per_fact: float) -> dict[str, float]:
        """About how long each step takes beside indexing, when time is no object."""
        dataset, rerank, reads = self.dataset, self.settings.rerank, bool(self.reader)
        facts, scoring = min(len(dataset.valid), _MAX_FACTS), scoring_seconds_per_fact / 2
        per_query = (scoring + rerank * SECONDS_PER_QUERY) * (1 + reads)
        per_fact = 2 * per_query + _FITTING_SECONDS_PER_FACT
        calibrating = query_count(facts) * (per_query + _CALIBRATING_SECONDS_PER_QUERY)
        sizes = len(dataset.train), len(dataset.vocabulary.relations)
        return {
            "reading": self.reader.seconds if self.reader else 0,
            "mining": mining_seconds(*sizes, torch.get_num_threads()),
            "text model": reads * text_model_seconds(len(dataset.train)),
            "comparing": reads * 3 * min(facts, _COMPARED_FACTS) * per_fact,
            "hiding": hiding_seconds(self.folds) * (1 + reads / 2),
            "fitting": rerank * facts * per_fact + calibrating + _MIN_FITTING_SECONDS,
            "newcomers": rerank * newcomer_seconds(dataset, scoring),
        }


class _Steps:
    """Each step in turn gets a share of the time that is left, by what it and the later want."""

    def __init__(self, clock: Clock, wanted: dict[str, float]) -> None:
        self._clock, self.wanted = clock, wanted

    def __call__(self, name: str) -> Clock:
        later = [*self.wanted.values()][[*self.wanted].index(name) :]
        return self._clock.share(later[0] / sum(later) if later[0] else 1)


def build_reranking(
    pretender: Pretender,
    plan: Plan,
    seconds: float = math.inf,
    on_progress: OnProgress = ignore_progress,
) -> tuple[Reranking, RerankingResult]:
    """Rules and features read the training facts alone, and test facts play no part at all."""
    dataset, scorer, settings, clock = (
        pretender.dataset,
        pretender.scorer,
        plan.settings,
        Clock(seconds),
    )
    steps, schema = (
        _Steps(clock, plan.wanted(pretender.seconds_per_fact())),
        plan.description.schema,
    )
    links, report = dataset.knowledge.base.links, reporter(on_progress, "mining rules")
    rules = mine_rules(links, dataset.train, torch.get_num_threads(), steps("mining").limit, report)
    reranking = Reranking(rules, side=SideInformation(plan.description.compared(schema.columns)))
    text = start = None
    if plan.reader and len(_fitting_facts(dataset, 0)):
        read = _with_text(reranking, plan, plan.reader, steps, on_progress)
        text = _compare(reranking, read, scorer, plan, steps("comparing"), on_progress)
        reranking = read if text.is_on else reranking
    if plan.folds and (step := steps("hiding")).limit >= _LEAST_HIDING_TIME * hiding_seconds(
        plan.folds[:1]
    ):
        start = _from_hidden_facts(
            reranking.ranker(scorer, dataset.knowledge), plan, step, on_progress
        )
    reranking, result = fit_networks(
        reranking, scorer, dataset, settings, steps("fitting"), on_progress, start
    )
    if settings.rerank:
        reranking = for_new_entities(reranking, pretender, clock, on_progress)
    text = text and replace(text, is_on=bool(reranking.side.text))
    attributes = [column.title for column in schema.columns]
    return reranking, replace(result, seconds=clock.used, text=text, attributes=attributes)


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
    report = reporter(on_progress, "preparing for new entities")
    return replace(
        reranking, for_new_entities=fit_for_new_entities(pretender, reranking, facts, clock, report)
    )


def fit_networks(
    reranking: Reranking,
    scorer: Scorer,
    dataset: Dataset,
    settings: Settings,
    clock: Clock,
    on_progress: OnProgress,
    start: Reranker | None = None,
) -> tuple[Reranking, RerankingResult]:
    """With a re-ranker, if that helps, and with calibrators."""
    facts, before, after = _fitting_facts(dataset, settings.seed), None, None
    if settings.rerank and len(facts):
        step, ranker = clock.share(_RERANKING_SHARE), reranking.ranker(scorer, dataset.knowledge)
        report = reporter(on_progress, "checking the re-ranker")
        check = check_reranker(ranker, dataset, facts, start, settings.seed, step, report)
        facts = facts[: len(check.fitter.examples) // 2]
        before, after = Metrics.of(check.before), Metrics.of(check.after)
        if shows_gain(check.before, check.after):
            report = reporter(on_progress, "fitting the re-ranker")
            reranking = replace(reranking, reranker=final_reranker(check, start, step, report))
        else:
            reranking = reranking.without_text()
        del check
    reranking = calibrated(reranking, scorer, dataset, clock, on_progress)
    counts, is_on = (len(reranking.rules), len(facts)), reranking.reranker is not None
    return reranking, RerankingResult(*counts, before, after, is_on, clock.used)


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
        reporter(on_progress, "calibrating"),
    )
    calibrators = fit_calibrators(ranker, reranking.reranker, dataset, clock, report)
    return replace(reranking, calibrators=calibrators)


def _with_text(
    reranking: Reranking, plan: Plan, reader: Reader, steps: _Steps, on_progress: OnProgress
) -> Reranking:
    """The text model learns none of the facts that will be hidden."""
    dataset, texts = plan.dataset, plan.description.schema.texts
    passages = plan.description.passages(texts)
    codes = reader.codes(passages, reporter(on_progress, "reading text"))
    facts = dataset.train[~plan.folds[0]] if plan.folds else dataset.train
    graph, report = (
        Graph(facts, dataset.knowledge.relation_count),
        reporter(on_progress, "learning from text"),
    )
    network = fit_text_network(graph, codes[:-1], plan.settings.seed, steps("text model"), report)
    text = text_of(reader.encoder, network, passages, codes)
    return replace(
        reranking, side=replace(reranking.side, text=text, texts=texts), text_network=network
    )


def _compare(
    plain: Reranking,
    read: Reranking,
    scorer: Scorer,
    plan: Plan,
    clock: Clock,
    on_progress: OnProgress,
) -> TextResult:
    """A re-ranker without text and one with it, on the same facts and with the same means."""
    dataset, seed, report = (
        plan.dataset,
        plan.settings.seed,
        reporter(on_progress, "checking the text"),
    )
    facts, checks = _fitting_facts(dataset, seed)[:_COMPARED_FACTS], []
    for own, share in ((read, 0.7), (plain, 1)):
        ranker = own.ranker(scorer, dataset.knowledge)
        checks.append(
            check_reranker(ranker, dataset, facts, None, seed, clock.share(share), report)
        )
        facts = facts[: len(checks[0].fitter.examples) // 2]
    _, *places = np.intersect1d(checks[0].counted, checks[1].counted, return_indices=True)
    after, before = (own.after[at] for own, at in zip(checks, places, strict=True))
    return TextResult(Metrics.of(before), Metrics.of(after), shows_gain(before, after))


def _from_hidden_facts(
    ranker: Ranker, plan: Plan, clock: Clock, on_progress: OnProgress
) -> Reranker:
    report, gathering = reporter(on_progress, "hiding facts"), clock.share(_HIDDEN_GATHERING_SHARE)
    examples = hidden_examples(ranker, plan.dataset, plan.folds, gathering, report)
    count, seed = ranker.knowledge.relation_count, plan.settings.seed
    fitter = Fitter(examples, layout_for(ranker), count, seed)
    everything = np.random.default_rng(seed).permutation(len(examples))
    return fitter.fit(
        everything, clock.deadline, reporter(on_progress, "learning from hidden facts")
    )


def _fitting_facts(dataset: Dataset, seed: int) -> Ids:
    """In a random order; none if there are too few."""
    facts = np.random.default_rng(seed).permutation(dataset.joined("valid"))[:_MAX_FACTS]
    facts = facts[~dataset.knowledge.bars(facts)]  # an answer that is never offered teaches nothing
    pairs = np.unique(np.sort(facts[:, [0, 2]]), axis=0)
    return facts if len(pairs) >= MIN_FACTS else facts[:0]
