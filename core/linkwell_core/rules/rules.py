"""A set of rules, with their counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask, SmallIds
from linkwell_core.rules.walking import MAX_LENGTH, NONE

# Imagined cases in which a rule failed, so that 2 of 2 does not outrank 400 of 500.
DOUBT = 5


@dataclass(frozen=True)
class Rules:
    """A rule says that where its body leads from a head to a tail, its relation joins them."""

    relations: Ids  # [N], never a reciprocal
    bodies: SmallIds  # [N, MAX_LENGTH]: relations or their reciprocals, padded with NONE
    cases: Ids  # the pairs of entities that the body joins
    support: Ids  # the cases that the relation joins too
    sampled: Mask  # whether the cases are a sample of all
    # [N, 2], for tail and for head queries: how often a hidden answer is among the candidates
    # that the rule offers. A query walks only the rules with a rate above zero.
    hit_rates: Floats

    @classmethod
    def uncounted(cls, relations: Ids, bodies: SmallIds, hit_rates: Floats) -> Self:
        zeros = np.zeros(len(relations), np.int64)
        return cls(relations, bodies, zeros, zeros, zeros.astype(np.bool_), hit_rates)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        none = cls.uncounted(
            np.empty(0, np.int64), np.empty((0, MAX_LENGTH), np.int32), np.empty((0, 2), np.float32)
        )
        columns = zip(*(vars(part).values() for part in (none, *parts)), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.relations)

    def select(self, chosen: Ids | Mask) -> Self:
        return type(self)(*(column[chosen] for column in vars(self).values()))

    @property
    def strengths(self) -> Floats:
        """Confidence, lowered where there are few cases."""
        return (self.support / (self.cases + DOUBT)).astype(np.float32)

    def fit(self, relation_count: int) -> bool:
        """Whether compiled code could walk them safely."""
        bodies, relations = self.bodies, self.relations
        return bool(
            bodies.shape == (len(self), MAX_LENGTH)
            and bodies.dtype == np.int32
            and ((bodies >= NONE) & (bodies < 2 * relation_count)).all()
            and (bodies[:, 0] != NONE).all()
            and ((relations >= 0) & (relations < relation_count)).all()
            and self.hit_rates.shape == (len(self), 2)
            and self.cases.shape == self.support.shape == relations.shape
        )


def reversed_bodies(bodies: SmallIds, relation_count: int) -> SmallIds:
    """The same paths, walked from their other end."""
    places = (bodies != NONE).sum(axis=1, keepdims=True) - 1 - np.arange(MAX_LENGTH)
    reciprocals = (np.take_along_axis(bodies, places, axis=1) + relation_count) % (
        2 * relation_count
    )
    return np.where(places >= 0, reciprocals, NONE).astype(np.int32)


def walking_order(bodies: SmallIds) -> Ids:
    """SmallIds that start alike come together, so that a walk takes their shared steps once."""
    order: Ids = np.lexsort(bodies.T[::-1])
    return order
