"""Chooses the evidence for a fact: the best reasons that do not say the same."""

from collections.abc import Iterable

from linkwell_core.graph.facts import Fact
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.rules.evidence import DEFAULT_PATHS, Evidence, Link, Reason
from linkwell_core.rules.likeness import LikenessFinder
from linkwell_core.rules.paths import PathFinder
from linkwell_core.side.attributes import Attributes
from linkwell_core.side.closeness import closeness

_SPARE_PATHS = 4
_WEAK_BELOW = 0.1
_REPEAT_DISCOUNT = 0.4  # for sharing an entity with a better reason, and again for its relations
_WORTHLESS_SHARE = 0.25  # of the best reason's worth; a weak reason under it is left out


class Explainer:
    def __init__(
        self, knowledge: Knowledge, paths: PathFinder, attributes: Attributes | None = None
    ) -> None:
        self._knowledge, self._attributes = knowledge, attributes
        self._links, self._vocabulary = knowledge.links, knowledge.vocabulary
        self._count, self._paths = knowledge.relation_count, paths
        self._likeness = LikenessFinder(knowledge.links, knowledge.base.holders)

    def explain(
        self, head: int, relation: int, tail: int, limit: int = DEFAULT_PATHS
    ) -> list[Evidence]:
        """Up to `limit` reasons, the best first. The last may compare attributes."""
        reasons = [
            *self._paths.find(self._links, head, relation, tail, _SPARE_PATHS * limit),
            *self._likeness.find(head, relation, tail),
            *self._likeness.find(tail, relation + self._count, head),
        ]
        least = _WORTHLESS_SHARE * max((reason.worth for reason in reasons), default=0)
        reasons = [own for own in reasons if own.strength >= _WEAK_BELOW or own.worth >= least]
        found = [*map(self._named, self._varied(reasons, {head, tail}, limit))]
        if not self._attributes or (found and limit == 1):
            return found
        close = closeness(self._attributes, self._knowledge, head, relation, tail)
        return [*found[: limit - 1], close] if close else found

    def _varied(self, reasons: list[Reason], ends: set[int], limit: int) -> Iterable[Reason]:
        """A reason that brings in no new entity only repeats another."""
        entities = [{e for link in own.links for e in link[::2]} - ends for own in reasons]
        relations = [{link[1] % self._count for link in own.links} for own in reasons]
        worths = {at: reason.worth for at, reason in enumerate(reasons)}
        for _ in range(limit):
            if not worths:
                return
            best = max(worths, key=worths.__getitem__)
            yield reasons[best]
            for at in [*worths]:
                is_alike = relations[at] == relations[best]
                if entities[at] <= entities[best] and (entities[at] or is_alike):
                    del worths[at]
                else:
                    overlaps = not entities[at].isdisjoint(entities[best])
                    worths[at] *= _REPEAT_DISCOUNT ** (overlaps + is_alike)

    def _named(self, reason: Reason) -> Evidence:
        entities, relations = self._vocabulary.entities, self._vocabulary.relations
        ids = [*map(self._as_fact, reason.links)]
        facts = [Fact(entities.names[h], relations.names[r], entities.names[t]) for h, r, t in ids]
        shown = facts
        if entities.labels or relations.labels:
            shown = [
                Fact(entities.shown(h), relations.shown(r), entities.shown(t)) for h, r, t in ids
            ]
        record, labelled = (reason.support, reason.cases, reason.sampled), shown * (shown != facts)
        is_weak = reason.strength < _WEAK_BELOW
        return Evidence(tuple(facts), *record, tuple(labelled), reason.kind, is_weak)

    def _as_fact(self, link: Link) -> Link:
        entity, relation, answer = link
        return link if relation < self._count else (answer, relation - self._count, entity)
