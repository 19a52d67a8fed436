"""Lengths of time as people write them: 90s, 20m, 1h30m."""

import math
import re

from linkwell_core.errors import InputError

_UNITS = {"h": 3600, "m": 60, "s": 1}
_PART = r"(\d+(?:\.\d+)?)\s*([hms])\s*"


def parse_duration(value: str | float) -> float:
    """Seconds. Text needs a unit, since "20" could mean seconds or minutes."""
    seconds = math.nan
    if isinstance(value, str):
        text = value.strip().lower()
        if re.fullmatch(f"(?:{_PART})+", text):
            seconds = sum(float(count) * _UNITS[unit] for count, unit in re.findall(_PART, text))
    elif isinstance(value, int | float) and not isinstance(value, bool):
        seconds = float(value)
    if not 0 < seconds < math.inf:
        raise InputError(f"{value!r} is not a length of time; write one such as 90s, 20m or 2h")
    return seconds


def format_duration(seconds: float) -> str:
    minutes, whole_seconds = divmod(round(seconds), 60)
    parts = zip((*divmod(minutes, 60), whole_seconds), _UNITS, strict=True)
    return "".join(f"{count}{unit}" for count, unit in parts if count) or f"{seconds:.1f}s"
