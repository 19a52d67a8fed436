"""Some rows of a table, held by column. Every format is read as a series of these."""

import math
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linkwell_core.arrays import Ids, Mask

# No name has this. It goes before each item of a list, and alone stands for any other value.
ITEM = "\x00"
_EXACT_FLOATS = 2**53  # from here on, different ids have already become one number


class Row(NamedTuple):
    """A row without its trailing empty cells, or the reason that it cannot be read."""

    line: int
    cells: list[str]
    problem: str | None = None


@dataclass(frozen=True)
class Rows:
    lines: Ids  # [N]
    widths: Ids  # [N]: up to the last cell that is filled
    values: Callable[[int], Any]  # a column [N], in the type that its format gives it
    problems: dict[int, str] = field(default_factory=dict)  # by line

    @classmethod
    def of_cells(cls, rows: list[list[str]], lines: Ids, problems: dict[int, str]) -> Self:
        """Without the empty rows."""
        lists = pa.array(rows, pa.list_(pa.string()))
        cells, firsts = lists.values, lists.offsets.to_numpy()
        counts = np.diff(firsts)
        filled = np.append(-1, np.flatnonzero(pc.binary_length(cells).to_numpy()))
        widths = (filled[filled.searchsorted(firsts[1:]) - 1] + 1 - firsts[:-1]).clip(0)

        def column(at: int) -> Any:
            return cells.take(pa.array(firsts[:-1] + at, mask=counts <= at))

        return cls(lines, widths, column, problems).select(
            (widths > 0) | np.isin(lines, [*problems])
        )

    def __len__(self) -> int:
        return len(self.lines)

    def __iter__(self) -> Iterator[Row]:
        columns = [self.texts(at).to_pylist() for at in range(self.widths.max(initial=0))]
        for at, (line, width) in enumerate(zip(self.lines.tolist(), self.widths, strict=True)):
            yield Row(line, [column[at] for column in columns[:width]], self.problems.get(line))

    def select(self, chosen: Mask | slice) -> Self:
        places = np.arange(len(self))[chosen]
        if len(places) == len(self):
            return self
        lines = self.lines[places]
        kept = {*lines.tolist()} if self.problems else ()
        return replace(
            self,
            lines=lines,
            widths=self.widths[places],
            values=lambda at: self.values(at).take(places),
            problems={line: own for line, own in self.problems.items() if line in kept},
        )

    def texts(self, at: int) -> Any:
        """A column as text, with "" for a missing value."""
        return _as_text(self.values(at)).fill_null("")

    def has(self, at: int, choices: Sequence[str]) -> Mask:
        return mask(pc.is_in(self.texts(at), pa.array(choices, pa.string())))


def mask(values: Any) -> Mask:
    found: Mask = values.to_numpy(zero_copy_only=False)
    return found


def _as_text(column: Any) -> Any:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _as_text(column.dictionary).take(column.indices)
    if pa.types.is_floating(kind):  # as pandas makes of whole numbers with a gap
        return pa.array(map(_float_text, column.to_pylist()), pa.string())
    if kind in (pa.uuid(), pa.binary(16)):
        coded = getattr(column, "storage", column).dictionary_encode()
        texts = (str(uuid.UUID(bytes=value)) for value in coded.dictionary.to_pylist())
        return pa.array(texts, pa.string()).take(coded.indices)
    try:
        if pa.types.is_list(kind) or pa.types.is_large_list(kind):
            items = pc.binary_join(column.cast(pa.list_(pa.string())), ITEM)
            return pc.binary_join_element_wise("", items, ITEM)
        return column.cast(pa.string())
    except MemoryError:  # Arrow's is an ArrowException too
        raise
    except pa.ArrowException:
        return pa.repeat(ITEM, len(column))


def _float_text(value: float | None) -> str:
    if value is None or math.isnan(value):
        return ""
    if abs(value) >= _EXACT_FLOATS:
        return ITEM
    return str(int(value) if value.is_integer() else value)
