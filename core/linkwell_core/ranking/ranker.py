"""Orders a query's candidates, by id: the model's shortlist, its judge, and the known facts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkwell_core.arrays import Floats, Ids, Mask, Ranks
from linkwell_core.graph.adjacency import Graph, merged
from linkwell_core.ranking.rankings import Ranking, Rankings
from linkwell_core.ranking.top_k import NO_ENTITY, Excluded, Shortlist, best_of
from linkwell_core.reranking.pools import Judge, Pool
from linkwell_serving.backends.encoder import Encoder
from linkwell_serving.backends.scorer import Index
from linkwell_serving.types import TripleScore

# Larger batches are no faster per query, and take more memory.
BATCH_SIZE = 256
_MAX_SCORES = 2**22  # of a batch, counting its exclusions
_MAX_GATHERED_ROWS = 4096
_MAX_COUNTED = 100  # past this many ranks in one query, sorting is faster
# Re-ranked scores are logarithms of probabilities. Known facts start this far above zero, and
# the candidates outside the pool this far below its last.
_GAP = 1.0


Columns = tuple[NDArray[Any], ...]  # ids, scores and probabilities


class Lookup(NamedTuple):
    """A checked query, as ids. For a head query, `relation` is the reciprocal."""

    entity: int
    relation: int
    k: int
    include_known: bool = False
    explain: bool = False
    allowed: Ids | None = None
    seen: bool = False

    @property
    def is_narrowed(self) -> bool:
        return self.allowed is not None or self.seen


class Ranker:
    def __init__(
        self, encoder: Encoder, index: Index, known: Graph, retracted: Graph, judge: Judge | None
    ) -> None:
        self._retracted = retracted
        self._encoder, self._index, self._known, self._judge = encoder, index, known, judge
        self._table = index.table
        self._depth = judge.depth if judge else 1
        self.reranks = bool(judge and judge.reranks)

    def shortlist(self, entities: Ids, relations: Ids, excluded: Excluded, depth: int) -> Shortlist:
        vectors = self._encoder(entities, relations)
        found = self._index.search(vectors, depth, excluded)
        return Shortlist(entities, relations, excluded, vectors, *found)

    def rank(self, lookups: Sequence[Lookup]) -> Rankings:
        """The best eligible entities for each lookup."""
        # A lookup with a large k must not deepen the search of all the others.
        groups: dict[int, list[int]] = defaultdict(list)
        for at, lookup in enumerate(lookups):
            depth = len(self._table) if lookup.is_narrowed else max(lookup.k, self._depth)
            groups[(depth - 1).bit_length()].append(at)
        parts: list[tuple[list[int], Rankings]] = []
        for bits, places in groups.items():
            own = [lookups[at] for at in places]
            queries = np.array([lookup[:3] for lookup in own], np.int64).T.copy()
            for batch in self._batches(queries[0], queries[1], 2**bits):
                parts.append((places[batch], self._rank(own[batch], *queries[:, batch])))
        if len(parts) == 1:
            return parts[0][1]
        found = {at: one for places, part in parts for at, one in zip(places, part, strict=True)}
        return Rankings.of([found[at] for at in range(len(lookups))])

    def score(self, facts: Ids) -> list[TripleScore]:
        """Where the tail of each of `facts` [N, 3] stands in a ranking with the known facts."""
        asking: dict[tuple[int, int], list[int]] = defaultdict(list)
        for at, (head, relation, _) in enumerate(facts.tolist()):
            asking[head, relation].append(at)
        heads, relations = np.array(list(asking), np.int64).reshape(-1, 2).T.copy()
        groups = list(asking.values())
        scored: dict[int, TripleScore] = {}
        depth = max(self._depth, self._index.least_depth)
        for batch in self._batches(heads, relations, len(self._table)):
            queries = heads[batch], relations[batch]
            shortlist = self.shortlist(*queries, self.excluded(*queries), depth)
            pool = self._judge.pool(shortlist) if self._judge else None
            scores = shortlist.vectors @ self._table.T
            self._index.demote(scores, shortlist)
            for row, places in enumerate(groups[batch]):
                triples = self._score(shortlist, pool, row, scores[row], facts[places, 2])
                scored.update(zip(places, triples, strict=True))
        return [scored[at] for at in range(len(facts))]

    def excluded(self, entities: Ids, relations: Ids) -> Excluded:
        """What is never a new answer: known and retracted facts, and a barred own entity."""
        known = self._known.excluded(entities, relations)
        return (
            merged(known, self._retracted.answers(entities, relations))
            if self._retracted
            else known
        )

    def _batches(self, entities: Ids, relations: Ids, depth: int) -> Iterator[slice]:
        """Batches of bounded memory, even when every query has a million known answers."""
        if len(entities) == 1:
            yield slice(1)
            return
        totals = (self._known.answer_counts(entities, relations) + depth).cumsum()
        start = 0
        while start < len(totals):
            room = _MAX_SCORES + (totals[start - 1] if start else 0)
            end = min(start + BATCH_SIZE, max(start + 1, int(totals.searchsorted(room, "right"))))
            yield slice(start, end)
            start = end

    def _rank(self, lookups: list[Lookup], entities: Ids, relations: Ids, ks: Ids) -> Rankings:
        most, excluded = int(ks.max()), self.excluded(entities, relations)
        if any(lookup.is_narrowed for lookup in lookups):
            is_barred = ~np.stack([*map(self._wanted, lookups)])
            is_barred[excluded] = True
            excluded = np.divmod(np.flatnonzero(is_barred), len(self._table))
        shortlist = self.shortlist(entities, relations, excluded, max(most, self._depth))
        ids, scores, chances = (array[:, :most] for array in self._as_served(shortlist, most))
        is_kept = (ids != NO_ENTITY) & (np.arange(ids.shape[1]) < ks[:, None])
        rankings = Rankings.of_new(is_kept, ids, scores, chances)
        if not any(lookup.include_known for lookup in lookups):
            return rankings
        return Rankings.of(
            [
                self._with_known(new, shortlist, row, lookup) if lookup.include_known else new
                for row, (lookup, new) in enumerate(zip(lookups, rankings, strict=True))
            ]
        )

    def _as_served(self, shortlist: Shortlist, most: int) -> Columns:
        """Of the pool, and then of the others up to `most`."""
        if not self._judge:
            return shortlist.ids, shortlist.scores, np.full_like(shortlist.scores, np.nan)
        pool = self._judge.pool(shortlist)
        scores = pool.log_probabilities if self.reranks else shortlist.scores[:, : self._depth]
        served: Columns = pool.ids, scores, np.exp(pool.log_probabilities)
        if most <= self._depth:  # only the shortlist's end leaves a pool with fewer
            return served
        ids, scores, chances = (np.pad(array, ((0, 0), (0, most))) for array in served)
        for row, size in enumerate((pool.ids != NO_ENTITY).sum(axis=1).tolist()):
            ids[row, size:] = NO_ENTITY
            if size < most:
                later = self._past_pool(shortlist, pool, row, most - size)
                for array, values in zip((ids, scores, chances), later, strict=True):
                    array[row, size : size + len(values)] = values
        return ids, scores, chances

    def _wanted(self, lookup: Lookup) -> Mask:
        """Whether each entity [E] passes the lookup's limits."""
        seen = self._known.seen_answers(lookup.relation) if lookup.seen else None
        limits = [ids for ids in (lookup.allowed, seen) if ids is not None]
        passed = np.zeros(len(self._table), np.int8)
        for ids in limits:
            passed[ids] += 1
        wanted: Mask = passed == len(limits)
        return wanted

    def _past_pool(self, shortlist: Shortlist, pool: Pool, row: int, count: int) -> Columns:
        """Of the next `count` candidates, in the model's order."""
        ids = shortlist.ids[row]
        is_pooled = (
            np.isin(ids, pool.ids[row]) if self.reranks else np.arange(len(ids)) < self._depth
        )
        chosen = np.flatnonzero((ids != NO_ENTITY) & ~is_pooled)[:count]
        scores = shortlist.scores[row, chosen].astype(np.float64) + self._shift(
            shortlist, pool, row
        )
        chances = self._chances_past(pool, row, np.arange(len(chosen)))
        return ids[chosen], scores.astype(np.float32), chances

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
        ceiling = np.exp(np.array(_last(pool.log_probabilities[row]), np.float32))
        return self._judge.beyond(size, pool.rest[row], ceiling, places)

    def _known_answers(self, shortlist: Shortlist, row: int) -> Ids:
        query = shortlist.entities[row : row + 1], shortlist.relations[row : row + 1]
        return self._known.answers(*query)[1]

    def _as_known(self, scores: Floats) -> Floats:
        """A re-ranker is fitted to find what is missing, so it cannot judge what is not. Known
        facts are true, and go before all that it proposes.
        """
        return scores - scores.min(initial=np.inf) + np.float32(_GAP) if self.reranks else scores

    def _with_known(self, new: Ranking, shortlist: Shortlist, row: int, lookup: Lookup) -> Ranking:
        known, vector, k = self._known_answers(shortlist, row), shortlist.vectors[row], lookup.k
        known = known[self._wanted(lookup)[known]] if lookup.is_narrowed else known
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
        self, shortlist: Shortlist, pool: Pool | None, row: int, scores: Floats, tails: Ids
    ) -> Iterator[TripleScore]:
        """Of `tails`, from the model's `scores` [E] for the query in `row`."""
        known, served = self._known_answers(shortlist, row), scores.astype(np.float64)
        pooled = pool.ids[row][pool.ids[row] != NO_ENTITY] if pool else known[:0]
        if pool and self.reranks:
            floor = _last(pool.log_probabilities[row]) - _GAP
            served = np.minimum(served + self._shift(shortlist, pool, row), floor)
            served[pooled] = pool.log_probabilities[row, : len(pooled)]
        served[known] = self._as_known(scores[known])
        values = served[tails].astype(np.float32).tolist()

        barred = np.setdiff1d(shortlist.excluded[1][shortlist.excluded[0] == row], known)
        served[barred] = -np.inf
        ranks = (_places(served, tails) + 1).tolist()
        is_known = np.isin(tails, known).tolist()
        chances: list[float | None] = [None] * len(tails)
        if pool:
            served[known] = served[pooled] = -np.inf
            others = self._chances_past(pool, row, _places(served, tails)).tolist()
            own = np.exp(pool.log_probabilities[row, : len(pooled)]).tolist()
            chances = [
                *map(dict(zip(pooled.tolist(), own, strict=True)).get, tails.tolist(), others)
            ]
        for tail, score, chance, rank, marked in zip(
            tails, values, chances, ranks, is_known, strict=True
        ):
            if tail in barred:
                yield TripleScore(score, 0.0 if pool else None, None, False)
            else:
                yield TripleScore(score, None if marked else chance, rank, marked)


def _places(scores: Ranks, ids: Ids) -> Ids:
    """How many entities come before each of `ids`, by falling score and then rising id."""
    if len(ids) > _MAX_COUNTED:
        return np.argsort(np.argsort(-scores, kind="stable"))[ids]
    ahead = (
        np.count_nonzero(scores > scores[at]) + (scores[:at] == scores[at]).sum() for at in ids
    )
    return np.fromiter(ahead, np.int64)


def _last(scores: Floats) -> float:
    """The lowest score before the padding."""
    return float(min(scores[scores > -np.inf], default=0))
