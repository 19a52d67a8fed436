"""Answers by id: of one query as lists, and of a batch as arrays."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask
from linkwell_core.ranking.top_k import NO_ENTITY
from linkwell_core.rules.evidence import Evidence


def in_digits(probability: float) -> str:
    """Never as 0."""
    return f"{probability:.3f}" if probability >= 0.001 else "<0.001"


class TripleScore(NamedTuple):
    """The score and rank are those of the tail, in a prediction that includes the known facts."""

    score: float
    probability: float | None  # that the triple is true; None if it is known
    rank: int | None  # from 1; None if the tail is never offered
    known: bool


class Ranking(NamedTuple):
    """A query's answers, by falling score and then rising id."""

    ids: list[int]
    scores: list[float]
    probabilities: list[float | None]
    known: list[bool]
    evidence: Sequence[Sequence[Evidence] | None]  # None unless asked for


@dataclass(frozen=True)
class Rankings:
    """The answers [A] of a batch, end to end, so that writing them needs no work for each."""

    firsts: list[int]  # [B + 1]: where each query's begin
    ids: Ids
    scores: Floats
    probabilities: Floats  # NaN where there is none
    known: Mask
    evidence: Sequence[Sequence[Evidence] | None]

    @classmethod
    def of(cls, rankings: Sequence[Ranking]) -> Self:
        columns: list[Any] = [
            [*chain.from_iterable(ranking[at] for ranking in rankings)]
            for at in range(len(Ranking._fields))
        ]
        ids, scores, chances, known, evidence = columns
        return cls(
            [0, *accumulate(len(ranking.ids) for ranking in rankings)],
            np.array(ids, np.int64),
            np.array(scores, np.float32),
            np.array(chances, np.float32),
            np.array(known, np.bool_),
            evidence,
        )

    @classmethod
    def of_new(cls, ks: list[int], ids: Ids, scores: Floats, probabilities: Floats) -> Self:
        """From the first `ks` of each row of arrays [B, K], without their padding."""
        columns = ids.ravel(), scores.ravel(), probabilities.ravel()
        if min(ks) < ids.shape[1] or NO_ENTITY in ids[:, -1].tolist():
            is_kept = (ids != NO_ENTITY) & (np.arange(ids.shape[1]) < np.array(ks)[:, None])
            ks = is_kept.sum(axis=1).tolist()
            columns = ids[is_kept], scores[is_kept], probabilities[is_kept]
        firsts = [0, *accumulate(ks)]
        return cls(firsts, *columns, np.zeros(firsts[-1], np.bool_), [None] * firsts[-1])

    @classmethod
    def gathered(cls, parts: Sequence[tuple[list[int], Self]]) -> Self:
        """From parts of a batch, each with the places that its queries have there."""
        if not parts:
            return cls.of([])
        places, batches = zip(*parts, strict=True)
        sizes = np.concatenate([np.diff(own.firsts) for own in batches])
        owners = np.concatenate(places).repeat(sizes)
        order, counts = owners.argsort(kind="stable"), np.bincount(owners, minlength=len(sizes))
        columns = ((own.ids, own.scores, own.probabilities, own.known) for own in batches)
        ids, scores, chances, known = (
            np.concatenate(column)[order] for column in zip(*columns, strict=True)
        )
        evidence = [*chain.from_iterable(own.evidence for own in batches)]
        evidence = [*map(evidence.__getitem__, order.tolist())]
        return cls([0, *counts.cumsum().tolist()], ids, scores, chances, known, evidence)

    def __len__(self) -> int:
        return len(self.firsts) - 1

    def __iter__(self) -> Iterator[Ranking]:
        chances = [None if math.isnan(own) else own for own in self.probabilities.tolist()]
        columns = self.ids.tolist(), self.scores.tolist(), chances, self.known.tolist()
        for start, end in pairwise(self.firsts):
            yield Ranking._make(column[start:end] for column in (*columns, self.evidence))
