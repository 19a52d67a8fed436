"""A calibrator's training examples: a sample of all the queries that could be asked.

Most have nothing missing, and many make no sense, such as the gender of a country. Each kind is
sampled apart, and weighted by how many there are.
"""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from linkwell_core.arrays import Ids, Pairs
from linkwell_core.evaluation.evaluator import Evaluator
from linkwell_core.graph.adjacency import Graph
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.graph.mirrors import Mirrors
from linkwell_core.ranking.network import Layout
from linkwell_core.ranking.ranker import Ranker
from linkwell_core.ranking.suggestions import USUAL_SHARE
from linkwell_core.ranking.top_k import NO_ENTITY
from linkwell_training.data.dataset import Dataset

_ANSWERS = 32  # of a query
_MAX_SAMPLED, _MIN_SAMPLED = 25_000, 4000  # of each kind
_ODD_SHARE = 0.25  # senseless queries are quickly learnt, so they get a smaller sample
_MIN_QUERIES = 512
_SCORES_PER_VALUE = 16  # a batch may hold this many plain scores for each value of its room


class CalibrationExamples(NamedTuple):
    """As NumPy's arrays or as PyTorch's."""

    relations: Any  # [N]
    features: Any  # [N, F]
    gaps: Any  # [N, K]: each answer's score less the best's
    is_present: Any  # [N, K]
    is_hidden: Any  # [N, K]: a validation fact
    has_mirror: Any  # [N, K]: among the training facts
    weights: Any  # [N]

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def query_count(validation_facts: int) -> int:
    """About the most that are asked."""
    hidden = min(2 * validation_facts, _MAX_SAMPLED)
    return round(hidden + (2 + _ODD_SHARE) * max(hidden, _MIN_SAMPLED))


def gather(
    rankers: Sequence[tuple[Ranker, Layout]],
    dataset: Dataset,
    deadline: float,
    on_progress: Callable[[float], None],
) -> list[CalibrationExamples]:
    """For each ranker, the same queries: as many as there is time for.

    The split's lone facts would head the list of every large query, as nothing does in the real
    graph. So they count as known, except in a query of their own.
    """
    lone, knowledge, hidden = dataset.lone_facts, dataset.with_lone_facts, dataset.graph("valid")
    apart = Describer(rankers, dataset.knowledge, hidden, dataset.mirrors)
    evaluator = Evaluator(apart.deepest, lone)
    for asked in evaluator.questions(evaluator.queries_of(lone)):
        apart.add(asked.entities, asked.relations, asked.excluded)
    lone_examples = [
        [part._replace(is_present=part.is_hidden & part.has_mirror) for part in parts]
        for parts in apart.parts
    ]

    describer = Describer(rankers, knowledge, hidden, dataset.mirrors)
    samples = _kinds_of_query(knowledge, hidden, np.random.default_rng(0))
    sampled = describer.sampled(samples, deadline, on_progress)
    return [
        CalibrationExamples.joined([a, *b]) for a, b in zip(sampled, lone_examples, strict=True)
    ]


class Describer:
    """Collects the examples of several rankers, which share the model's search."""

    def __init__(
        self,
        rankers: Sequence[tuple[Ranker, Layout]],
        knowledge: Knowledge,
        hidden: Graph,
        mirrors: Mirrors | None,
    ) -> None:
        self._rankers = [(ranker.having(knowledge=knowledge), layout) for ranker, layout in rankers]
        self._knowledge, self._hidden, self._mirrors = knowledge, hidden, mirrors
        self.deepest = max((ranker for ranker, _ in self._rankers), key=lambda own: own.depth)
        self.parts: list[list[CalibrationExamples]] = [[] for _ in rankers]

    def sampled(
        self,
        kinds_of_query: Sequence[tuple[Ids, float]],
        deadline: float,
        on_progress: Callable[[float], None],
    ) -> list[CalibrationExamples]:
        """From a sample of each kind's keys, and how many queries it has."""
        knowledge, (samples, sizes) = self._knowledge, zip(*kinds_of_query, strict=True)
        # So that the first few are a sample too.
        order = np.random.default_rng(0).permutation(sum(map(len, samples)))
        kinds = np.arange(len(samples)).repeat([*map(len, samples)])[order]
        queries, done = np.divmod(np.concatenate(samples)[order], 2 * knowledge.relation_count), 0
        for batch in knowledge.batches(*queries, knowledge.entity_count // _SCORES_PER_VALUE):
            entities, relations = (own[batch] for own in queries)
            self.add(entities, relations, knowledge.excluded(entities, relations))
            done += len(entities)
            on_progress(done / len(order))
            if time.monotonic() > deadline and done >= _MIN_QUERIES:
                break
        counts = np.bincount(kinds[:done], minlength=len(sizes))
        weights = (np.array(sizes) / counts.clip(1)).astype(np.float32)[kinds[:done]]
        return [CalibrationExamples.joined(own)._replace(weights=weights) for own in self.parts]

    def add(self, entities: Ids, relations: Ids, excluded: Pairs) -> None:
        top, knowledge = (
            self.deepest.top_k(entities, relations, excluded, _ANSWERS),
            self._knowledge,
        )
        for (ranker, layout), parts in zip(self._rankers, self.parts, strict=True):
            ordering, features = ranker.reorder(top)
            summary = ranker.summarise(ordering, features, layout)
            ids, scores = ordering.ids[:, :_ANSWERS], ordering.scores[:, :_ANSWERS]
            is_present, is_hidden, has_mirror = marks = np.zeros((3, *ids.shape), np.bool_)
            is_present[:] = ids != NO_ENTITY
            rows = is_present.nonzero()[0]
            links = np.column_stack([entities[rows], relations[rows], ids[is_present]])
            is_hidden[is_present] = self._hidden.contains(links)
            if self._mirrors:
                facts = knowledge.as_facts(links)
                has_mirror[is_present] = self._mirrors.known(facts, knowledge.base.graph)
            gaps, weights = scores - summary.best_scores, np.ones(len(ids), np.float32)
            gaps[~is_present] = 0
            parts.append(CalibrationExamples._make((*summary[:2], gaps, *marks, weights)))


def _kinds_of_query(
    knowledge: Knowledge, hidden: Graph, rng: np.random.Generator
) -> list[tuple[Ids, float]]:
    """A sample of each kind's keys, and how many it has: those with a hidden answer; and of the
    others, those with a known answer, those that would usually have one, and the rest.
    """
    size, graph = 2 * knowledge.relation_count, knowledge.base.graph
    count = min(_MAX_SAMPLED, max(_MIN_SAMPLED, len(hidden.keys)))
    answered = graph.keys[~np.isin(graph.keys, hidden.keys)]
    kinds = [(_some(keys, count, rng), float(len(keys))) for keys in (hidden.keys, answered)]

    # The others are too many to list, so they are drawn, and counted by their share of the draws.
    every = knowledge.entity_count * size
    drawn = rng.choice(every, min(every, 64 * count), replace=False)
    worth = every / len(drawn)
    entities, relations = np.divmod(drawn, size)
    is_bare = (graph.links.answer_counts(entities, relations) == 0) & ~np.isin(drawn, hidden.keys)
    is_usual = knowledge.base.habits.shares(knowledge.links, entities, relations)[0] >= USUAL_SHARE
    for is_kind, most in ((is_usual, count), (~is_usual, math.ceil(_ODD_SHARE * count))):
        keys = drawn[is_bare & is_kind]
        kinds.append((keys[:most], worth * len(keys)))
    return kinds


def _some(keys: Ids, count: int, rng: np.random.Generator) -> Ids:
    return rng.choice(keys, min(count, len(keys)), replace=False)
