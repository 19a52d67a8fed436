"""Checks of a setting's value, whose errors name the setting and what it may be."""

import math
from collections.abc import Collection

from linkwell_core.errors import InputError


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise invalid(name, value, f"one of {', '.join(choices)}")


def check_whole(name: str, value: object, low: int, high: int = 10**9) -> None:
    if type(value) is not int or not low <= value <= high:
        raise invalid(name, value, f"a whole number from {low} to {high:,}")


def check_number(name: str, value: object, below: float = math.inf, positive: bool = False) -> None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not is_number or not 0 <= value < below or (positive and value == 0):  # type: ignore[operator]
        bound = f" and below {below}" if below < math.inf else ""
        raise invalid(name, value, f"a number, {'above' if positive else 'at least'} 0{bound}")


def check_even_width(name: str, value: int) -> None:
    check_whole(name, value, 2, 10_000)
    if value % 2:
        raise invalid(name, value, "even, since a vector holds real and imaginary parts")


def invalid(name: str, value: object, expected: str) -> InputError:
    return InputError(f"{name} must be {expected}, not {value!r}")
