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
_COMPARED_ANSWERS = 8
_MAX_GATHERED_VALUES = 2**18  # more would leave the processor's cache
_MODEL_FEATURES = 10


def calibration_inputs(links: Links, shortlist: Shortlist) -> tuple[Ids, Inputs]:
    """The model's best few [B, P], and their description."""
    ids = shortlist.ids[:, :CALIBRATED_DEPTH]
    gaps = _gaps(ids, shortlist.scores[:, :CALIBRATED_DEPTH])
    context = _context(links, shortlist)
    return ids, Inputs(shortlist.relations, context, gaps[:, :, None], _present(ids, ids))


class PoolInputs:
    def __init__(self, links: Links, rules: Rules, table: Floats, width: int) -> None:
        """The first `width` columns of `table` are the entities' vectors, without a bias."""
        self._links, self._table, self._width = links, table, width
        self._norms = np.sqrt(np.einsum("ed,ed->e", table[:, :width], table[:, :width])).clip(1e-9)
        self._paths = PathFeatures(links, rules)

    def __call__(self, shortlist: Shortlist) -> tuple[Ids, Inputs]:
        """The pool [B, P], which is the model's best and then the rules', and its description."""
        entities, relations, excluded, vectors, *_ = shortlist
        ids = np.full((len(entities), POOL_SIZE), NO_ENTITY)
        ids[:, :POOL_DEPTH] = shortlist.ids[:, :POOL_DEPTH]
        features = np.zeros((*ids.shape, FEATURE_COUNT + _MODEL_FEATURES), np.float32)
        self._paths.fill(entities, relations, excluded, ids, features)

        answers, has_answers = self._links.some_answers(entities, relations, _COMPARED_ANSWERS)
        scores, cosines = self._compare(ids, vectors, np.column_stack([entities, answers]))
        scores[:, :POOL_DEPTH] = shortlist.scores[:, :POOL_DEPTH]
        usual = (self._table[answers] @ vectors[:, :, None]).mean(axis=1)  # [B, 1]
        gaps, present = _gaps(ids, scores), _present(ids, ids[:, :POOL_DEPTH])
        weights = np.exp(gaps) * present[:, :-1]
        ranks = np.arange(POOL_SIZE).clip(max=POOL_DEPTH)
        scores = np.where(present[:, :-1], scores, 0)
        columns = (
            cosines[:, 0],
            cosines[:, 1:].mean(axis=1) * has_answers[:, None],
            cosines[:, 1:].max(axis=1) * has_answers[:, None],
            (scores - usual) * has_answers[:, None],
            self._norms[ids],
            ranks == POOL_DEPTH,
            np.log1p(ranks),
            weights / weights.sum(axis=1, keepdims=True).clip(1),
            scores,
            gaps,
        )
        for at, column in enumerate(columns, FEATURE_COUNT):
            features[:, :, at] = column
        return ids, Inputs(relations, _context(self._links, shortlist), features, present)

    def _compare(self, ids: Ids, vectors: Floats, others: Ids) -> tuple[Floats, Floats]:
        """The scores [B, P] of `ids`, and their cosines [B, N, P] with `others` [B, N]."""
        probes = np.concatenate([vectors[:, None], self._table[others]], axis=1)
        probes[:, 1:, self._width :] = 0
        products = np.empty((*probes.shape[:2], ids.shape[1]), np.float32)
        step = max(1, _MAX_GATHERED_VALUES // (ids.shape[1] * self._table.shape[1]))
        for start in range(0, len(ids), step):
            rows = slice(start, start + step)
            np.matmul(probes[rows], self._table[ids[rows]].swapaxes(1, 2), out=products[rows])
        norms = self._norms[others][:, :, None] * self._norms[ids][:, None]
        return products[:, 0], products[:, 1:] / norms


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
