"""What a column looks like, by some of its values."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from linkwell_core.io.opening.rows import ITEM, Rows

NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
WHOLE = r"[-+]?\d+"
MEASUREMENT = r"[-+]?(\d*[.,]\d+([eE][-+]?\d+)?|\d+[eE]-\d+)%?"
DATE = r"(-?\d{4}-[\d#]{2}(-[\d#]{2})?|\d{1,2}[/.]\d{1,2}[/.]\d{4})([T ]\d{1,2}:\d{2}.*)?"
TRUE, FALSE = (
    ("true", "yes", "t", "y", "1", "+1", "1.0"),
    ("false", "no", "f", "n", "0", "-1", "0.0"),
)
_SAMPLED = 2000
_NEARLY_ALL = 0.9
_ENOUGH_TO_REPEAT = 12  # rows, from which a relation must come up again and again


def share_like(texts: Any, *patterns: str) -> float:
    """Of Arrow's `texts`, the share that one of `patterns` fits as a whole."""
    return pc.mean(pc.match_substring_regex(texts, f"^({'|'.join(patterns)})$")).as_py() or 0.0


@dataclass(frozen=True)
class Content:
    rows: int
    values: list[str]  # of the rows that have one

    @classmethod
    def of(cls, rows: Rows, at: int) -> Self:
        sample = rows.select(slice(None, None, 1 + len(rows) // _SAMPLED))
        return cls(len(sample), [*filter(None, sample.texts(at).to_pylist())])

    @property
    def distinct(self) -> set[str]:
        return {*self.values}

    def is_like(self, *patterns: str) -> bool:
        return share_like(pa.array(self.values, pa.string()), *patterns) >= _NEARLY_ALL

    def is_among(self, words: Iterable[str]) -> bool:
        return bool(self.values) and {value.strip().casefold() for value in self.distinct} <= {
            *words
        }

    @property
    def is_measured(self) -> bool:
        """Amounts or dates, which are not names. Whole numbers may be ids."""
        is_amount = self.is_like(NUMBER, MEASUREMENT) and not self.is_like(WHOLE)
        return is_amount or self.is_like(DATE)

    @property
    def is_unique(self) -> bool:
        """As the ids of rows are."""
        return len(self.distinct) == self.rows >= _ENOUGH_TO_REPEAT

    @property
    def is_verdicts(self) -> bool:
        """Mostly, so that a stray word among them is found and refused."""
        strays = [own for own in self.values if own.strip().casefold() not in (*TRUE, *FALSE)]
        is_row_numbers = self.values == ["0", "1"]
        are_words = not any(map(str.isdigit, "".join(strays)))
        return 0 < len(self.values) >= 2 * len(strays) and are_words and not is_row_numbers

    @property
    def is_few_words(self) -> bool:
        repeats = self.rows < _ENOUGH_TO_REPEAT or 3 * len(self.distinct) <= self.rows
        is_text = not (self.is_like(NUMBER, MEASUREMENT, DATE) or self.is_verdicts)
        return (
            repeats and is_text and len(self.values) == self.rows > 0 and ITEM not in self.values[0]
        )
