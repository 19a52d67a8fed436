"""Graphs in which learnt entities play new ones, so that their answers are known.

A newcomer loses its row, and perhaps most of its facts. Its neighbours' rows were learnt with it,
and still say a little more of it than they would of a truly new entity. Strangers use no row.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from linkwell_core.arrays import Ids, Mask
from linkwell_core.evaluation.evaluator import Evaluator
from linkwell_core.graph.adjacency import with_reciprocals
from linkwell_core.graph.knowledge import Kind, Knowledge
from linkwell_core.graph.patching import patched
from linkwell_core.graph.sorting import distinct_rows, row_keys
from linkwell_core.newcomers.placing import Placer, some_links
from linkwell_core.ranking.ranker import Ranker
from linkwell_core.system.clock import Clock
from linkwell_training.data.dataset import Dataset
from linkwell_training.models.scorer import TorchScorer

_NEW_SHARE, _MAX_NEW = 0.1, 700  # of the entities
_TAKEN_SHARE, _MAX_TAKEN = 0.1, 10_000  # of the strangers' facts
_TIMED, _USUAL_NEIGHBOURS, _PLACED = 256, 24, 4000  # queries; of an entity; entities
# With text or attributes: the newcomers that have those and no fact, and those that lack them.
_BARE_SHARE, _UNDESCRIBED_SHARE = 0.15, 0.25
_WHOLE_SHARE = 0.7  # lose all their facts with a neighbour at once, such as a fact and its mirror


class World(NamedTuple):
    ranker: Ranker  # for its kind of entity
    entities: Ids  # of that kind, which still have a fact or a description
    taken: Ids  # the training facts that it lacks

    def links_in(self, facts: Ids) -> Ids:
        """Those [N, 3] that can be asked from one of its entities."""
        knowledge = self.ranker.knowledge
        links = with_reciprocals(facts[~knowledge.bars(facts)], knowledge.relation_count)
        asked: Ids = links[np.isin(links[:, 0], self.entities)]
        return asked

    def evaluator(self, held_out: Ids) -> Evaluator:
        return Evaluator(self.ranker, np.concatenate([self.taken, held_out]))


@dataclass(frozen=True)
class Pretender:
    """Each world is another draw. It must be left before the scorer is used for anything else."""

    scorer: TorchScorer
    dataset: Dataset
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    @cached_property
    def placer(self) -> Placer:
        return Placer.fitted(self.scorer, self.dataset.knowledge)

    def seconds_per_fact(self) -> float:
        """To rank both of its ends by the model alone."""
        evaluator = Evaluator(
            Ranker(self.scorer, self.dataset.knowledge), self.dataset.joined("valid")
        )
        facts = self.dataset.train[: _TIMED // 2]
        evaluator.model_ranks(facts[:8])  # the first call pays for start-up
        clock = Clock()
        evaluator.model_ranks(facts)
        return max(clock.used, 1e-6) / len(facts)

    def least_seconds(self) -> float:
        """About what the placer and two worlds take. No clock can shorten those."""
        queries, clock = self.dataset.train[:_TIMED, :2].T.copy(), Clock()
        self.scorer.encode(*queries)
        knowledge = self.dataset.knowledge
        degree = min(_USUAL_NEIGHBOURS, 2 * len(self.dataset.train) / knowledge.entity_count)
        return clock.used / len(queries[0]) * degree * min(_PLACED, 4 * knowledge.entity_count)

    @contextmanager
    def world(
        self, ranker: Ranker, kind: Kind, among: Ids | None = None, is_whole: bool = False
    ) -> Iterator[World]:
        """Newcomers are drawn `among` some entities, or all. A whole one takes no fact."""
        knowledge, side = ranker.knowledge, ranker.side
        if kind == Kind.STRANGER:
            entities, taken = np.arange(knowledge.entity_count), self._some_facts()
            is_bare = np.zeros(len(entities), np.bool_)
        else:
            entities = self._drawn(knowledge, among)
            draws = self.rng.random(len(entities)) if side else np.full(len(entities), 0.5)
            is_bare, side = (
                draws < _BARE_SHARE,
                side.without(entities[draws > 1 - _UNDESCRIBED_SHARE]),
            )
            taken = self._facts_lost_by(knowledge, entities, is_bare)
        taken = taken[:0] if is_whole else taken
        links = patched(knowledge.links, taken[:0], taken, knowledge.entity_count)
        knowledge = _with_new(replace(knowledge, changed_links=links), entities)
        with self._placed(knowledge, entities[: len(entities) * (kind == Kind.NEWCOMER)]):
            own = ranker.having(knowledge=knowledge, side=side).of_kind(kind)
            yield World(own, entities[is_bare | (links.degrees(entities) > 0)], taken)

    @contextmanager
    def _placed(self, knowledge: Knowledge, entities: Ids) -> Iterator[None]:
        rows = self.scorer.rows(entities)
        if len(entities):
            self.scorer.set_rows(entities, self.placer.rows(self.scorer, knowledge, entities))
        try:
            yield
        finally:
            self.scorer.set_rows(entities, rows)

    def _drawn(self, knowledge: Knowledge, among: Ids | None) -> Ids:
        count = min(_MAX_NEW, 1 + int(_NEW_SHARE * knowledge.entity_count))
        return np.sort(
            self.rng.permutation(knowledge.entity_count if among is None else among)[:count]
        )

    def _facts_lost_by(self, knowledge: Knowledge, entities: Ids, is_bare: Mask) -> Ids:
        links = knowledge.links.of_entities(entities)
        owners = entities.searchsorted(links[:, 0])
        is_whole = (self.rng.random(len(entities)) < _WHOLE_SHARE)[owners]
        keys = row_keys(np.column_stack([owners, links[:, 1] * ~is_whole, links[:, 2]]))
        _, firsts, units = np.unique(keys, return_index=True, return_inverse=True)
        counts = np.bincount(owners[firsts], minlength=len(entities))
        is_kept = some_links(owners[firsts], counts, self.rng)[units] & ~is_bare[owners]
        return distinct_rows(knowledge.as_facts(links[~is_kept]))

    def _some_facts(self) -> Ids:
        count = min(_MAX_TAKEN, int(_TAKEN_SHARE * len(self.dataset.train)))
        taken: Ids = self.dataset.train[
            self.rng.choice(len(self.dataset.train), count, replace=False)
        ]
        return taken


def _with_new(knowledge: Knowledge, entities: Ids) -> Knowledge:
    is_new = np.zeros(knowledge.entity_count, np.bool_)
    is_new[entities] = True
    return replace(knowledge, is_new=is_new)
