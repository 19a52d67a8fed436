"""Rules that name an entity, counted as they are needed: those who share a link of the query's
entity, such as (born in, Lyon), are its peers, and their answers are likely to be its own.
"""

from typing import NamedTuple

import numpy as np

from linkwell_core.arrays import Floats, Ids, SmallIds
from linkwell_core.graph.links import Links, answers_in, answers_of, groups_of, reciprocal_of
from linkwell_core.graph.searching import at
from linkwell_core.ranking.candidates import Candidates
from linkwell_core.ranking.features.block import SHARE, FeatureBlock
from linkwell_core.ranking.top_k import NO_ENTITY
from linkwell_core.system.compiling import compiled, inlined
from linkwell_core.system.scratch import zeroed

_LINKS = 32  # of the query's entity: one for each bit of a mark
_BITS = (1 << np.arange(_LINKS)).astype(np.int32)
_MAX_SHARERS = 512  # a link that more entities share says little, and is passed over
_MAX_HOLDERS = 256  # of an answer, that are looked at
_DOUBT = np.float32(4)  # imagined peers that lack the answer


class _Scratch(NamedTuple):
    marks: SmallIds  # [E]: the links that each entity shares, as bits. All 0 between queries.
    likeness: Floats  # [E]: the more, the rarer those are. Also 0.
    shared: Ids  # [_LINKS, 2]: each as the query that its sharers answer
    sharers: Floats  # [_LINKS]
    hits: Floats  # [P, _LINKS]: the sharers that have each candidate
    totals: Floats  # [_LINKS]: over the candidates
    peers: SmallIds  # [_MAX_HOLDERS]: among one candidate's holders


class Peers(FeatureBlock):
    names = (
        "log_peer_best",  # the highest confidences, among the links
        "log_peer_second",
        "log_peer_sum",
        "log_peer_share",  # the most that a link favours this candidate over the others
        "log_peer_cosine",
        "log_nearest_peer",  # the likeness of those that have this answer: highest, sum and mean
        "log_peer_likeness",
        "log_mean_peer",
    )
    logged = dict.fromkeys(names, SHARE)

    def fill(self, candidates: Candidates, found: Floats) -> None:
        ids, count = candidates.ids, self.links.entity_count
        scratch = _Scratch(
            zeroed(count, np.int32),
            zeroed(count, np.float32),
            np.empty((_LINKS, 2), np.int64),
            np.empty(_LINKS, np.float32),
            np.empty((ids.shape[1], _LINKS), np.float32),
            np.empty(_LINKS, np.float32),
            np.empty(_MAX_HOLDERS, np.int32),
        )
        _ask_peers(self.links, scratch, candidates.entities, candidates.relations, ids, found)


@compiled
def _ask_peers(
    links: Links, scratch: _Scratch, entities: Ids, relations: Ids, ids: Ids, found: Floats
) -> None:
    for row in range(len(ids)):
        count = _mark_peers(links, scratch, entities[row])
        if count:
            reciprocal = reciprocal_of(links, relations[row])
            _count_hits(links, scratch, reciprocal, ids[row], found[:, row])
            _rate_links(scratch, count, found[:, row])
        for link in range(count):
            for peer in answers_of(links, scratch.shared[link, 0], scratch.shared[link, 1]):
                scratch.marks[peer], scratch.likeness[peer] = 0, 0


@inlined
def _mark_peers(links: Links, scratch: _Scratch, entity: int) -> int:
    """Gives the number of links. Its relations take turns, so that a large one leaves room."""
    layer, first, end = groups_of(links, entity)
    count = 0
    for turn in range(_LINKS):
        is_spent = True
        for group in range(first, end):
            answers = answers_in(layer, group)
            if turn < len(answers) and count < _LINKS:
                is_spent = False
                other = answers[turn * max(1, len(answers) // _LINKS)]
                reciprocal = reciprocal_of(links, layer.group_relations[group])
                peers = answers_of(links, other, reciprocal)
                if 1 < len(peers) <= _MAX_SHARERS:
                    bit, rarity = _BITS[count], np.float32(len(peers)) ** np.float32(-0.5)
                    for peer in peers:
                        scratch.marks[np.uint32(peer)] |= bit
                        scratch.likeness[np.uint32(peer)] += rarity
                    scratch.shared[count, 0], scratch.shared[count, 1] = other, reciprocal
                    scratch.sharers[count] = len(peers) - 1
                    count += 1
        if is_spent:
            break
    scratch.marks[entity], scratch.likeness[entity] = 0, 0
    return count


@inlined
def _count_hits(links: Links, scratch: _Scratch, reciprocal: int, ids: Ids, found: Floats) -> None:
    scratch.hits[:] = 0
    for place in range(len(ids)):
        if ids[place] == NO_ENTITY:
            continue
        holders = answers_of(links, ids[place], reciprocal)
        hits, stride = scratch.hits[place], 1 + len(holders) // _MAX_HOLDERS
        weight, nearest, total = np.float32(stride), np.float32(0), np.float32(0)
        count = 0
        for one in range(0, len(holders), stride):  # a branch here would often be mispredicted
            scratch.peers[np.uint64(count)] = holder = at(holders, one)
            count += at(scratch.marks, np.uint32(holder)) != 0
        for one in range(count):
            peer = np.uint32(at(scratch.peers, one))
            mark, likeness = at(scratch.marks, peer), at(scratch.likeness, peer)
            nearest, total = max(nearest, likeness), total + weight * likeness
            for link in range(_LINKS):
                hits[link] += weight if mark & _BITS[link] else np.float32(0)
        size = np.float32(len(holders)) + _DOUBT
        found[4, place] = size  # until `_rate_links` has used it
        found[5, place], found[6, place], found[7, place] = nearest, total, total / size


@inlined
def _rate_links(scratch: _Scratch, count: int, found: Floats) -> None:
    scratch.totals[:] = _DOUBT
    for hits in scratch.hits:
        for link in range(_LINKS):
            scratch.totals[link] += hits[link]
    for place in range(len(scratch.hits)):
        best = second = total = share = cosine = np.float32(0)
        for link in range(count if found[6, place] else 0):
            hits = scratch.hits[place, link]
            confidence = hits / (scratch.sharers[link] + _DOUBT)
            best, second = max(best, confidence), max(second, min(best, confidence))
            total, share = total + confidence, max(share, hits / scratch.totals[link])
            cosine = max(cosine, confidence * hits / found[4, place])
        found[0, place], found[1, place], found[2, place] = best, second, total
        found[3, place], found[4, place] = share, cosine
