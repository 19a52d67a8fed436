"""Supports a fact by its peers: the other entities that have the same answer.

Many peers may share one fact with the entity, which is a rule that names an entity: people born
in Lyon are French. Or one peer may share several rare facts: two diseases with the same unusual
symptoms have the same gene. Both are counted when they are asked for, so nothing is mined.
"""

import math
from collections.abc import Iterator
from functools import reduce

import numpy as np

from linkwell_core.arrays import Floats, Ids, SmallIds
from linkwell_core.graph.links import Links, answers_of, degree_of, groups_of, reciprocal_of
from linkwell_core.graph.searching import holds, last_up_to
from linkwell_core.graph.uniting import united
from linkwell_core.rules.evidence import CROWD_EXPONENT, LIKENESS, Link, Reason
from linkwell_core.rules.rules import DOUBT
from linkwell_core.rules.walking import Records
from linkwell_core.system.compiling import compiled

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


class LikenessFinder:
    def __init__(self, links: Links, holders: Ids) -> None:
        """`holders` [2R] counts the entities that have each relation."""
        self._links, self._holders = links, holders

    def find(self, entity: int, relation: int, answer: int) -> Iterator[Reason]:
        """For a link in either direction: the best rule, and the closest peer."""
        links, features = self._links, np.empty(_MAX_FEATURES, _FEATURE)
        peers = self._sharers(relation, answer)
        closeness = np.zeros(size := len(peers), np.float32)
        features = features[: _compare(links, entity, answer, peers, features, closeness)]
        if not len(features):
            return
        link, usual = (entity, relation, answer), size / max(size, self._holders[relation])
        # One of hundreds of links under a relation says little, and may fit by luck.
        weights = _DISCOUNT * features["siblings"] ** CROWD_EXPONENT
        chosen = (weights * features["support"] / (features["size"] - 1 + DOUBT)).argmax()
        best = features[[chosen]]
        facts, support, cases, sampled = self._counted(link, best, int(best["peer"][0]), peers)
        strength = support / (cases + DOUBT)
        worth = max(_WORTH_AT_CHANCE * strength, strength - usual) * (1 - 1 / (1 + support))
        yield Reason(LIKENESS, facts, support, cases, sampled, strength, weights[chosen] * worth)

        broad = support
        peer = int(peers[closeness.argmax()])
        shared = features[: _keep_shared(links, peer, features)]
        # Where facts go both ways, one neighbour is two links.
        shared = shared[np.unique(shared["neighbour"], return_index=True)[1]]
        if len(shared) > 1:
            rarest = shared[shared["size"].argsort(kind="stable")[:_SHOWN]]
            facts, support, cases, sampled = self._counted(link, rarest, peer, peers)
            strength = float(closeness.max()) * (1 - usual) ** _LOOKALIKES
            strength = max(strength * math.sqrt(support / cases), (support - 1) / (cases + DOUBT))
            if support == 1 or 2 * support <= broad:  # or else it is the rule again
                yield Reason(
                    LIKENESS, facts, support, cases, sampled, strength, _DISCOUNT * strength
                )

    def _sharers(self, relation: int, answer: int) -> SmallIds:
        count = self._links.relation_count
        query = np.array([answer]), np.array([(relation + count) % (2 * count)])
        return united([self._links], *query)[1].astype(np.int32)

    def _counted(
        self, link: Link, features: Records, peer: int, peers: SmallIds
    ) -> tuple[list[Link], int, int, bool]:
        """The links of a reason, its support and cases, and whether those are a sample."""
        (entity, relation, answer), rows = link, features.tolist()
        fewest, *others = (self._sharers(*row[:2]) for row in rows)
        sample = np.union1d(fewest[:: math.ceil(len(fewest) / _MAX_CASES)], peer)
        cases = reduce(_among, others, sample[sample != entity])
        facts = [(own, row[0], row[1]) for own in (entity, peer) for row in rows]
        counts = len(_among(cases, peers)), len(cases)
        return [*facts, (peer, relation, answer)], *counts, len(fewest) > _MAX_CASES


def _among(ids: Ids, rising: SmallIds) -> Ids:
    found: Ids = ids[rising.take(rising.searchsorted(ids.astype(np.int32)), mode="clip") == ids]
    return found


@compiled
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


@compiled
def _keep_shared(links: Links, peer: int, features: Records) -> int:
    """Move those that `peer` has to the front, and give their number."""
    count = 0
    for place in range(len(features)):
        own = features[place]
        if holds(answers_of(links, peer, own.relation), own.neighbour) and own.neighbour != peer:
            features[count] = own
            count += 1
    return count
