"""Turns a match's score into the chance that it is right, also where some entities have no partner.

Hidden seed pairs show how often a match of a given strength is right, but only for entities that
have a partner. How many have none shows in another way: weak matches are then commoner among all
the entities than among the hidden seeds. One likelihood fits both, taking the seeds to be a
random sample of the entities that have a partner.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize, special

from linkwell_core.arrays import Ids
from linkwell_training.alignment.matching import Chances, Matching

_CLIP = 1e-4
# Before any evidence: trust the balanced chance a little less than fully, and expect partners.
# The weights are of the features of `_features`; the last is the logit of `partnered`.
_PRIOR = np.array([-0.5, 0.7, 0.0, 0.0, 1.0])
_PRIOR_SPREAD = np.array([2.0, 1.0, 1.0, 1.0, 2.0])


@dataclass(frozen=True)
class Confidence:
    weights: Chances

    @classmethod
    def fit(cls, matching: Matching, hidden: Ids) -> Self:
        if not len(hidden):
            return cls(_PRIOR[:-1])
        features = _features(matching)
        rows = matching.rows_of(hidden[:, 0])
        is_right = matching.best()[rows] == hidden[:, 1]

        def loss(parameters: Chances) -> float:
            # Of the entities that are matched wrongly, `partnered` is the share with a partner.
            right = special.expit(features @ parameters[:-1])
            partnered = special.expit(parameters[-1])
            wrong = (1 - right) * partnered
            chances = np.where(is_right, right[rows], wrong[rows]) / (right + wrong).mean()
            prior = np.square((parameters - _PRIOR) / _PRIOR_SPREAD).sum() / 2
            return float(prior - np.log(chances + 1e-12).sum())

        return cls(optimize.minimize(loss, _PRIOR).x[:-1])

    def of(self, matching: Matching) -> Chances:
        """For each match of `matching.best()`."""
        chances: Chances = special.expit(_features(matching) @ self.weights)
        return chances


def _features(matching: Matching) -> Chances:
    """[F, 4]: a constant, the match's log odds after balancing and before, and its own score."""
    best = np.arange(len(matching.left)), matching.chances.argmax(axis=1)
    scores = matching.scores[best]
    chances = matching.chances[best], special.softmax(matching.scores, axis=1)[best]
    odds = [special.logit(chance.clip(_CLIP, 1 - _CLIP)) for chance in chances]
    strength = (scores - scores.mean()) / (scores.std() + _CLIP)
    return np.stack([np.ones(len(scores)), *odds, strength], axis=1)
