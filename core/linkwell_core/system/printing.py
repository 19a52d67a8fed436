"""Results that show themselves in words, the same in a terminal and in a notebook."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Printable(ABC):
    """A dataclass that inherits from it needs `repr=False`."""

    @abstractmethod
    def lines(self) -> Iterator[str]: ...

    def __repr__(self) -> str:
        return "\n".join(map(printable, self.lines()))


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that it cannot control the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
