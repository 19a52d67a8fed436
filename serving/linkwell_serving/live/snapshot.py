"""A model with a journal's changes, up to one revision."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from linkwell_core.graph.facts import counted
from linkwell_core.journal.marks import Change, State, net_effect
from linkwell_serving.predictor import Predictor
from linkwell_serving.server.log import ServerLog

if TYPE_CHECKING:
    from linkwell_core.journal.database import Journal

log = ServerLog(__name__)


class Lineage:
    """Shared by the snapshots in which an id means the same."""


@dataclass(frozen=True)
class Snapshot:
    """It never changes, so a call reads one revision throughout. Once no row is stale, its answers
    depend only on the bundle and the journal, and not on the steps in which it read that.
    """

    model: Predictor
    origin: Predictor  # as it was loaded
    state: State = field(default=State("", 0, 0, 0))
    overlay: int = 0  # the changes that the model has not learnt
    stale: tuple[int, ...] = ()  # new entities whose rows lag their facts, the oldest first
    lineage: Lineage = field(default_factory=Lineage)

    @classmethod
    def of(cls, model: Predictor) -> Self:
        return cls(model, model)

    def caught_up(self, journal: "Journal") -> Self:
        if (state := journal.state()) == self.state:
            return self
        start, after = self, self.state.revision
        if not state.follows(self.state):
            start, mark = self.of(self.origin), self.origin.bundle.contents.journal
            after = mark.revision_in(state.journal) if mark else 0
            if mark and after > state.revision:
                journal.pass_over(mark)
                state = journal.state()
        return start.after(journal.changes(after, state.revision), state)

    def after(self, changes: Sequence[Change], state: State) -> Self:
        """The `changes` that led from its state to this one."""
        model, stale, usable = self.model, self.stale, self._usable(changes)
        if skipped := len(changes) - len(usable):
            log.warning(
                "%s in the journal name a relation or an entity that %s cannot take; they stay "
                "there for a bundle that can",
                counted(skipped, "change"),
                model.bundle.path,
            )
        if usable:
            ends = model.vocabulary.entities_in
            named = (name for is_added, fact in usable if is_added for name in ends(fact))
            model, waiting = model.changed(*net_effect(usable), named)
            model, stale = model.tidied(), (*dict.fromkeys((*stale, *waiting.tolist())),)
        overlay = self.overlay + len(changes)
        return replace(self, model=model, state=state, overlay=overlay, stale=stale)

    def refreshed(self, count: int) -> Self:
        """With up to `count` fewer stale rows."""
        if not self.stale:
            return self
        model = self.model.placed(np.sort(self.stale[:count])).tidied()
        return replace(self, model=model, stale=self.stale[count:])

    def _usable(self, changes: Sequence[Change]) -> list[Change]:
        """They were checked against another bundle, if this is a rollback."""
        vocabulary, new, usable = self.model.vocabulary, set[str](), []
        can_grow = self.model.bundle.contents.placer is not None
        for change in changes:
            relation, ends = change.fact.relation, vocabulary.entities_in(change.fact)
            if relation in vocabulary.relations.ids or relation in vocabulary.attributes:
                new.update(ends if change.is_added and can_grow else ())
                if all(name in new or name in vocabulary.entities.ids for name in ends):
                    usable.append(change)
        return usable
