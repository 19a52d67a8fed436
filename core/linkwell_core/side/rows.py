"""A row of values for each entity, under a few that have changed since."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from linkwell_core.arrays import Floats, Ids
from linkwell_core.graph.searching import at, last_up_to
from linkwell_core.ranking.table import dot
from linkwell_core.system.compiling import compiled, viewing


class Rows(NamedTuple):
    """Any id may be asked about. One that has no row, such as NO_ENTITY, gets a blank one."""

    base: NDArray[Any]  # [E + 1, W]: the last is the blank
    entities: Ids  # [N], rising
    changed: NDArray[Any]  # [N, W]

    @classmethod
    def of(cls, base: NDArray[Any]) -> Self:
        base = np.require(base, requirements=["C", "W"])  # of one type, so that it is compiled once
        return cls(base, np.empty(0, np.int64), base[:0])

    def learnt(self, entities: Ids) -> NDArray[Any]:
        """As they were before any change."""
        return self.base.take(entities.clip(max=len(self.base) - 1), axis=0)

    def at(self, entities: Ids) -> NDArray[Any]:
        rows = self.learnt(entities)
        if len(self.entities):
            places = self.entities.searchsorted(entities).clip(max=len(self.entities) - 1)
            is_changed = self.entities[places] == entities
            rows[is_changed] = self.changed[places[is_changed]]
        return rows

    def having(self, entities: Ids, rows: NDArray[Any]) -> Self:
        ids, firsts = np.unique(np.append(entities, self.entities), return_index=True)
        both = np.concatenate([rows, self.changed], dtype=self.base.dtype)
        return type(self)(self.base, ids, both[firsts])

    def without(self, entities: Ids) -> Self:
        return self.having(entities, self.base[np.full(len(entities), -1)])

    def products(self, vectors: Floats, ids: Ids) -> Floats:
        """[B, P], of `vectors` [B, W] with the rows of `ids` [B, P]."""
        products = np.empty(ids.shape, np.float32)
        _multiply(self, np.ascontiguousarray(vectors), np.ascontiguousarray(ids), products)
        return products


@viewing
def row_at(rows: Rows, entity: Any) -> NDArray[Any]:
    place = last_up_to(rows.entities, 0, len(rows.entities), entity)
    if len(rows.entities) and at(rows.entities, place) == entity:
        return rows.changed[place]  # type: ignore[no-any-return]
    return rows.base[min(np.uint64(entity), np.uint64(len(rows.base) - 1))]  # type: ignore[no-any-return]


@compiled
def _multiply(rows: Rows, vectors: Floats, ids: Ids, products: Floats) -> None:
    for row in range(len(ids)):
        for place in range(ids.shape[1]):
            own = row_at(rows, ids[row, place])
            products[row, place] = dot(vectors[row], own)
