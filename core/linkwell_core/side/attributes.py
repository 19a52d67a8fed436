"""Each entity's numbers, dates, categories and places."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.errors import InputError, quoted
from linkwell_core.graph.facts import Fact
from linkwell_core.graph.knowledge import Base
from linkwell_core.side.columns import CATEGORY, EXAMPLES, NUMBER, Column, Values
from linkwell_core.side.rows import Rows

_MAX_HABITS = 2**20  # of a column: relations times categories
_DOUBT = 2  # imagined entities of a category that lack every relation


@dataclass(frozen=True)
class Attributes:
    columns: tuple[Column, ...]
    rows: Rows  # the columns' numbers side by side, or NaN
    # What has been counted from the learnt rows and a base. Changed copies share it.
    counted: WeakKeyDictionary[Base, dict[Any, Any]] = field(default_factory=WeakKeyDictionary)

    @cached_property
    def starts(self) -> Ids:
        """[K + 1]: where each column begins in a row."""
        return np.cumsum([0, *(column.width for column in self.columns)])

    def span(self, column: int) -> slice:
        return slice(*self.starts[column : column + 2])

    def check(self, value: Fact) -> None:
        """That an (entity, attribute, value) can be read."""
        for column in self.columns:
            if value.relation in column.attributes and column.kind != CATEGORY:
                own = Column(NUMBER, ()) if column.attributes[1:] else column
                if np.isnan(own.parsed(value.tail)[0]):
                    raise InputError(
                        f"{quoted(value.relation)} takes a {own.kind}, such as "
                        f"{EXAMPLES[own.kind]}, not {quoted(value.tail)}"
                    )

    def changed(self, entities: Ids, added: Sequence[Values], retracted: Sequence[Values]) -> Self:
        """Those are all that each entity has had since it was learnt. Added values go first."""
        rows = self.rows.learnt(entities)
        for row, new, false in zip(rows, added, retracted, strict=True):
            for at, column in enumerate(self.columns):
                own = row[self.span(at)]
                if (text := column.text_in(new)) is not None:
                    own[:] = column.parsed(text)
                elif (own == np.array(column.parsed(column.text_in(false)), np.float32)).all():
                    own[:] = np.nan
        return replace(self, rows=self.rows.having(entities, rows))

    def fit(self, entity_count: int) -> bool:
        rows = self.rows.base
        return rows.dtype == np.float32 and rows.shape == (entity_count + 1, self.starts[-1])

    def habits(self, base: Base, column: int) -> Floats:
        """[2R, C + 1]: the share of a category's entities that have an answer to each relation.

        The last is for all the rare categories, and for none.
        """
        if (key := ("habits", column)) not in (counted := self.counted.setdefault(base, {})):
            size = 2 * base.graph.relation_count
            count = min(len(self.columns[column].categories), _MAX_HABITS // size)
            codes = np.fmin(self.rows.base[:, self.starts[column]], count).astype(np.int64)
            entities, relations, _ = base.graph.queries()
            keys = relations * (count + 1) + codes[entities]
            holders = np.bincount(keys, minlength=size * (count + 1)).reshape(size, -1)
            counted[key] = np.float32(holders / (np.bincount(codes, minlength=count + 1) + _DOUBT))
        habits: Floats = counted[key]
        return habits
