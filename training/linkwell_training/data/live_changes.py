"""What a journal has gathered since a run, as part of an update."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from linkwell_core.errors import UnknownNameError
from linkwell_core.graph.attributes import Attribute, as_table
from linkwell_core.graph.facts import Descriptions, Fact, counted
from linkwell_core.graph.vocabulary import Names
from linkwell_core.io.sources import Source
from linkwell_core.journal.marks import Change, Mark, net_effect
from linkwell_core.side.columns import TYPE
from linkwell_core.side.words import LABEL
from linkwell_training.data.dataset import Dataset
from linkwell_training.data.revision import Retraction
from linkwell_training.runs.storage import Run
from linkwell_training.side.describing import Description

if TYPE_CHECKING:
    from linkwell_core.journal.database import Journal

log = logging.getLogger(__name__)


@contextmanager
def opened_journal(address: str | Path | None) -> Iterator["Journal | None"]:
    if address is None:
        yield None
        return
    from linkwell_core.journal.database import Journal

    with closing(Journal(str(address), create=False)) as journal:
        yield journal


@dataclass
class LiveChanges:
    journal: "Journal | None" = None
    mark: Mark | None = None  # where they end
    changes: list[Change] = field(default_factory=list)
    _is_erased: Callable[[Fact], bool] | None = None

    @classmethod
    def of(cls, journal: "Journal | None", old: Run, earlier: Run | None) -> Self:
        """A resumed update ends where its `earlier` attempt did, whatever was written since."""
        if journal is None:
            return cls()
        state, (start, end) = journal.state(), (_mark_of(run) for run in (old, earlier))
        after = start.revision_in(state.journal) if start else 0
        to = end.revision_in(state.journal) if end else max(after, state.revision)
        changes = journal.changes(after, to)
        log.info(
            "Learning %s from %s, up to revision %d.", counted(len(changes), "change"), journal, to
        )
        return cls(journal, Mark(state.journal, to), changes)

    @property
    def count(self) -> int:
        return len(self.changes)

    def joined(
        self, new: Source, asked: Retraction, old: Dataset, is_resumed: bool
    ) -> tuple[Source, Retraction]:
        """With the journal's changes. Where the command says otherwise of a fact, that holds."""
        if self.journal is None:
            return new, asked
        entities, relations = old.vocabulary.entities, old.vocabulary.relations

        def by_name(fact: Fact) -> Fact:
            return Fact(*map(_name_in, (entities, relations, entities), fact))

        erased, gone = (
            {*map(by_name, asked.erased)},
            {_name_in(entities, n) for n in asked.entities},
        )
        dropped = {_name_in(relations, name) for name in asked.relations}

        def is_erased(fact: Fact) -> bool:
            return fact in erased or fact.relation in dropped or not gone.isdisjoint(fact[::2])

        self._is_erased = is_erased if erased or gone or dropped else None
        overruled = {
            *map(by_name, (*asked.facts, *(f for own in new.splits.values() for f in own)))
        }
        kept = (own for own in self.changes if not (is_erased(own.fact) or own.fact in overruled))
        added, retracted = net_effect(kept)
        # A server took these for values, since its bundle had no such relation.
        attributes = {*Description(old).names}
        values = [[f for f in own if f.relation in attributes] for own in (added, retracted)]
        added, retracted = (
            [f for f in own if f.relation not in attributes] for own in (added, retracted)
        )
        _describe(new.descriptions, old, values[0])

        # A name that only the journal has is no mistake, though the run has nothing to forget.
        run_has = {*entities.ids, *(name for fact in old.retracted for name in fact[::2])}
        only_live = {name for _, fact in self.changes for name in fact[::2]} - run_has
        if is_resumed:  # it may have left the journal already
            only_live |= {*gone, *(name for fact in erased for name in fact[::2])} - run_has
        retraction = replace(
            asked,
            facts=[*map(by_name, asked.facts), *retracted],
            entities=sorted(gone - only_live),
            erased=[fact for fact in sorted(erased) if only_live.isdisjoint(fact[::2])],
            values=values[1],
            unchecked={*only_live, *(name for fact in retracted for name in fact)},
        )
        splits = new.splits | {"train": [*new.splits.get("train", ()), *added]}
        return replace(new, splits={name: own for name, own in splits.items() if own}), retraction

    def erase(self) -> None:
        """From the journal too, once a run without those facts is complete."""
        if self.journal and self._is_erased:
            count = self.journal.erase(self._is_erased)
            log.info("Erased %s from %s.", counted(count, "change"), self.journal)


def _describe(into: Descriptions, old: Dataset, values: list[Fact]) -> None:
    kinds = {name: own.type for name, own in Description(old).attributes.items()} if values else {}
    rows = []
    for entity, name, value in values:
        if name == TYPE:
            into.add(entity, [], [value])
        else:
            into.add(entity, [value] * (name == LABEL), [])
            rows.append(Attribute(entity, name, kinds.get(name, "text"), value))
    into.attributes.append(as_table(rows))


def _mark_of(run: Run | None) -> Mark | None:
    return run.lineage.journal if run and run.lineage else None


def _name_in(names: Names, text: str) -> str:
    with suppress(UnknownNameError):
        return names.names[names.id(text, suggest=False)]
    return text
