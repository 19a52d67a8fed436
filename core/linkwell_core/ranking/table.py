"""Reads a model's table, and the rows of the entities that came after it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkwell_core.arrays import Floats, Ids, read_only
from linkwell_core.newcomers.rows import NewRows, new_row
from linkwell_core.ranking.top_k import NO_ENTITY, in_order
from linkwell_core.system.compiling import compiled, inlined

_ROWS_AT_ONCE = 2**11  # as floats, they stay in the processor's cache
_NO_ROWS = NewRows()


class Table(NamedTuple):
    """A row [D] for each entity: float32, or 16-bit counts of a unit that is a power of two."""

    values: NDArray[Any]
    unit: float = 1.0

    def rows(self, entities: Ids | slice) -> Floats:
        rows: Floats = self.values[entities]
        return rows if rows.dtype == np.float32 else rows * np.float32(self.unit)

    def parts(self, size: int = _ROWS_AT_ONCE) -> Iterator[tuple[int, Floats]]:
        """Each with the first entity that it has."""
        starts = range(0, len(self.values), size)
        return ((start, self.rows(slice(start, start + size))) for start in starts)

    def score_all(self, vectors: Floats) -> Floats:
        if self.values.dtype == np.float32:
            return vectors @ self.rows(slice(None)).T
        if len(vectors) == 1:
            return self.score(vectors, np.arange(len(self.values))[None])
        return np.hstack([vectors @ rows.T for _, rows in self.parts()])

    def score(self, vectors: Floats, ids: Ids, new: NewRows = _NO_ROWS) -> Floats:
        """Of `ids` [B, P]. A score does not depend on its batch, to the last bit."""
        assert vectors.shape == (len(ids), self.values.shape[1])
        scores, vectors = np.empty(ids.shape, np.float32), np.ascontiguousarray(vectors)
        _score(read_only(self.values), self.unit, new, vectors, np.ascontiguousarray(ids), scores)
        return scores

    def best(self, vectors: Floats, ids: Ids, k: int) -> tuple[Ids, Floats]:
        """The top [B, k] among `ids` [B, N], which a rougher search has found."""
        return in_order(ids, self.score(vectors, ids), k)

    def cosines(self, ids: Ids, others: Ids, new: NewRows, width: int, norms: Floats) -> Floats:
        """[M, B, P], of the first `width` columns of `others` [B, M] and `ids` [B, P]."""
        cosines = np.zeros((others.shape[1], *ids.shape), np.float32)
        units = np.empty((others.shape[1] + 1, width), np.float32)
        _cosines(read_only(self.values), self.unit, new, norms, ids, others, units, cosines)
        return cosines


@compiled
def _score(
    table: Any, unit: float, new: NewRows, vectors: Floats, ids: Ids, scores: Floats
) -> None:
    for row in range(len(ids)):
        for place in range(ids.shape[1]):
            entity = ids[row, place]
            if entity == NO_ENTITY:
                scores[row, place] = -np.inf
            elif entity < len(table):
                scores[row, place] = dot(vectors[row], table[entity]) * unit
            else:
                scores[row, place] = dot(vectors[row], new_row(new, entity - len(table)))


@compiled
def _cosines(
    table: Any,
    unit: float,
    new: NewRows,
    norms: Floats,
    ids: Ids,
    others: Ids,
    units: Floats,
    cosines: Floats,
) -> None:
    for row in range(len(ids)):
        for one, other in enumerate(others[row]):
            if other != NO_ENTITY:
                _normalise(table, unit, new, norms, other, units[one])
        for place, entity in enumerate(ids[row]):
            if entity == NO_ENTITY:
                continue
            _normalise(table, unit, new, norms, entity, units[-1])
            last, cosine = NO_ENTITY, np.float32(0)
            for one, other in enumerate(others[row]):
                if other != last:  # a short list is filled with repeats
                    cosine = np.float32(0) if other == NO_ENTITY else dot(units[-1], units[one])
                last, cosines[one, row, place] = other, cosine


@inlined
def _normalise(
    table: Any, unit: float, new: NewRows, norms: Floats, entity: int, out: Floats
) -> None:
    if entity < len(table):
        _scale(table[entity], np.float32(unit / norms[entity]), out)
    else:
        own = entity - len(table)
        _scale(new_row(new, own), np.float32(1 / new.norms[own]), out)


@inlined
def _scale(row: Any, factor: np.float32, out: Floats) -> None:
    for column in range(len(out)):
        out[column] = np.float32(row[column]) * factor


@inlined
def dot(left: NDArray[Any], right: NDArray[Any]) -> np.float32:
    total = np.float32(0)
    for column in range(len(left)):
        total += np.float32(left[column]) * np.float32(right[column])
    return total
