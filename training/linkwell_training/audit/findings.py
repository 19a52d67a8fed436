"""What a ranker says of facts that it has not seen, and of mistakes made up to resemble them."""

from typing import NamedTuple, Self

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.graph.adjacency import with_reciprocals
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.ranking.ranker import Ranker
from linkwell_core.ranking.top_k import NO_ENTITY
from linkwell_core.ranking.triples import answered, logits_of, says_of

_RIVALS = 32  # of a query's best answers
_LOWEST_SCORE = -40.0
_SINGLE_GROWTH = 0.15  # below it, a query with one answer hardly ever has two
_ODD_SHARE, _ODD_FROM_DEGREE = 0.05, 3
_LIKELY_RIVAL = -2.2  # the log odds of 0.1
_NO_RIVAL = -4.6  # the logarithm of a share of 1%
_DECISIVE = 50
# Of the made-up mistakes, by what takes the place of one end.
_KINDS = {"a usual answer": 0.35, "a rare answer": 0.15, "any entity": 0.15, "a near miss": 0.35}

# Why a query's answer is in doubt.
UNSUPPORTED, RIVALLED, SECOND, MISFIT = REASONS = (
    "little in the rest of the graph supports this {end}",
    "the rest of the graph points to another {end}",
    "the graph has another {end} for this, and seldom has two",
    "this {end} is unlike the others that the relation has",
)


class Findings(NamedTuple):
    """Of facts [N]: first by their tail queries, and then by their head queries."""

    features: Floats  # [N, 2, F]
    expected: Ids  # [N, 2]: the answer that the query would have instead, or NO_ENTITY
    reasons: Ids  # [N, 2]: places in REASONS
    blame: Floats  # [N, 2]: higher for the end that is more likely the wrong one
    near_misses: Ids  # [N, 2]: one of the best answers, at random

    @property
    def log_odds(self) -> Floats:
        """[N]: that each fact would have got as a suggestion."""
        odds: Floats = self.features[:, :, 0].mean(axis=1)
        return odds

    @classmethod
    def of(cls, ranker: Ranker, whole: Knowledge, facts: Ids, replaced: Ids | None = None) -> Self:
        """`whole` knows all the facts, but for those that made-up `facts` have `replaced`."""
        count, blind, rng = whole.relation_count, ranker.knowledge, np.random.default_rng(0)
        links = with_reciprocals(facts, count)
        originals = with_reciprocals(facts if replaced is None else replaced, count)[:, 2]
        found = np.empty((5, len(links)), np.float32)
        expected, near_misses = np.empty((2, len(links)), np.int64)
        for batch, ordering, scores in answered(ranker, links):
            ids, rows, places = ordering.ids[:, :_RIVALS], batch.rows, batch.places
            queries = (own.repeat(ids.shape[1]) for own in (batch.entities, batch.relations))
            is_new = ~whole.contains(np.column_stack([*queries, ids.ravel()])).reshape(ids.shape)
            is_rival = is_new[rows] | (ids[rows] == originals[places, None])
            is_rival &= (ids[rows] != batch.answers[:, None]) & (ids[rows] != NO_ENTITY)
            best = is_rival.argmax(axis=1)
            has_rival = is_rival.any(axis=1)
            expected[places] = np.where(has_rival, ids[rows, best], NO_ENTITY)
            near_misses[places] = ids[rows, rng.integers(ids.shape[1], size=len(rows))]
            rival = np.where(has_rival, ordering.scores[rows, best], -np.inf)
            both = np.column_stack([scores[:, 0], rival])
            logits = np.nan_to_num(logits_of(ordering.probabilities(both, rows)))
            shares = both - np.logaddexp.reduce(ordering.scores, axis=1)[rows, None]
            shares = np.nan_to_num(shares, nan=_LOWEST_SCORE).clip(_LOWEST_SCORE)
            found[:, places] = *logits.T, *shares.T, says_of(blind, ordering, rows, batch.answers)

        entities, relations = links[:, :2].T.copy()
        habits, counts = blind.base.habits, blind.answer_counts(entities, relations)
        growth = habits.growth(relations, counts)
        degrees, shares = blind.degrees(entities), habits.shares(blind.links, entities, relations)
        known = np.log1p(counts), counts == 0, np.log1p(degrees), np.log(growth + 1e-3)
        features = np.vstack([found, *known, *shares], dtype=np.float32)

        is_odd = (counts == 0) & (shares[0] < _ODD_SHARE) & (degrees >= _ODD_FROM_DEGREE)
        is_misfit = np.roll(is_odd, len(facts)) & ~is_odd  # the other query asks about the answer
        is_second = (counts == 1) & (growth < _SINGLE_GROWTH)
        expected[is_second] = blind.answers(entities[is_second], relations[is_second])[1]
        _, rival_odds, _, rival_share, _ = found
        kinds = {MISFIT: is_misfit, SECOND: is_second, RIVALLED: rival_odds > _LIKELY_RIVAL}
        reasons = np.select(
            [*kinds.values()], [*map(REASONS.index, kinds)], REASONS.index(UNSUPPORTED)
        )
        expected[(reasons == REASONS.index(UNSUPPORTED)) & (rival_share < _NO_RIVAL)] = NO_ENTITY
        # A query with very many answers always has a likely one to offer, but only a small share.
        blame = rival_odds + rival_share + _DECISIVE * (2 * is_misfit + is_second)
        columns = features.T, expected, reasons, blame, near_misses
        return cls(*(np.stack(np.split(column, 2), axis=1) for column in columns))


def made_up_mistakes(
    whole: Knowledge, learnt: Ids, hidden: Ids, near_misses: Ids, rng: np.random.Generator
) -> tuple[Ids, Ids]:
    """Up to one for each of the `hidden` facts, and the fact that each has replaced, or itself.

    Half stand in place of a hidden fact, and half beside one that was `learnt`.
    """
    count = len(hidden)
    kinds, ends = rng.choice(len(_KINDS), count, p=[*_KINDS.values()]), rng.integers(2, size=count)
    usual, seen, anyone, near = (kinds == kind for kind in range(len(_KINDS)))
    is_beside = ~near & (rng.random(count) < 0.5)
    facts = np.where(is_beside[:, None], learnt[rng.integers(len(learnt), size=count)], hidden)
    columns, rows = 2 - 2 * ends, np.arange(count)

    # Another fact of the same relation lends its end. A rare end is lent more often as any answer.
    by_relation = learnt[learnt[:, 1].argsort(kind="stable")]
    starts, stops = (
        by_relation[:, 1].searchsorted(facts[:, 1], side) for side in ("left", "right")
    )
    draws = starts[:, None] + (rng.random((count, 4)) * (stops - starts)[:, None]).astype(np.int64)
    lent = by_relation[draws.clip(max=len(learnt) - 1), columns[:, None]]
    rarest = lent[rows, whole.degrees(lent).argmin(axis=1)]
    anything = learnt[rng.integers(len(learnt), size=count), rng.choice([0, 2], count)]
    mistakes = facts.copy()
    mistakes[rows, columns] = np.select(
        [usual, seen, anyone], [lent[:, 0], rarest, anything], near_misses[rows, ends]
    )
    is_kept = mistakes.min(axis=1) >= 0
    is_kept[is_kept] = ~(whole.contains(mistakes[is_kept]) | whole.bars(mistakes[is_kept]))
    return mistakes[is_kept], np.where(is_beside[:, None], mistakes, facts)[is_kept]
