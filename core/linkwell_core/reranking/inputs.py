"""What the networks read of a shortlist, for fitting and for serving alike.

A stored network was fitted on exactly these numbers: a change needs a new format version.
"""

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask, row_norms
from linkwell_core.graph.links import Links
from linkwell_core.native.library import FEATURE_COUNT, library
from linkwell_core.paths.features import PathFeatures
from linkwell_core.ranking.top_k import NO_ENTITY, Shortlist
from linkwell_core.reranking.networks import Inputs
from linkwell_core.rules.rules import Rules

CALIBRATED_DEPTH = 16
POOL_DEPTH = 96  # the model's share of the pool
POOL_SIZE = 128
_COMPARED_ANSWERS = 8
POOL_FEATURES = FEATURE_COUNT + 10  # of paths, and of the model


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
        self._norms = row_norms(table[:, :width])
        self._paths = PathFeatures(links, rules)

    def __call__(self, shortlist: Shortlist) -> tuple[Ids, Inputs]:
        """The pool [B, P], which is the model's best and then the rules', and its description."""
        entities, relations, excluded, vectors, *_ = shortlist
        ids = np.full((len(entities), POOL_SIZE), NO_ENTITY)
        ids[:, :POOL_DEPTH] = shortlist.ids[:, :POOL_DEPTH]
        features = np.zeros((*ids.shape, POOL_FEATURES), np.float32)
        self._paths.fill(entities, relations, excluded, ids, features)

        answers, has_answers = self._links.some_answers(entities, relations, _COMPARED_ANSWERS)
        answers[~has_answers] = NO_ENTITY
        scores = np.ascontiguousarray(shortlist.scores[:, :POOL_DEPTH])
        assert vectors.shape[1] == self._table.shape[1] >= self._width
        library().compare_pools(
            *(self._table, self._table.shape[1], self._width, self._norms),
            *(len(ids), entities, vectors, _COMPARED_ANSWERS, answers),
            *(POOL_SIZE, ids, POOL_DEPTH, scores, POOL_FEATURES, features),
        )
        present = _present(ids, ids[:, :POOL_DEPTH])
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
    answers = links.graph.answer_counts(shortlist.entities, shortlist.relations)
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
