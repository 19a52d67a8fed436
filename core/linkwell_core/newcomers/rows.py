"""The rows of the entities that came after a model's table."""

from typing import NamedTuple, Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask, Pairs, row_norms
from linkwell_core.graph.searching import at, holds, paired_with
from linkwell_core.ranking.top_k import NO_ENTITY
from linkwell_core.system.compiling import compiled, viewing

_MAX_RECENT_SHARE, _ALWAYS_RECENT = 1 / 16, 128


class NewRows(NamedTuple):
    """Of N entities, counted from the table's end. A change copies only the recent rows."""

    settled: Floats = np.empty((0, 0), np.float32)
    recent: Floats = np.empty((0, 0), np.float32)
    places: Ids = np.empty(0, np.int64)  # [N]: among the settled and then the recent
    norms: Floats = np.empty(0, np.float32)
    is_offered: Mask = np.empty(0, np.bool_)

    def changed(self, entities: Ids, rows: Floats, width: int, is_offered: Mask) -> Self:
        """`entities` are sorted, and include all the later ones. `width` leaves out a bias."""
        settled, recent = (own.reshape(-1, rows.shape[1]) for own in self[:2])
        first, count = len(settled) + len(recent), max(len(self.places), entities[-1] + 1)
        changes = first + np.arange(len(rows)), row_norms(rows[:, :width]), is_offered
        columns: list = [np.resize(own, count) for own in self[2:]]  # type: ignore[type-arg]
        for column, values in zip(columns, changes, strict=True):
            column[entities] = values
        return type(self)(settled, np.concatenate([recent, rows]), *columns)

    def tidied(self) -> Self:
        """Without the rows that were replaced, once there are many recent ones."""
        if len(self.recent) <= _ALWAYS_RECENT + _MAX_RECENT_SHARE * len(self.settled):
            return self
        everyone = np.arange(len(self.places))
        return self._replace(
            settled=self.of(everyone), recent=self.recent[:0].copy(), places=everyone
        )

    def of(self, entities: Ids) -> Floats:
        places = self.places[entities] - len(self.settled)
        rows = np.empty((len(places), self.recent.shape[1]), np.float32)
        rows[places < 0] = self.settled[places[places < 0]]
        rows[places >= 0] = self.recent[places[places >= 0]]
        return rows

    def scores(self, vectors: Floats) -> Floats:
        """[B, N]."""
        return np.hstack([vectors @ self.settled.T, vectors @ self.recent.T]).take(self.places, 1)

    def above(self, vectors: Floats, floors: Floats, excluded: Pairs) -> Ids:
        """[B, M]: those on offer that score above each query's floor, padded with NO_ENTITY."""
        products, ids = (
            (vectors @ self.settled.T, vectors @ self.recent.T),
            np.empty((len(vectors), len(self.places)), np.int64),
        )
        return ids[:, : _sift(self, products, floors, *excluded, ids)].copy()


@compiled
def _sift(
    new: NewRows,
    products: tuple[Floats, Floats],
    floors: Floats,
    barred_rows: Ids,
    barred: Ids,
    ids: Ids,
) -> int:
    """Gives the most that any query has. Each row of `ids` is padded up to that."""
    most = 0
    for row in range(len(ids)):
        settled, recent, count = products[0][row], products[1][row], 0
        own = paired_with(barred_rows, barred, row)
        for entity, place in enumerate(new.places):
            score = at(settled, place) if place < len(settled) else at(recent, place - len(settled))
            if score > floors[row] and new.is_offered[entity] and not holds(own, entity):
                ids[row, count] = entity
                count += 1
        ids[:row, most:count] = ids[row, count:most] = NO_ENTITY
        most = max(most, count)
    return most


@viewing
def new_row(new: NewRows, entity: int) -> Floats:
    place = new.places[entity]
    is_settled = place < len(new.settled)
    return new.settled[place] if is_settled else new.recent[place - len(new.settled)]  # type: ignore[no-any-return]
