"""How the rest of linkwell asks a model. Nothing else sees a model's table."""

from abc import abstractmethod
from functools import cached_property
from typing import Protocol

import numpy as np

from linkwell_core.arrays import Floats, Ids, Pairs, row_norms
from linkwell_core.ranking.top_k import NO_ENTITY, best_of, in_order
from linkwell_core.system.compiling import compiled, inlined


class Scorer(Protocol):
    """An encoder turns an entity's row and a relation into a query vector. An entity's score is
    the inner product of that vector and its own row.
    """

    def encode(self, entities: Ids, relations: Ids) -> Floats:
        """Query vectors [B, D]."""

    def top_k(self, vectors: Floats, k: int, excluded: Pairs) -> tuple[Ids, Floats]:
        """Ids and scores [B, k], ordered and padded as in `TopK`."""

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


class TableScorer(Scorer):
    """What every scorer can do with its table in memory. A subclass adds the encoder."""

    def __init__(self, table: Floats, embedding_width: int) -> None:
        """The first `embedding_width` columns are an entity's vector. Any other is its bias."""
        self._table, self._embedding_width = table, embedding_width

    @abstractmethod
    def encode(self, entities: Ids, relations: Ids) -> Floats: ...

    def top_k(self, vectors: Floats, k: int, excluded: Pairs) -> tuple[Ids, Floats]:
        return self.scan(vectors, k, excluded)[:2]

    def score(self, vectors: Floats, ids: Ids) -> Floats:
        return score_rows(self._table, vectors, ids)

    def score_all(self, vectors: Floats) -> Floats:
        return vectors @ self._table.T

    def scan(self, vectors: Floats, k: int, excluded: Pairs) -> tuple[Ids, Floats, Floats]:
        scores = self.score_all(vectors)
        kept, scores[excluded] = scores[excluded], -np.inf
        best = best_of(scores, k)
        scores[excluded] = kept
        return *best, scores

    def cosines(self, ids: Ids, others: Ids) -> Floats:
        cosines = np.zeros((others.shape[1], *ids.shape), np.float32)
        _cosines(_read_only(self._table), self._embedding_width, self._norms, ids, others, cosines)
        return cosines

    def norms(self, ids: Ids) -> Floats:
        return self._norms[ids]

    @cached_property
    def _norms(self) -> Floats:
        return row_norms(self._table[:, : self._embedding_width])


def score_rows(table: Floats, vectors: Floats, ids: Ids) -> Floats:
    """A score does not depend on its batch, to the last bit."""
    assert vectors.shape == (len(ids), table.shape[1])
    scores = np.empty(ids.shape, np.float32)
    _score(_read_only(table), np.ascontiguousarray(vectors), np.ascontiguousarray(ids), scores)
    return scores


def best_rows(table: Floats, vectors: Floats, ids: Ids, k: int) -> tuple[Ids, Floats]:
    """The top [B, k] among `ids` [B, N], which a rougher search has found."""
    return in_order(ids, score_rows(table, vectors, ids), k)


def _read_only(table: Floats) -> Floats:
    """As a mapped table is, so that the same compiled code serves both."""
    view = table.view()
    view.flags.writeable = False
    return view


@compiled
def _score(table: Floats, vectors: Floats, ids: Ids, scores: Floats) -> None:
    for row in range(len(ids)):
        for place in range(ids.shape[1]):
            entity = ids[row, place]
            is_padding, width = entity == NO_ENTITY, table.shape[1]
            scores[row, place] = -np.inf if is_padding else _dot(vectors[row], table[entity], width)


@compiled
def _cosines(
    table: Floats, width: int, norms: Floats, ids: Ids, others: Ids, cosines: Floats
) -> None:
    for row in range(len(ids)):
        for place in range(ids.shape[1]):
            entity, last, cosine = ids[row, place], NO_ENTITY, np.float32(0)
            for one in range(0 if entity == NO_ENTITY else others.shape[1]):
                other = others[row, one]
                if other == NO_ENTITY:
                    continue
                if other != last:  # a short list is filled with repeats
                    product = _dot(table[entity], table[other], width)
                    last, cosine = other, product / (norms[entity] * norms[other])
                cosines[one, row, place] = cosine


@inlined
def _dot(left: Floats, right: Floats, width: int) -> np.float32:
    total = np.float32(0)
    for column in range(width):
        total += left[column] * right[column]
    return total
