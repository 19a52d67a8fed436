"""What a journal's readers know of it. This needs no database library."""

from collections.abc import Iterable
from typing import NamedTuple

from linkwell_core.graph.facts import Fact


class Mark(NamedTuple):
    """A place in one journal."""

    journal: str  # its id, which is drawn when it is made
    revision: int

    def revision_in(self, journal: str) -> int:
        """Of another journal, nothing has been read."""
        return self.revision if journal == self.journal else 0


class State(NamedTuple):
    journal: str
    revision: int  # each write takes the next
    erasures: int  # when this grows, changes have left the past
    size: int  # in changes

    def follows(self, earlier: "State") -> bool:
        """Whether the journal has only grown since."""
        is_same = (self.journal, self.erasures) == (earlier.journal, earlier.erasures)
        return is_same and self.revision >= earlier.revision


class Change(NamedTuple):
    is_added: bool  # or else retracted
    fact: Fact


def net_effect(changes: Iterable[Change]) -> tuple[list[Fact], list[Fact]]:
    """The facts that end as added, and those that end as retracted."""
    last = {fact: is_added for is_added, fact in changes}
    return [f for f, is_added in last.items() if is_added], [
        f for f, own in last.items() if not own
    ]
