"""The attributes that are compared between entities, and how a written value becomes numbers.

Two values are as far apart as their numbers: places are points on a sphere of the Earth's size.
"""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import cached_property
from typing import Literal

import numpy as np
from msgspec import Struct

from linkwell_core.arrays import Floats

Kind = Literal["number", "date", "category", "place"]
NUMBER: Kind = "number"
DATE: Kind = "date"
CATEGORY: Kind = "category"
PLACE: Kind = "place"
TYPE = "type"  # an entity's types, which count as one category
EXAMPLES = {NUMBER: "12.5", DATE: "2024-12-31", PLACE: "48.86, 2.35"}
_EARTH_KM = 6371
_LARGEST = 1e18  # whose square a float32 still holds
_YEAR = re.compile(r"(-?\d{4})(?:-(\d\d)(?:-(\d\d))?)?")
_DECIMAL = r"[-+]?\d+\.?\d*(?:e[-+]?\d+)?"
_PLACES = (  # as Neo4j writes them, as well-known text does, and as people do
    rf"(?=.*latitude\W*?(?P<lat>{_DECIMAL}))(?=.*longitude\W*?(?P<lon>{_DECIMAL}))",
    rf"point\s*\(\s*(?P<lon>{_DECIMAL})\s+(?P<lat>{_DECIMAL})",
    rf"^\W*?(?P<lat>{_DECIMAL})[\s,;]+(?P<lon>{_DECIMAL})\W*$",
)

Values = Mapping[str, Sequence[str]]  # one entity's, by attribute


class Column(Struct, frozen=True, dict=True):
    kind: Kind
    attributes: tuple[str, ...]  # one, or a latitude and a longitude
    quantiles: tuple[float, ...] = ()  # of a number or a date, evenly spaced
    categories: tuple[str, ...] = ()  # the most frequent first

    @property
    def width(self) -> int:
        return 3 if self.kind == PLACE else 1

    @property
    def title(self) -> str:
        return ", ".join(map(short_name, self.attributes))

    def text_in(self, values: Values) -> str | None:
        """Of several values, the first in sorted order counts."""
        if not all(values.get(name) for name in self.attributes):
            return None
        if self.attributes == (TYPE,):
            return ", ".join(sorted(values[TYPE]))
        return ", ".join(min(values[name]) for name in self.attributes)

    def parsed(self, text: str | None) -> Sequence[float]:
        """NaN for what is missing, cannot be read, or is no known category."""
        with suppress(ValueError, KeyError):
            if text is not None and self.kind == PLACE:
                return _point(text)
            if text is not None and self.kind == CATEGORY:
                return [self._codes[text]]
            if text is not None and abs(number := as_number(text, self.kind)) < _LARGEST:
                return [number]
        return [math.nan] * self.width

    def shown(self, numbers: Sequence[float]) -> str:
        if self.kind == CATEGORY:
            return self.categories[int(numbers[0])]
        if self.kind == PLACE:
            x, y, z = numbers
            angles = math.atan2(z, math.hypot(x, y)), math.atan2(y, x)
            return ", ".join(f"{math.degrees(angle):.2f}" for angle in angles)
        return f"{math.floor(numbers[0]) if self.kind == DATE else numbers[0]:.7g}"

    def compared(self, numbers: Sequence[float], gap: float) -> str:
        """In words, for two values that are `gap` apart."""
        if self.kind == PLACE:
            kilometres = 2 * _EARTH_KM * math.asin(min(1, gap / 2 / _EARTH_KM))
            return f"{_rounded(kilometres)} km apart"
        if self.kind == CATEGORY or not gap:
            return f"the same {self.title}, {self.shown(numbers)}"
        return f"{_rounded(gap)}{' years' * (self.kind == DATE)} apart in {self.title}"

    def placed(self, numbers: Floats) -> Floats:
        """Among the quantiles, from -1 to 1."""
        return np.asarray(np.interp(numbers, *self._scale), np.float32)

    @cached_property
    def usual_gap(self) -> float:
        """Between two different numbers."""
        distinct = np.unique(self.quantiles)
        return float(np.median(np.abs(distinct[:, None] - distinct))) or 1.0

    @cached_property
    def _scale(self) -> tuple[Floats, Floats]:
        shares = np.linspace(-1, 1, len(self.quantiles), dtype=np.float32)
        return np.array(self.quantiles, np.float32), shares

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {category: code for code, category in enumerate(self.categories)}


def as_number(text: str, kind: str) -> float:
    """A date is in years. One with the year last may have day and month either way round."""
    if kind == NUMBER:
        return float(text)
    if not (found := _YEAR.search(text)):
        raise ValueError(text)
    year, month, day = (int(part or 1) for part in found.groups())
    return year + (date(2000, month or 1, day or 1).timetuple().tm_yday - 1) / 366


def short_name(name: str) -> str:
    """The last part of an IRI, or of a prefixed name."""
    return re.split("[#/:]", name.rstrip("/"))[-1] or name


def _point(text: str) -> list[float]:
    for pattern in _PLACES:
        if found := re.search(pattern, text[:200], re.IGNORECASE):
            latitude, longitude = (math.radians(float(found[name])) for name in ("lat", "lon"))
            if abs(latitude) <= math.pi / 2 and abs(longitude) <= 2 * math.pi:
                ring = _EARTH_KM * math.cos(latitude)
                height = _EARTH_KM * math.sin(latitude)
                return [ring * math.cos(longitude), ring * math.sin(longitude), height]
    raise ValueError(text)


def _rounded(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 10 else f"{amount:.2g}"
