"""How the rest of linkwell asks a model. Nothing else sees a model's table."""

import copy
from abc import abstractmethod
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask, Pairs, read_only, row_norms
from linkwell_core.newcomers.rows import NewRows, row_of
from linkwell_core.ranking.top_k import NO_ENTITY, best_of, in_order
from linkwell_core.system.compiling import compiled, inlined

_NO_ROWS = NewRows()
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
        self._table, self._embedding_width, self.width = table, embedding_width, table.shape[1]
        self._new = _NO_ROWS

    @abstractmethod
    def encode_rows(self, rows: Floats, relations: Ids) -> Floats: ...

    def score_table(self, vectors: Floats) -> Floats:
        return vectors @ self._table.T

    def estimate_table(self, vector: Floats) -> tuple[Floats, Floats]:
        """Scores [E] that may be rough, and the most by which each is wrong."""
        return self.score_table(vector[None])[0], np.zeros(len(self._table), np.float32)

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
        other, own = copy.copy(self), entities - len(self._table)
        other._new = self._new.changed(own, rows, self._embedding_width, is_offered)
        return other

    def tidied(self) -> Self:
        """The same scorer, ready for more rows."""
        other = copy.copy(self)
        other._new = self._new.tidied()
        return other

    def rows(self, entities: Ids) -> Floats:
        if not len(self._new.places) or not (is_new := entities >= len(self._table)).any():
            return self._table.take(entities, axis=0)
        rows = self._table.take(entities, axis=0, mode="clip")
        rows[is_new] = self._new.of(entities[is_new] - len(self._table))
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
        (rows, barred), count = excluded, len(self._table)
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
        return score_rows(self._table, vectors, ids, self._new)

    def score_all(self, vectors: Floats) -> Floats:
        return self._with_new(vectors, self.score_table(vectors))

    def scan(self, vectors: Floats, k: int, excluded: Pairs) -> tuple[Ids, Floats, Floats]:
        scores = self.score_table(vectors)
        return *self.top_k(vectors, k, excluded, None, scores), self._with_new(vectors, scores)

    def cosines(self, ids: Ids, others: Ids) -> Floats:
        cosines = np.zeros((others.shape[1], *ids.shape), np.float32)
        rows = read_only(self._table), self._new, self._embedding_width, self._norms
        _cosines(*rows, ids, others, cosines)
        return cosines

    def norms(self, ids: Ids) -> Floats:
        if not len(self._new.places):
            return self._norms[ids]
        new = self._new.norms.take(ids - len(self._table), mode="clip")
        return np.where(ids < len(self._table), self._norms.take(ids, mode="wrap"), new)

    def most_similar(self, entity: int, k: int, passing: Mask) -> tuple[Ids, Floats]:
        [vector], count = self.rows(np.array([entity])), len(self._table)
        vector[self._embedding_width :] = 0
        products, errors = self.estimate_table(vector)
        weights, others = 1 / self._norms, np.array([[entity]])
        products, errors = products * weights, errors * weights
        products[~passing[:count]] = -np.inf
        floor = best_of((products - errors)[None], k)[1][0, -1] - _ROUNDING * self.norms(others[0])
        is_near = np.append(products + errors > floor, passing[count:])
        ids = np.flatnonzero(is_near)[None]
        [best], [cosines] = in_order(ids, self.cosines(ids, others)[0], k)
        return best, cosines

    def _with_new(self, vectors: Floats, scores: Floats) -> Floats:
        return np.hstack([scores, self._new.scores(vectors)]) if len(self._new.places) else scores

    @cached_property
    def _norms(self) -> Floats:
        return row_norms(self._table[:, : self._embedding_width])


def best_but(scores: Floats, k: int, excluded: Pairs, passing: Mask | None) -> tuple[Ids, Floats]:
    """The top k of `scores` [B, E], which stay as they are."""
    scores = scores if passing is None else np.where(passing, scores, -np.inf)
    kept, scores[excluded] = scores[excluded], -np.inf
    best = best_of(scores, k)
    scores[excluded] = kept
    return best


def score_rows(table: Floats, vectors: Floats, ids: Ids, new: NewRows = _NO_ROWS) -> Floats:
    """A score does not depend on its batch, to the last bit."""
    assert vectors.shape == (len(ids), table.shape[1])
    scores, vectors = np.empty(ids.shape, np.float32), np.ascontiguousarray(vectors)
    _score(read_only(table), new, vectors, np.ascontiguousarray(ids), scores)
    return scores


def best_rows(table: Floats, vectors: Floats, ids: Ids, k: int) -> tuple[Ids, Floats]:
    """The top [B, k] among `ids` [B, N], which a rougher search has found."""
    return in_order(ids, score_rows(table, vectors, ids), k)


@compiled
def _score(table: Floats, new: NewRows, vectors: Floats, ids: Ids, scores: Floats) -> None:
    for row in range(len(ids)):
        for place in range(ids.shape[1]):
            entity = ids[row, place]
            if entity == NO_ENTITY:
                scores[row, place] = -np.inf
            else:
                scores[row, place] = _dot(vectors[row], row_of(table, new, entity), table.shape[1])


@compiled
def _cosines(
    table: Floats, new: NewRows, width: int, norms: Floats, ids: Ids, others: Ids, cosines: Floats
) -> None:
    for row in range(len(ids)):
        for place in range(ids.shape[1]):
            entity, last, cosine = ids[row, place], NO_ENTITY, np.float32(0)
            for one in range(0 if entity == NO_ENTITY else others.shape[1]):
                other = others[row, one]
                if other == NO_ENTITY:
                    continue
                if other != last:  # a short list is filled with repeats
                    product = _dot(row_of(table, new, entity), row_of(table, new, other), width)
                    lengths = _norm(norms, new, entity) * _norm(norms, new, other)
                    last, cosine = other, product / lengths
                cosines[one, row, place] = cosine


@inlined
def _norm(norms: Floats, new: NewRows, entity: int) -> np.float32:
    return norms[entity] if entity < len(norms) else new.norms[entity - len(norms)]  # type: ignore[no-any-return]


@inlined
def _dot(left: Floats, right: Floats, width: int) -> np.float32:
    total = np.float32(0)
    for column in range(width):
        total += left[column] * right[column]
    return total
