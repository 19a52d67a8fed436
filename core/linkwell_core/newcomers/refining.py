"""Trains a new entity's row for a few steps, with the rest of the model left as it is.

It is to answer its own links' queries, and not a stored sample of all the graph's. Both are fixed
vectors, so this needs no gradient of the encoder, and suits any model.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.graph.sampling import drawn
from linkwell_core.graph.sorting import run_starts
from linkwell_core.ranking.scorer import Scorer

_QUERIES, _QUERIES_PER_STEP = 8192, 2048
_DRAWN_QUERIES = 2**17  # that the sample is thinned from
_UNSEEN = 1.5  # a row learns to dodge the sample, and so wins more of the other queries than of it
_STEPS, _RATE = 16, 0.2
_PRIOR = 0.7
_MOMENTUM, _MEMORY, _EPSILON = 0.8, 0.99, 1e-2
_AT_ONCE = 256


class Wishes(NamedTuple):
    """The queries [N] that some entities answer, sorted by those."""

    owners: Ids
    vectors: Floats
    counts: Floats  # of the links that each stands for


@dataclass(frozen=True)
class Refiner:
    queries: Floats  # [Q, D]
    query_counts: Floats  # of the links that each stands for
    query_levels: Floats
    rivals: Floats  # [M, D]: rows that stand for the table
    rival_logs: Floats  # of how many each stands for
    spread: Floats  # [D, D]: from unit noise to the error of a first guess

    @classmethod
    def fitted(cls, scorer: Scorer, knowledge: Knowledge, errors: Floats) -> Self:
        """`errors` [N, D] are those of first guesses at learnt rows."""
        rng, graph = np.random.default_rng(0), knowledge.base.graph
        groups = graph.firsts.searchsorted(
            rng.integers(2 * len(graph), size=_DRAWN_QUERIES), "right"
        )
        entities, relations = np.divmod(graph.keys[groups - 1], 2 * graph.relation_count)
        # A rare relation gets more than its share, since its answers need rivals of their own.
        weights = knowledge.base.relation_sizes[relations] ** -0.5
        chosen, counts = drawn(weights, min(_QUERIES, 2 * len(graph)), rng)
        parts = np.array_split(chosen, 1 + len(chosen) // _AT_ONCE)
        queries = np.concatenate([scorer.encode(entities[own], relations[own]) for own in parts])
        rivals, stands_for = knowledge.base.usual_answers
        table = scorer.rows(rivals), np.log(stands_for)
        values, axes = np.linalg.eigh(errors.T @ errors / len(errors))
        spread = (axes * np.sqrt(values.clip(0))).T.astype(np.float32, order="C")
        counts *= _UNSEEN * 2 * len(graph) / _DRAWN_QUERIES
        return cls(queries, counts, _levels(queries, *table), *table, spread)

    def refined(self, rows: Floats, wishes: Wishes) -> Floats:
        """By Adam, on the training loss and the distance from `rows`. Each must own a wish."""
        levels = _levels(wishes.vectors, self.rivals, self.rival_logs)
        firsts = np.flatnonzero(run_starts(wishes.owners))
        parts = max(1, len(self.queries) // _QUERIES_PER_STEP)
        moves, means, squares = np.zeros((3, *rows.shape), np.float32)
        for step in range(1, _STEPS + 1):
            now, own = rows + moves @ self.spread, slice(step % parts, None, parts)
            scores = np.einsum("nd,nd->n", wishes.vectors, now[wishes.owners])
            missed = wishes.counts * _sigmoid(levels - scores)
            taken = _sigmoid(now @ self.queries[own].T - self.query_levels[own])
            gradient = (taken * (parts * self.query_counts[own])) @ self.queries[own]
            gradient -= np.add.reduceat(missed[:, None] * wishes.vectors, firsts)
            gradient = gradient @ self.spread.T + _PRIOR * moves
            means += (1 - _MOMENTUM) * (gradient - means)
            squares += (1 - _MEMORY) * (gradient**2 - squares)
            rate = _RATE * (1 - (step - 1) / _STEPS) / (1 - _MOMENTUM**step)
            moves -= rate * means / (np.sqrt(squares / (1 - _MEMORY**step)) + _EPSILON)
        refined: Floats = rows + moves @ self.spread
        return refined

    def fit(self, width: int) -> bool:
        queries, rivals = len(self.queries), len(self.rivals)
        shapes = (
            (queries, width),
            (queries,),
            (queries,),
            (rivals, width),
            (rivals,),
            (width, width),
        )
        return rivals > 0 and shapes == tuple(own.shape for own in vars(self).values())


def _levels(queries: Floats, rivals: Floats, logs: Floats) -> Floats:
    """About the score at which an answer would have half of each query."""
    scores = queries @ rivals.T + logs
    best = scores.max(axis=1)
    levels: Floats = best + np.log(np.exp(scores - best[:, None]).sum(axis=1))
    return levels


def _sigmoid(logits: Floats) -> Floats:
    values: Floats = 1 / (1 + np.exp(-logits.clip(-30, 30)))
    return values
