"""Orders a query's candidates, by id: the model's shortlist, its judge, and the known facts."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.graph import Graph
from linkwell_core.paths.evidence import Evidence
from linkwell_core.reranking.pools import Judge, Pool
from linkwell_core.shortlist import NO_ENTITY, Excluded, Shortlist, best_of
from linkwell_serving.answers import TripleScore
from linkwell_serving.encoder import Encoder
from linkwell_serving.index import Index

# Larger batches are no faster per query, and take more memory.
BATCH_SIZE = 256
_MAX_SCORES = 2**22  # of a batch
_MAX_GATHERED_ROWS = 4096
# Re-ranked scores are logarithms of probabilities. Known facts start this far above zero, and
# the candidates outside the pool this far below its last.
_GAP = 1.0


class Lookup(NamedTuple):
    """A checked query, as ids. For a head query, `relation` is the reciprocal."""

    entity: int
    relation: int
    k: int
    include_known: bool = False
    explain: bool = False


class Ranking(NamedTuple):
    """A query's answers, by falling score and then rising id."""

    ids: list[int]
    scores: list[float]
    probabilities: list[float | None]
    known: list[bool]
    evidence: Sequence[Sequence[Evidence] | None]  # None unless asked for

    @classmethod
    def of_new(
        cls, ids: list[int], scores: list[float], probabilities: list[float | None]
    ) -> "Ranking":
        return cls(ids, scores, probabilities, [False] * len(ids), [None] * len(ids))


class Ranker:
    def __init__(self, encoder: Encoder, index: Index, known: Graph, judge: Judge | None) -> None:
        self._encoder, self._index, self._known, self._judge = encoder, index, known, judge
        self._table = index.table
        self._depth = judge.depth if judge else 1
        self.reranks = bool(judge and judge.reranks)

    def shortlist(self, entities: Ids, relations: Ids, excluded: Excluded, depth: int) -> Shortlist:
        vectors = self._encoder(entities, relations)
        found = self._index.search(vectors, depth, excluded)
        return Shortlist(entities, relations, excluded, vectors, *found)

    def rank(self, lookups: Sequence[Lookup]) -> list[Ranking]:
        """The best eligible entities for each lookup."""
        # A lookup with a large k must not deepen the search of all the others.
        groups: dict[int, list[int]] = defaultdict(list)
        for at, lookup in enumerate(lookups):
            groups[(max(lookup.k, self._depth) - 1).bit_length()].append(at)
        rankings: dict[int, Ranking] = {}
        for bits, places in groups.items():
            step = min(BATCH_SIZE, max(1, _MAX_SCORES >> bits))
            for start in range(0, len(places), step):
                part = places[start : start + step]
                rankings.update(zip(part, self._rank([lookups[at] for at in part]), strict=True))
        return [rankings[at] for at in range(len(lookups))]

    def score(self, facts: Ids) -> list[TripleScore]:
        """Where the tail of each of `facts` [N, 3] stands in a ranking with the known facts."""
        step = min(BATCH_SIZE, max(1, _MAX_SCORES // len(self._table)))
        scored = []
        for start in range(0, len(facts), step):
            heads, relations, tails = np.ascontiguousarray(facts[start : start + step].T)
            excluded = self._known.excluded(heads, relations)
            shortlist = self.shortlist(heads, relations, excluded, self._depth)
            pool = self._judge.pool(shortlist) if self._judge else None
            scores = shortlist.vectors @ self._table.T
            for row, tail in enumerate(tails.tolist()):
                scored.append(self._score(shortlist, pool, row, scores[row], tail))
        return scored

    def _rank(self, lookups: list[Lookup]) -> list[Ranking]:
        entities, relations, ks, *_ = np.ascontiguousarray(np.array(lookups, np.int64).T)
        most, excluded = int(ks.max()), self._known.excluded(entities, relations)
        shortlist = self.shortlist(entities, relations, excluded, max(most, self._depth))
        pool = self._judge.pool(shortlist) if self._judge else None
        ids, scores = pool[:2] if pool and self.reranks else (shortlist.ids, shortlist.scores)
        sizes = np.minimum(ks, ((pool.ids if pool else ids) != NO_ENTITY).sum(axis=1)).tolist()
        chances = np.exp(pool.log_probabilities) if pool else np.full(ids.shape, None)
        columns = (array[:, :most].tolist() for array in (ids, scores, chances))
        rankings = []
        for row, (lookup, size, *values) in enumerate(zip(lookups, sizes, *columns, strict=True)):
            first = [column[:size] for column in values]
            if pool and size < lookup.k:
                later = self._past_pool(shortlist, pool, row, lookup.k - size)
                first = [a + b for a, b in zip(first, later, strict=True)]
            ranking = Ranking.of_new(*first)
            if lookup.include_known:
                ranking = self._with_known(ranking, shortlist, row, lookup.k)
            rankings.append(ranking)
        return rankings

    def _past_pool(
        self, shortlist: Shortlist, pool: Pool, row: int, count: int
    ) -> tuple[list[int], list[float], list[float]]:
        """Ids, scores and probabilities of the next `count` candidates, in the model's order."""
        ids = shortlist.ids[row]
        chosen = np.flatnonzero((ids != NO_ENTITY) & ~np.isin(ids, pool.ids[row]))[:count]
        scores = shortlist.scores[row, chosen].astype(np.float64) + self._shift(
            shortlist, pool, row
        )
        chances = self._chances_past(pool, row, np.arange(len(chosen)))
        return ids[chosen].tolist(), scores.astype(np.float32).tolist(), chances.tolist()

    def _shift(self, shortlist: Shortlist, pool: Pool, row: int) -> float:
        """What puts the model's scores of the other candidates below the pool's."""
        if not self.reranks:
            return 0.0
        return (
            _last(pool.log_probabilities[row]) - _GAP - _last(shortlist.scores[row, : self._depth])
        )

    def _chances_past(self, pool: Pool, row: int, places: Ids) -> Floats:
        assert self._judge is not None
        size = max(1, int((pool.ids[row] != NO_ENTITY).sum()))
        ceiling = np.exp(np.float32(_last(pool.log_probabilities[row])))
        return self._judge.beyond(size, pool.rest[row], ceiling, places)

    def _known_answers(self, shortlist: Shortlist, row: int) -> Ids:
        query = shortlist.entities[row : row + 1], shortlist.relations[row : row + 1]
        return self._known.answers(*query)[1]

    def _as_known(self, scores: Floats) -> Floats:
        """A re-ranker is fitted to find what is missing, so it cannot judge what is not. Known
        facts are true, and go before all that it proposes.
        """
        return scores - scores.min(initial=np.inf) + np.float32(_GAP) if self.reranks else scores

    def _with_known(self, new: Ranking, shortlist: Shortlist, row: int, k: int) -> Ranking:
        known, vector = self._known_answers(shortlist, row), shortlist.vectors[row]
        if not len(known):
            return new
        is_few = len(known) <= _MAX_GATHERED_ROWS
        scores = self._table[known] @ vector if is_few else (self._table @ vector)[known]
        places, scores = best_of(self._as_known(scores)[None], min(k, len(known)))
        pairs = zip(known[places[0]].tolist(), scores[0].tolist(), strict=True)
        answers = [*zip(*new, strict=True), *((*pair, None, True, None) for pair in pairs)]
        answers.sort(key=lambda answer: (-answer[1], 0 if self.reranks else answer[0]))
        return Ranking(*map(list, zip(*answers[:k], strict=True)))

    def _score(
        self, shortlist: Shortlist, pool: Pool | None, row: int, scores: Floats, tail: int
    ) -> TripleScore:
        known, served = self._known_answers(shortlist, row), scores.astype(np.float64)
        pooled = pool.ids[row][pool.ids[row] != NO_ENTITY] if pool else known[:0]
        if pool and self.reranks:
            floor = _last(pool.log_probabilities[row]) - _GAP
            served = np.minimum(served + self._shift(shortlist, pool, row), floor)
            served[pooled] = pool.log_probabilities[row, : len(pooled)]
        served[known] = self._as_known(scores[known])
        score = float(np.float32(served[tail]))

        is_ahead = served > served[tail]
        is_ahead[:tail] |= served[:tail] == served[tail]
        head = shortlist.entities[row]
        if self._known.bars_own_entity(shortlist.relations[row]):
            if tail == head:
                return TripleScore(score, 0.0 if pool else None, None, False)
            is_ahead[head] = False
        rank = int(is_ahead.sum()) + 1
        if pool is None or tail in known:
            return TripleScore(score, None, rank, tail in known)
        if tail in pooled:
            chances = np.exp(pool.log_probabilities[row, pool.ids[row] == tail])
        else:
            is_ahead[known] = is_ahead[pooled] = False
            chances = self._chances_past(pool, row, is_ahead.sum(keepdims=True))
        return TripleScore(score, float(chances[0]), rank, False)


def _last(scores: Floats) -> float:
    """The lowest score before the padding."""
    return float(min(scores[scores > -np.inf], default=0))
