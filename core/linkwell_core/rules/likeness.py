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
from linkwell_core.graph.links import Links, answers_of, reciprocal_of
from linkwell_core.graph.searching import last_up_to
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

# One of the entity's links, and where the entities that share it are in `links.answers`.
_FEATURE = np.dtype(
    [(name, "i8") for name in ("relation", "neighbour", "start", "size", "peer", "siblings")]
    + [("support", "f8"), ("rarity", "f8")]
)


class LikenessFinder:
    def __init__(self, links: Links) -> None:
        self._links = links
        self._holders = np.bincount(links.group_relations, minlength=2 * links.relation_count)

    def find(self, entity: int, relation: int, answer: int) -> Iterator[Reason]:
        """For a link in either direction: the best rule, and the closest peer."""
        links, features = self._links, np.empty(_MAX_FEATURES, _FEATURE)
        start, size = _peers(links, relation, answer)
        peers, closeness = links.answers[start : start + size], np.zeros(size, np.float32)
        features = features[: _compare(links, entity, answer, peers, features, closeness)]
        if not len(features):
            return
        link, usual = (entity, relation, answer), size / self._holders[relation]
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

    def _counted(
        self, link: Link, features: Records, peer: int, peers: SmallIds
    ) -> tuple[list[Link], int, int, bool]:
        """The links of a reason, its support and cases, and whether those are a sample."""
        (entity, relation, answer), rows = link, features.tolist()
        fewest, *others = (self._links.answers[row[2] : row[2] + row[3]] for row in rows)
        sample = np.union1d(fewest[:: math.ceil(len(fewest) / _MAX_CASES)], peer)
        cases = reduce(_among, others, sample[sample != entity])
        facts = [(own, row[0], row[1]) for own in (entity, peer) for row in rows]
        counts = len(_among(cases, peers)), len(cases)
        return [*facts, (peer, relation, answer)], *counts, len(fewest) > _MAX_CASES


def _among(ids: Ids, rising: SmallIds) -> Ids:
    found: Ids = ids[rising.take(rising.searchsorted(ids.astype(np.int32)), mode="clip") == ids]
    return found


@compiled
def _peers(links: Links, relation: int, answer: int) -> tuple[int, int]:
    return answers_of(links, answer, reciprocal_of(links, relation))


@compiled
def _compare(
    links: Links, entity: int, answer: int, peers: SmallIds, features: Records, closeness: Floats
) -> int:
    """Write the entity's links that a peer shares, and give their number.

    A peer's `closeness` is like a cosine of its links and the entity's. Rare ones count most.
    """
    group, end = links.first_group[entity], links.first_group[entity + 1]
    first, last = links.first_answer[group], links.first_answer[end]
    count, total = 0, 0.0
    for place in range(first, last if len(peers) else first, 1 + (last - first) // _MAX_FEATURES):
        while links.first_answer[group + 1] <= place:
            group += 1
        own = features[count]
        own.relation, own.neighbour = links.group_relations[group], links.answers[place]
        if own.neighbour in (answer, entity):
            continue
        own.start, own.size = answers_of(links, own.neighbour, reciprocal_of(links, own.relation))
        own.siblings = links.first_answer[group + 1] - links.first_answer[group]
        own.support, own.rarity = 0, math.log(len(links.first_group) / own.size) ** 2
        total += own.rarity
        sharers = links.answers[own.start : own.start + own.size]
        few, many = (peers, sharers) if len(peers) < own.size else (sharers, peers)
        stride = 1 + len(few) // _MAX_TRIED
        for one in range(0, len(few), stride):
            found = last_up_to(many, 0, len(many), few[one])
            if many[found] == few[one] and few[one] != entity and few[one] != own.neighbour:
                closeness[one if len(peers) < own.size else found] += own.rarity
                own.support, own.peer = own.support + stride, few[one]
        count += own.support > 0
    for one in range(len(peers) if count else 0):
        groups = links.first_group[peers[one]], links.first_group[peers[one] + 1]
        degree = links.first_answer[groups[1]] - links.first_answer[groups[0]]
        closeness[one] = min(1, closeness[one] / total * min(1, math.sqrt((last - first) / degree)))
    return count


@compiled
def _keep_shared(links: Links, peer: int, features: Records) -> int:
    """Move those that `peer` has to the front, and give their number."""
    count = 0
    for place in range(len(features)):
        own = features[place]
        found = last_up_to(links.answers, own.start, own.size, peer)
        if links.answers[found] == peer and own.neighbour != peer:
            features[count] = own
            count += 1
    return count
