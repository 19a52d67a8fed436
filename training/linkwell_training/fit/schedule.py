"""The learning rate over a stretch of training that ends at a step, at a time, or early."""

from dataclasses import dataclass

_WARM_UP = 0.1


@dataclass
class Schedule:
    """Rises in a line, then falls in a line to zero at whichever bound is reached first.

    Times are seconds on the run's clock.
    """

    max_steps: int | None
    start: float
    deadline: float | None
    stalled_at: int | None = None
    cool_down_steps: int = 0

    def stall(self, step: int, cool_down_steps: int) -> None:
        """End after `cool_down_steps` more, over which the rate falls to zero."""
        self.stalled_at, self.cool_down_steps = step, cool_down_steps

    def has_wound_down(self, step: int) -> bool:
        return self.stalled_at is not None and step >= self.stalled_at + self.cool_down_steps

    def progress(self, step: int, now: float) -> float:
        """From 0 to 1, which is the end."""
        planned = self._planned(step, now)
        if self.stalled_at is None:
            return planned
        return min(1.0, max(planned, step / (self.stalled_at + self.cool_down_steps)))

    def rate(self, step: int, now: float) -> float:
        """The share of the peak rate for the step that follows `step` steps."""
        planned = self._planned(step + 0.5, now)
        share = min(planned / _WARM_UP, (1 - planned) / (1 - _WARM_UP))
        if self.stalled_at is None:
            return share
        return share * max(0.0, 1 - (step - self.stalled_at) / self.cool_down_steps)

    def _planned(self, step: float, now: float) -> float:
        by_steps = step / self.max_steps if self.max_steps else 0.0
        if self.deadline is None:
            return min(1.0, by_steps)
        if now >= self.deadline:
            return 1.0
        return min(1.0, max(by_steps, (now - self.start) / (self.deadline - self.start)))
