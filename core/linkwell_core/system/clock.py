"""The one way that long work keeps to a time limit."""

import math
import time
from dataclasses import dataclass, field, replace
from typing import Self


def _now() -> float:
    return time.monotonic()


@dataclass(frozen=True)
class Clock:
    """Runs from when it is made. Times are in seconds."""

    limit: float = math.inf
    start: float = field(default_factory=_now)

    @property
    def used(self) -> float:
        return _now() - self.start

    @property
    def left(self) -> float:
        """Below 0 once the limit has passed."""
        return self.limit - self.used

    @property
    def deadline(self) -> float:
        """On `time.monotonic`."""
        return self.start + self.limit

    def share(self, share: float) -> Self:
        """A new clock, for a step that may take `share` of the time that is left."""
        return type(self)(share * max(0.0, self.left))

    def limited_to(self, limit: float) -> Self:
        return replace(self, limit=limit)

    def having_used(self, seconds: float) -> Self:
        """With `seconds` more on it, such as those before a resume; or fewer, if below 0."""
        return replace(self, start=self.start - seconds)
