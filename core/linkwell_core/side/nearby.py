"""The entities nearest to a query's, as candidates that no link or text may suggest."""

import numpy as np

from linkwell_core.arrays import Floats, Ids, Pairs
from linkwell_core.ranking.top_k import NO_ENTITY
from linkwell_core.side.attributes import Attributes
from linkwell_core.side.columns import PLACE
from linkwell_core.side.rows import Rows, row_at
from linkwell_core.system.compiling import compiled

_MAX_ENTITIES = 100_000  # every one is measured, which past this would be most of a query's work


def can_search(attributes: Attributes | None) -> bool:
    if not attributes or len(attributes.rows.base) > _MAX_ENTITIES:
        return False
    return any(column.kind == PLACE for column in attributes.columns)


def nearest(attributes: Attributes, entities: Ids, k: int, excluded: Pairs) -> Ids:
    """[B, k]: by the first place column, with NO_ENTITY in place of the excluded."""
    rows, ids = attributes.rows, np.full((len(entities), k), NO_ENTITY)
    start = attributes.starts[[column.kind for column in attributes.columns].index(PLACE)]
    count = max(len(rows.base) - 1, int(rows.entities.max(initial=0)) + 1)
    _find(rows, start, count, entities, ids, np.full(ids.shape, np.inf, np.float32))
    keys = np.arange(len(ids))[:, None] << 32 | ids
    ids[np.isin(keys, excluded[0] << 32 | excluded[1])] = NO_ENTITY
    return ids


@compiled
def _find(rows: Rows, start: int, count: int, entities: Ids, ids: Ids, squares: Floats) -> None:
    for row in range(len(ids)):
        own = row_at(rows, entities[row])
        x, y, z = own[start], own[start + 1], own[start + 2]
        for entity in range(0 if np.isnan(x) else count):
            other = row_at(rows, entity)
            square = (
                (other[start] - x) ** 2 + (other[start + 1] - y) ** 2 + (other[start + 2] - z) ** 2
            )
            place = ids.shape[1] - 1
            if square < squares[row, place]:
                while place and square < squares[row, place - 1]:
                    ids[row, place], squares[row, place] = (
                        ids[row, place - 1],
                        squares[row, place - 1],
                    )
                    place -= 1
                ids[row, place], squares[row, place] = entity, square
