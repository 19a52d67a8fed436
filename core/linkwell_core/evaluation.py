"""Filtered evaluation of anything that scores queries, by side, relation and category."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, Ranks
from linkwell_core.graph import CATEGORIES, Graph, with_reciprocals
from linkwell_core.ranking import Metrics, filtered_rank
from linkwell_core.vocabulary import UNKNOWN, Vocabulary

# Entities [B] and relations [B] to a new array of scores [B, E].
Scorer = Callable[[Ids, Ids], Floats]

_MAX_CHUNK_ROWS = 256
_MAX_CHUNK_SCORES = 2**24
_UNKNOWN_RELATION = "(not in training)"


@dataclass(frozen=True)
class Evaluation:
    """Metrics over the head and tail queries of a split.

    `as_served` never offers an ineligible entity, and counts such an answer as a miss. All the
    others are for the model alone, which ranks every entity, as papers do.
    """

    split: str
    facts: int
    facts_with_unknown_names: int
    overall: Metrics
    as_served: Metrics
    by_side: dict[str, Metrics]
    by_category: dict[str, Metrics]
    by_relation: dict[str, Metrics]

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        values = dict(stored)
        for name in ("overall", "as_served"):
            values[name] = Metrics(**stored[name])
        for name in ("by_side", "by_category", "by_relation"):
            values[name] = {key: Metrics(**metrics) for key, metrics in stored[name].items()}
        return cls(**values)


@dataclass(frozen=True)
class Evaluator:
    vocabulary: Vocabulary
    learnt: Graph  # gives relations their categories, and says who is eligible
    true: Graph  # every split: another true answer is no rival

    def ranks(self, score: Scorer, facts: Ids) -> tuple[Ranks, Ranks]:
        """Ranks [2N] of tails, then heads, of `facts` [N, 3]: for the model alone and as served."""
        queries = with_reciprocals(facts, len(self.vocabulary.relations))
        alone, served = np.full((2, len(queries)), np.inf)
        answerable = np.flatnonzero(np.tile((facts != UNKNOWN).all(axis=1), 2))
        size = min(_MAX_CHUNK_ROWS, max(1, _MAX_CHUNK_SCORES // len(self.vocabulary.entities)))
        for start in range(0, len(answerable), size):
            chunk = answerable[start : start + size]
            alone[chunk], served[chunk] = self._rank_chunk(score, queries[chunk])
        return alone, served

    def evaluate(self, score: Scorer, split: str, facts: Ids) -> Evaluation:
        alone, served = self.ranks(score, facts)
        relations = np.tile(facts[:, 1], 2)
        # UNKNOWN is -1, so it picks the last label.
        names = [*self.vocabulary.relations.names, _UNKNOWN_RELATION]
        kinds = np.array([*map(CATEGORIES.index, self.learnt.categories()), UNKNOWN])
        return Evaluation(
            split=split,
            facts=len(facts),
            facts_with_unknown_names=int((facts == UNKNOWN).any(axis=1).sum()),
            overall=Metrics.of(alone),
            as_served=Metrics.of(served),
            by_side=_grouped(alone, np.arange(2).repeat(len(facts)), ("tail", "head")),
            by_category=_grouped(alone, kinds[relations], (*CATEGORIES, _UNKNOWN_RELATION)),
            by_relation=_grouped(alone, relations, names),
        )

    def _rank_chunk(self, score: Scorer, queries: Ids) -> tuple[Ranks, Ranks]:
        entities, relations, answers = np.ascontiguousarray(queries.T)
        scores = score(entities, relations)
        alone = filtered_rank(scores, answers, self.true.answers(entities, relations))
        rows = np.arange(len(queries))
        own, target = scores[rows, entities], scores[rows, answers]
        barred = self.learnt.bars_own_entity(relations)
        served = alone - barred * ((own > target) + (own == target) / 2)
        served[barred & (entities == answers)] = np.inf
        return alone, served


def _grouped(ranks: Ranks, groups: Ids, labels: Sequence[str]) -> dict[str, Metrics]:
    return {labels[group]: Metrics.of(ranks[groups == group]) for group in np.unique(groups)}
