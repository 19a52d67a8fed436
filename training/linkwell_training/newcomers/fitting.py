"""Fits the re-rankers and the calibrators for queries about new entities.

A model seems better on its training facts than it is, so newcomers are asked validation facts.
Strangers use no model, and are also asked the training facts that were taken from them.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from linkwell_core.arrays import Ids
from linkwell_core.graph.adjacency import Graph
from linkwell_core.graph.knowledge import Kind
from linkwell_core.ranking.features import reranker_layout
from linkwell_core.ranking.network import NEW_NETWORKS
from linkwell_core.ranking.ranker import Ranker
from linkwell_core.ranking.suggestions import USUAL_SHARE
from linkwell_core.side.information import NOTHING_BESIDE
from linkwell_core.system.clock import Clock
from linkwell_training.data.dataset import Dataset
from linkwell_training.newcomers.pretending import Pretender, World
from linkwell_training.reranking.calibrating import fit_plainly
from linkwell_training.reranking.calibration_examples import CalibrationExamples, Describer
from linkwell_training.reranking.examples import Examples, gather_examples
from linkwell_training.reranking.fitting import Fitter
from linkwell_training.reranking.networks import Calibrator, Reranker, SmallNetwork
from linkwell_training.reranking.stored import Reranking

_MAX_EXAMPLES = 6000  # for a network; twice that for a re-ranker that starts from nothing
_MAX_WORLDS, _MAX_REPEATS = 8, 3  # in which strangers are asked the same validation facts
_ADAPTING_RATE = 0.008  # high, since a newcomer's row deserves far less trust than a learnt one
_MAX_GRID = 2**19  # queries that a calibrator's sample is drawn from
_ODD_SHARE = 0.25  # senseless queries are quickly learnt
# Of the time that is left when each step starts.
_STRANGER_SHARE, _RERANKING_SHARE, _GATHERING_SHARE = 0.45, 0.65, 0.55
_SECONDS_PER_EXAMPLE, _SCORINGS_PER_EXAMPLE = 3e-3, 12


def newcomer_seconds(dataset: Dataset, seconds_per_scoring: float) -> float:
    """About how long it takes when time is no object."""
    each = _SECONDS_PER_EXAMPLE + _SCORINGS_PER_EXAMPLE * seconds_per_scoring
    return _example_count(dataset) * each


def _example_count(dataset: Dataset) -> int:
    return min(_MAX_EXAMPLES, len(dataset.train))


def fit_for_new_entities(
    pretender: Pretender,
    reranking: Reranking,
    facts: Ids,
    clock: Clock,
    on_progress: Callable[[float], None],
) -> dict[str, SmallNetwork]:
    """From validation `facts`. The networks are by name."""
    networks: dict[str, SmallNetwork] = {}
    for kind, share in ((Kind.STRANGER, _STRANGER_SHARE), (Kind.NEWCOMER, 1)):
        side = reranking.side if kind == Kind.NEWCOMER else NOTHING_BESIDE
        ranker = Ranker(pretender.scorer, pretender.dataset.knowledge, reranking.rules, side=side)
        own, step = _Fitting(pretender, ranker, kind, facts, on_progress), clock.share(share)
        start = reranking.reranker if kind == Kind.NEWCOMER else None
        reranker = own.reranker(start, step.share(_RERANKING_SHARE))
        both = reranker, own.calibrator(reranker, step)
        networks.update(zip(NEW_NETWORKS[kind], both, strict=True))
    return networks


@dataclass(frozen=True)
class _Fitting:
    pretender: Pretender
    ranker: Ranker
    kind: Kind
    facts: Ids
    on_progress: Callable[[float], None]

    def reranker(self, start: Reranker | None, clock: Clock) -> Reranker:
        asks_taken, parts = start is None, list[Examples]()
        wanted = _example_count(self.pretender.dataset) * (1 + asks_taken)
        layout = reranker_layout(self.ranker.side, is_sparse=True)  # as a new entity's links are
        deadline, rng = clock.share(_GATHERING_SHARE).deadline, self.pretender.rng
        for turn in range(_MAX_WORLDS):
            among = np.unique(self.facts[:, ::2])
            with self.pretender.world(self.ranker, self.kind, among) as world:
                is_repeat = self.kind == Kind.STRANGER and turn >= _MAX_REPEATS
                facts = [self.facts] * (not is_repeat) + [world.taken] * asks_taken
                links = rng.permutation(world.links_in(np.concatenate(facts)))[:wanted]
                if len(links):
                    evaluator = world.evaluator(self._valid)
                    parts.append(
                        gather_examples(evaluator, layout, links, deadline, self.on_progress)
                    )
            if parts and ((wanted := wanted - len(links)) <= 0 or time.monotonic() > deadline):
                break
        fitter = Fitter(Examples.joined(parts), layout, self.ranker.knowledge.relation_count, 0)
        chosen = rng.permutation(len(fitter.examples))
        return fitter.fit(chosen, clock.deadline, self.on_progress, start, _ADAPTING_RATE)

    def calibrator(self, reranker: Reranker, clock: Clock) -> Calibrator:
        """A newcomer lacks what was taken from it. Strangers lack the validation facts."""
        count = self.ranker.knowledge.relation_count
        network = Calibrator(Calibrator.layout_after(reranker), count)
        network.is_direct[:] = 1
        ranker = self.ranker.having(networks={NEW_NETWORKS[self.kind][0]: reranker.for_ranker()})
        wanted, parts = _example_count(self.pretender.dataset), list[CalibrationExamples]()
        deadline = clock.share(_RERANKING_SHARE).deadline
        for _ in range(_MAX_WORLDS if self.kind == Kind.NEWCOMER else 1):
            with self.pretender.world(
                ranker, self.kind, is_whole=self.kind == Kind.STRANGER
            ) as world:
                hidden = Graph(np.concatenate([world.taken, self._valid]), count)
                describer = Describer(
                    [(world.ranker, network.layout)], world.ranker.knowledge, hidden, None
                )
                samples = _kinds_of_query(world, hidden, wanted, self.pretender.rng)
                parts += describer.sampled(samples, deadline, self.on_progress)
            if (wanted := wanted - len(parts[-1].weights)) <= 0 or time.monotonic() > deadline:
                break
        fit_plainly(network, CalibrationExamples.joined(parts), clock)
        return network

    @property
    def _valid(self) -> Ids:
        return self.pretender.dataset.joined("valid")


def _kinds_of_query(
    world: World, hidden: Graph, count: int, rng: np.random.Generator
) -> list[tuple[Ids, float]]:
    """A sample of each kind's keys, and its size: with a hidden answer, usual, and others."""
    knowledge = world.ranker.knowledge
    size = 2 * knowledge.relation_count
    some = rng.permutation(world.entities)[: 1 + _MAX_GRID // size]
    keys = rng.permutation((some[:, None] * size + np.arange(size)).ravel())
    queries = np.divmod(keys, size)
    has_hidden = hidden.links.answer_counts(*queries) > 0
    is_usual = knowledge.base.habits.shares(knowledge.links, *queries)[0] >= USUAL_SHARE
    is_usual |= knowledge.answer_counts(*queries) > 0
    kinds = has_hidden, is_usual & ~has_hidden, ~(is_usual | has_hidden)
    counts = 1 + (np.array([1, 1, _ODD_SHARE]) * count / (2 + _ODD_SHARE)).astype(np.int64)
    return [(keys[own][:most], float(own.sum())) for own, most in zip(kinds, counts, strict=True)]
