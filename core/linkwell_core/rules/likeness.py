"""Supports a fact by its peers: the other entities that have the same answer.

Many peers may share one fact with the entity, which is a rule that names an entity: people born
in Lyon are French. Or one peer may share several rare facts: two diseases with the same unusual
symptoms have the same gene. Both are counted when they are asked for, so nothing is mined.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from linkwell_core.arrays import Floats, Ids, SmallIds
from linkwell_core.graph.links import Links, answers_of, degree_of, groups_of, reciprocal_of
from linkwell_core.graph.searching import holds, last_up_to
from linkwell_core.rules.evidence import CROWD_EXPONENT, LIKENESS, Reason
from linkwell_core.rules.rules import DOUBT
from linkwell_core.rules.walking import Records
from linkwell_core.system.compiling import compiled, inlined
from linkwell_core.system.scratch import zeroed

_MAX_FEATURES = 256  # of the entity's links, evenly spaced
_MAX_TRIED = 128  # of a link's sharers or of the peers, while looking for the best
_MAX_CASES = 4096
_SHOWN = 3  # shared facts
# An entity has about this many that resemble it. One of them has a common answer by chance.
_LOOKALIKES = 20
_DISCOUNT = 0.8  # a path names its link; a likeness only hints at one
_WORTH_AT_CHANCE = 0.3  # of a rule that holds no more often than its answer does anyway

# One of the entity's links, and how many entities share it.
_FEATURE = np.dtype(
    [(name, "i8") for name in ("relation", "neighbour", "size", "peer", "siblings")]
    + [("support", "f8"), ("rarity", "f8")]
)
# A likeness: its peer, its counts, and how many shared links it shows.
_FOUND = np.dtype([(name, "i8") for name in ("peer", "support", "cases", "sampled", "shown")])


class LikenessFinder:
    def __init__(self, links: Links, holders: Ids) -> None:
        """`holders` [2R] counts the entities that have each relation."""
        self._links, self._holders = links, holders

    def find(self, entity: int, relation: int, answer: int) -> Iterator[Reason]:
        """For a link in either direction: the best rule, and the closest peer."""
        found, shown = np.zeros(2, _FOUND), np.empty((2, _SHOWN, 2), np.int64)
        scratch = np.empty(_MAX_FEATURES, _FEATURE), zeroed(self._links.entity_count, np.float32)
        size, weight, closeness = _study(
            self._links, entity, relation, answer, *scratch, found, shown
        )
        (rule, alike), pairs = found.tolist(), shown.tolist()
        usual = size / max(1, size, self._holders[relation])

        def reason(which: int, strength: float, worth: float) -> Reason:
            peer, support, cases, sampled, count = (rule, alike)[which]
            facts = [
                (own, kind, end) for own in (entity, peer) for kind, end in pairs[which][:count]
            ]
            facts.append((peer, relation, answer))
            return Reason(LIKENESS, facts, support, cases, bool(sampled), strength, worth)

        _, broad, cases, _, count = rule
        if count:
            strength = broad / (cases + DOUBT)
            worth = max(_WORTH_AT_CHANCE * strength, strength - usual) * (1 - 1 / (1 + broad))
            yield reason(0, strength, weight * worth)
        _, support, cases, _, count = alike
        if count > 1 and (support == 1 or 2 * support <= broad):  # or else it is the rule again
            strength = closeness * (1 - usual) ** _LOOKALIKES * math.sqrt(support / cases)
            strength = max(strength, (support - 1) / (cases + DOUBT))
            yield reason(1, strength, _DISCOUNT * strength)


@compiled
def _study(
    links: Links,
    entity: int,
    relation: int,
    answer: int,
    features: Records,
    zeros: Floats,
    found: Records,
    shown: Ids,
) -> tuple[int, float, float]:
    """Write the best rule and the closest peer. Give the number of peers, that rule's weight, and
    that peer's closeness.
    """
    peers = answers_of(links, answer, reciprocal_of(links, relation))
    closeness, weight, most, closest = zeros[: len(peers)], 0.0, -1.0, 0.0
    features = features[: _compare(links, entity, answer, peers, features, closeness)]
    for own in features:
        # One of hundreds of links under a relation says little, and may fit by luck.
        own_weight = _DISCOUNT * own.siblings**CROWD_EXPONENT
        merit = own_weight * own.support / (own.size - 1 + DOUBT)
        if merit > most:
            weight, most, found[0].peer, found[0].shown = own_weight, merit, own.peer, 1
            shown[0, 0, 0], shown[0, 0, 1] = own.relation, own.neighbour
    for one in range(len(peers)):
        if closeness[one] > closest:
            closest, found[1].peer = closeness[one], peers[one]
        closeness[one] = 0
    found[1].shown = _rarest(features[: _keep_shared(links, found[1].peer, features)], shown[1])
    for which in range(2):
        if found[which].shown > which:
            _count(links, entity, peers, shown[which, : found[which].shown], found[which])
    return len(peers), weight, closest


@inlined
def _rarest(shared: Records, shown: Ids) -> int:
    """Write them, and give their number. Where facts go both ways, one neighbour is two links."""
    last = (0, -1)
    for count in range(len(shown)):
        least = (2**62, 0)
        for place in range(len(shared)):
            own, is_first = shared[place], True
            if last < (own.size, own.neighbour) < least:
                for earlier in shared[:place]:
                    is_first &= earlier.neighbour != own.neighbour
                if is_first:
                    least = own.size, own.neighbour
                    shown[count, 0], shown[count, 1] = own.relation, own.neighbour
        if least[0] == 2**62:
            return count
        last = least
    return len(shown)


@inlined
def _count(links: Links, entity: int, peers: SmallIds, shown: Ids, found: Any) -> None:
    """The others that share all the `shown` links, and how many of them are peers."""
    fewest = answers_of(links, shown[0, 1], reciprocal_of(links, shown[0, 0]))
    found.cases, found.support, found.sampled = 1, 1, len(fewest) > _MAX_CASES  # the peer itself
    for other in fewest[:: (len(fewest) + _MAX_CASES - 1) // _MAX_CASES]:
        is_case = other != entity and other != found.peer
        for link in range(1, len(shown)):
            is_case = is_case and holds(answers_of(links, other, shown[link, 0]), shown[link, 1])
        found.cases += is_case
        found.support += is_case and holds(peers, other)


@inlined
def _compare(
    links: Links, entity: int, answer: int, peers: SmallIds, features: Records, closeness: Floats
) -> int:
    """Write the entity's links that a peer shares, and give their number.

    A peer's `closeness` is like a cosine of its links and the entity's. Rare ones count most.
    """
    layer, group, end = groups_of(links, entity)
    first, last = layer.first_answer[group], layer.first_answer[end]
    count, total = 0, 0.0
    for place in range(first, last if len(peers) else first, 1 + (last - first) // _MAX_FEATURES):
        while layer.first_answer[group + 1] <= place:
            group += 1
        own = features[count]
        own.relation, own.neighbour = layer.group_relations[group], layer.answers[place]
        if own.neighbour in (answer, entity):
            continue
        sharers = answers_of(links, own.neighbour, reciprocal_of(links, own.relation))
        own.size = len(sharers)
        own.siblings = layer.first_answer[group + 1] - layer.first_answer[group]
        own.support, own.rarity = 0, math.log((links.entity_count + 1) / own.size) ** 2
        total += own.rarity
        few, many = (peers, sharers) if len(peers) < own.size else (sharers, peers)
        stride = 1 + len(few) // _MAX_TRIED
        for one in range(0, len(few), stride):
            found = last_up_to(many, 0, len(many), few[one])
            if many[found] == few[one] and few[one] != entity and few[one] != own.neighbour:
                closeness[one if len(peers) < own.size else found] += own.rarity
                own.support, own.peer = own.support + stride, few[one]
        count += own.support > 0
    for one in range(len(peers) if count else 0):
        degree = degree_of(links, peers[one])
        closeness[one] = min(1, closeness[one] / total * min(1, math.sqrt((last - first) / degree)))
    return count


@inlined
def _keep_shared(links: Links, peer: int, features: Records) -> int:
    """Move those that `peer` has to the front, and give their number."""
    count = 0
    for place in range(len(features)):
        own = features[place]
        if holds(answers_of(links, peer, own.relation), own.neighbour) and own.neighbour != peer:
            features[count] = own
            count += 1
    return count
