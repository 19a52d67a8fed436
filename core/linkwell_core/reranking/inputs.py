"""What the networks read of a shortlist, for fitting and for serving alike.

A stored network was fitted on exactly these numbers: a change needs a new format version.
"""

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask
from linkwell_core.paths.features import PathFeatures
from linkwell_core.paths.library import FEATURE_COUNT
from linkwell_core.paths.links import Links
from linkwell_core.paths.rules import Rules
from linkwell_core.reranking.networks import Inputs
from linkwell_core.shortlist import NO_ENTITY, Shortlist

CALIBRATED_DEPTH = 16
POOL_DEPTH = 96  # the model's share of the pool
POOL_SIZE = 128
_MODEL_FEATURES = 5


def calibration_inputs(links: Links, shortlist: Shortlist) -> tuple[Ids, Inputs]:
    """The model's best few [B, P], and their description."""
    ids = shortlist.ids[:, :CALIBRATED_DEPTH]
    gaps = _gaps(ids, shortlist.scores[:, :CALIBRATED_DEPTH])
    context = _context(links, shortlist)
    return ids, Inputs(shortlist.relations, context, gaps[:, :, None], _present(ids, ids))


class PoolInputs:
    def __init__(self, links: Links, rules: Rules, table: Floats) -> None:
        self._links, self._table = links, table
        self._paths = PathFeatures(links, rules)

    def __call__(self, shortlist: Shortlist) -> tuple[Ids, Inputs]:
        """The pool [B, P], which is the model's best and then the rules', and its description."""
        entities, relations, excluded, vectors, *_ = shortlist
        ids = np.full((len(entities), POOL_SIZE), NO_ENTITY)
        ids[:, :POOL_DEPTH] = shortlist.ids[:, :POOL_DEPTH]
        features = np.zeros((*ids.shape, FEATURE_COUNT + _MODEL_FEATURES), np.float32)
        self._paths.fill(entities, relations, excluded, ids, features)

        added = (self._table[ids[:, POOL_DEPTH:]] @ vectors[:, :, None])[:, :, 0]
        scores = np.concatenate([shortlist.scores[:, :POOL_DEPTH], added], axis=1)
        gaps, present = _gaps(ids, scores), _present(ids, ids[:, :POOL_DEPTH])
        weights = np.exp(gaps) * present[:, :-1]
        ranks = np.arange(POOL_SIZE).clip(max=POOL_DEPTH)
        features[:, :, -5] = ranks == POOL_DEPTH
        features[:, :, -4] = np.log1p(ranks)
        features[:, :, -3] = weights / weights.sum(axis=1, keepdims=True).clip(1)
        features[:, :, -2] = np.where(present[:, :-1], scores, 0)
        features[:, :, -1] = gaps
        return ids, Inputs(relations, _context(self._links, shortlist), features, present)


def _gaps(ids: Ids, scores: Floats) -> Floats:
    """Each candidate's score less the first's, and 0 for padding."""
    scores = np.where(ids == NO_ENTITY, 0, scores)
    return np.where(ids == NO_ENTITY, 0, np.minimum(scores - scores[:, :1], 0))


def _present(ids: Ids, from_model: Ids) -> Mask:
    """Where the model ran out of candidates, there are no others."""
    present: Mask = np.concatenate([ids, from_model[:, -1:]], axis=1) != NO_ENTITY
    return present


def _context(links: Links, shortlist: Shortlist) -> Floats:
    ids, scores = shortlist.ids[:, :CALIBRATED_DEPTH], shortlist.scores[:, :CALIBRATED_DEPTH]
    gaps = _gaps(ids, scores)
    answers = links.answer_counts(shortlist.entities, shortlist.relations)
    columns = (
        np.where(ids[:, 0] == NO_ENTITY, 0, scores[:, 0]),
        np.log1p(-gaps[:, 1]),
        np.log1p(-gaps.min(axis=1)),
        np.log(np.exp(gaps).sum(axis=1)),
        np.log1p(answers),
        answers == 0,
        np.log1p(links.degrees[shortlist.entities]),
    )
    return np.stack(columns, axis=1, dtype=np.float32)
