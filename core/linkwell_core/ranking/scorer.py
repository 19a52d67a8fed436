"""How the rest of linkwell asks a model. Nothing else sees a model's table."""

import copy
from abc import abstractmethod
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask, Pairs, row_norms
from linkwell_core.newcomers.rows import NewRows
from linkwell_core.ranking.table import Table
from linkwell_core.ranking.top_k import NO_ENTITY, best_of, in_order

_ROUNDING = 1e-4


class Scorer(Protocol):
    """An encoder turns an entity's row and a relation into a query vector. An entity's score is
    the inner product of that vector and its own row.
    """

    width: int  # D

    def rows(self, entities: Ids) -> Floats:
        """[B, D]."""

    def encode(self, entities: Ids, relations: Ids) -> Floats:
        """Query vectors [B, D]."""

    def top_k(
        self, vectors: Floats, k: int, excluded: Pairs, passing: Mask | None = None
    ) -> tuple[Ids, Floats]:
        """Ids and scores [B, k] among those `passing` [B, E], ordered and padded as in `TopK`."""

    def score(self, vectors: Floats, ids: Ids) -> Floats:
        """Of `ids` [B, P]. NO_ENTITY scores minus infinity."""

    def score_all(self, vectors: Floats) -> Floats:
        """Of every entity: [B, E]."""

    def scan(self, vectors: Floats, k: int, excluded: Pairs) -> tuple[Ids, Floats, Floats]:
        """`top_k`, and scores [B, E] that agree with it. The excluded keep theirs there."""

    def cosines(self, ids: Ids, others: Ids) -> Floats:
        """[M, B, P], between the entities `others` [B, M] and `ids` [B, P]; 0 for NO_ENTITY."""

    def norms(self, ids: Ids) -> Floats:
        """The lengths of these entities' vectors."""

    def most_similar(self, entity: int, k: int, passing: Mask) -> tuple[Ids, Floats]:
        """The ids and cosines [k] of the nearest among those `passing` [E]."""


class TableScorer(Scorer):
    """What every scorer can do with its table in memory, and with the rows of any newer entities.

    A subclass adds the encoder, and may search the table in its own way.
    """

    def __init__(self, table: Floats, embedding_width: int) -> None:
        """The first `embedding_width` columns are an entity's vector. Any other is its bias."""
        self._table, (self._size, self.width) = Table(table), table.shape
        self._embedding_width, self._new = embedding_width, NewRows()

    @abstractmethod
    def encode_rows(self, rows: Floats, relations: Ids) -> Floats: ...

    def score_table(self, vectors: Floats) -> Floats:
        return self._table.score_all(vectors)

    def near(self, vector: Floats, k: int, passing: Mask) -> Ids:
        """Those `passing` [E] in the table that may have the `k` highest cosines with `vector`."""
        return np.flatnonzero(passing)

    def search(
        self,
        vectors: Floats,
        k: int,
        excluded: Pairs,
        passing: Mask | None = None,
        scores: Floats | None = None,
    ) -> tuple[Ids, Floats]:
        """The table's top k. The caller may have its `scores` already."""
        scores = self.score_table(vectors) if scores is None else scores
        return best_but(scores, k, excluded, passing)

    def with_rows(self, entities: Ids, rows: Floats, is_offered: Mask) -> Self:
        """Another scorer, with these rows for sorted `entities` past the table's end."""
        _ = self._norms  # once, for all copies
        other, own = copy.copy(self), entities - self._size
        other._new = self._new.changed(own, rows, self._embedding_width, is_offered)
        return other

    def tidied(self) -> Self:
        """The same scorer, ready for more rows."""
        other = copy.copy(self)
        other._new = self._new.tidied()
        return other

    def rows(self, entities: Ids) -> Floats:
        if not len(self._new.places) or not (is_new := entities >= self._size).any():
            return self._table.rows(entities)
        rows = self._table.rows(entities.clip(max=self._size - 1))
        rows[is_new] = self._new.of(entities[is_new] - self._size)
        return rows

    def encode(self, entities: Ids, relations: Ids) -> Floats:
        return self.encode_rows(self.rows(entities), relations)

    def top_k(
        self,
        vectors: Floats,
        k: int,
        excluded: Pairs,
        passing: Mask | None = None,
        scores: Floats | None = None,
    ) -> tuple[Ids, Floats]:
        if not len(self._new.places):
            return self.search(vectors, k, excluded, passing, scores)
        (rows, barred), count = excluded, self._size
        is_new, passes = barred >= count, None if passing is None else passing[:, :count].copy()
        ids, best = self.search(vectors, k, (rows[~is_new], barred[~is_new]), passes, scores)
        # Only a new entity that comes near the table's best is scored exactly.
        floors = best[:, -1] - _ROUNDING * (1 + np.abs(best[:, -1]))
        others = self._new.above(vectors, floors, (rows[is_new], barred[is_new] - count))
        if not others.size:
            return ids, best
        others[others != NO_ENTITY] += count
        if passing is not None:
            others[~np.take_along_axis(passing, others, axis=1)] = NO_ENTITY
        return in_order(np.hstack([ids, others]), np.hstack([best, self.score(vectors, others)]), k)

    def score(self, vectors: Floats, ids: Ids) -> Floats:
        return self._table.score(vectors, ids, self._new)

    def score_all(self, vectors: Floats) -> Floats:
        return self._with_new(vectors, self.score_table(vectors))

    def scan(self, vectors: Floats, k: int, excluded: Pairs) -> tuple[Ids, Floats, Floats]:
        scores = self.score_table(vectors)
        return *self.top_k(vectors, k, excluded, None, scores), self._with_new(vectors, scores)

    def cosines(self, ids: Ids, others: Ids) -> Floats:
        return self._table.cosines(ids, others, self._new, self._embedding_width, self._norms)

    def norms(self, ids: Ids) -> Floats:
        if not len(self._new.places):
            return self._norms[ids]
        new = self._new.norms.take(ids - self._size, mode="clip")
        return np.where(ids < self._size, self._norms.take(ids, mode="wrap"), new)

    def most_similar(self, entity: int, k: int, passing: Mask) -> tuple[Ids, Floats]:
        [vector], count = self.rows(np.array([entity])), self._size
        vector[self._embedding_width :] = 0
        new = count + np.flatnonzero(passing[count:])
        ids, others = (
            np.append(self.near(vector, k, passing[:count]), new)[None],
            np.array([[entity]]),
        )
        [best], [cosines] = in_order(ids, self.cosines(ids, others)[0], k)
        return best, cosines

    def _with_new(self, vectors: Floats, scores: Floats) -> Floats:
        return np.hstack([scores, self._new.scores(vectors)]) if len(self._new.places) else scores

    @cached_property
    def _norms(self) -> Floats:
        parts = self._table.parts()
        return np.concatenate([row_norms(rows[:, : self._embedding_width]) for _, rows in parts])


def best_but(scores: Floats, k: int, excluded: Pairs, passing: Mask | None) -> tuple[Ids, Floats]:
    """The top k of `scores` [B, E], which stay as they are."""
    scores = scores if passing is None else np.where(passing, scores, -np.inf)
    kept, scores[excluded] = scores[excluded], -np.inf
    best = best_of(scores, k)
    scores[excluded] = kept
    return best
