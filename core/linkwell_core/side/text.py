"""A second opinion on a query, from what its entity and the candidates are said to be."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, Pairs
from linkwell_core.ranking.top_k import NO_ENTITY, best_of, in_order
from linkwell_core.side.rows import Rows
from linkwell_core.side.sentences import CODES_PER_UNIT, Codes, SentenceEncoder
from linkwell_core.side.words import BUCKETS, WORDS, Passage

AS_ANSWER = -1  # in place of a relation, asks the network for an entity's row
Search = Callable[[Floats, int, Pairs], tuple[Ids, Floats]]


@dataclass(frozen=True)
class Text:
    """An encoder and a table, like any model. But a row follows from the entity's text alone."""

    encoder: SentenceEncoder
    network: Callable[[Floats, Ids], Floats]  # from sentence vectors and relations, to unit vectors
    sentences: Rows  # all 0 for an entity without text, like its row of the table
    table: Rows
    words: Rows
    rarities: Floats  # of each word: 1 for the rarest, and 0 for one that all have
    search: Search | None = None  # of the learnt rows, if there is a faster one than a product

    def vectors(self, entities: Ids) -> Floats:
        """The sentence encoder's."""
        return as_vectors(self.sentences.at(entities))

    def encode(self, entities: Ids, relations: Ids) -> Floats:
        return self.network(self.vectors(entities), relations)

    def cosines(self, vectors: Floats, ids: Ids) -> Floats:
        """[B, P], between sentence `vectors` [B, W] and those of `ids` [B, P]."""
        return self.sentences.products(vectors / np.float32(CODES_PER_UNIT), ids)

    def best(self, queries: Floats, k: int, excluded: Pairs) -> Ids:
        """[B, k], padded with NO_ENTITY. All of them have a text."""
        (rows, barred), table = excluded, self.table
        is_learnt = barred < len(table.base) - 1
        ids, _ = (self.search or self._search)(queries, k, (rows[is_learnt], barred[is_learnt]))
        if len(table.entities):
            scores, is_changed = queries @ table.changed.T, np.isin(barred, table.entities)
            scores[rows[is_changed], table.entities.searchsorted(barred[is_changed])] = -np.inf
            places = best_of(scores, min(k, len(table.entities)))[0]
            ids[np.isin(ids, table.entities)] = NO_ENTITY
            ids = np.hstack([ids, np.where(places == NO_ENTITY, places, table.entities[places])])
        scores = table.products(queries, ids)
        ids[scores == 0], scores[scores == 0] = NO_ENTITY, -np.inf
        return in_order(ids, scores, k)[0]

    def changed(self, entities: Ids, passages: Sequence[Passage | None]) -> Self:
        """None gives an entity back its learnt text. Each is encoded alone, so that every server
        comes to the same rows.
        """
        parts = self.sentences, self.table, self.words
        sentences, table, words = rows = [own.learnt(entities) for own in parts]
        for at, passage in enumerate(passages):
            if passage is not None:
                sentences[at], words[at] = self.encoder([str(passage)]), passage.hashes()
                table[at] = table_rows(self.network, sentences[at, None])
        return self._with(
            *(own.having(entities, new) for own, new in zip(parts, rows, strict=True))
        )

    def without(self, entities: Ids) -> Self:
        parts = self.sentences, self.table, self.words
        return self._with(*(own.without(entities) for own in parts))

    def fit(self, entity_count: int) -> bool:
        sentences, table, words = rows = self.sentences.base, self.table.base, self.words.base
        return bool(
            [own.dtype for own in (*rows, self.rarities)] == ["i1", "f4", "i4", "f4"]
            and all(own.ndim == 2 and len(own) == entity_count + 1 for own in rows)
            and (words.shape[1], *self.rarities.shape) == (WORDS, BUCKETS)
            and 0 <= words.min() <= words.max() < BUCKETS
            and self.encode(*np.zeros((2, 1), np.int64)).shape == (1, table.shape[1])
            and self.encoder.width == sentences.shape[1]
        )

    def _with(self, sentences: Rows, table: Rows, words: Rows) -> Self:
        return replace(self, sentences=sentences, table=table, words=words)

    def _search(self, queries: Floats, k: int, excluded: Pairs) -> tuple[Ids, Floats]:
        scores = queries @ self.table.base[:-1].T
        scores[excluded] = -np.inf
        return best_of(scores, k)


def as_vectors(codes: Codes) -> Floats:
    return codes.astype(np.float32) / np.float32(CODES_PER_UNIT)


def table_rows(network: Callable[[Floats, Ids], Floats], codes: Codes) -> Floats:
    rows = network(as_vectors(codes), np.full(len(codes), AS_ANSWER))
    return rows * codes.any(axis=1, keepdims=True)
