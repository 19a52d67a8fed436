"""What the text model makes of a candidate, and how like its text is to others."""

import numpy as np

from linkwell_core.arrays import Floats, Ids, SmallIds
from linkwell_core.graph.links import Links, answers_of, reciprocal_of
from linkwell_core.ranking.candidates import Candidates
from linkwell_core.ranking.features.block import COUNT, FeatureBlock, put
from linkwell_core.ranking.table import dot
from linkwell_core.side.rows import Rows, row_at
from linkwell_core.side.sentences import CODES_PER_UNIT
from linkwell_core.system.compiling import compiled, inlined

_COMPARED = 6  # known answers, or entities that have the candidate as one
_SHARPNESS = 20  # about what turns the text model's cosines into its log odds


class TextSupport(FeatureBlock):
    names = (
        "text_score",
        "text_gap",
        "text_share",
        "log_text_rank",
        "has_text",
        "has_own_text",
        "text_cosine",
        "text_cosine_to_known",  # the highest, of the candidate with the query's answers
        "text_cosine_to_holders",  # and of the query's entity with those that have this answer
    )
    logged = dict.fromkeys(["log_text_rank"], COUNT)

    def fill(self, candidates: Candidates, found: Floats) -> None:
        text, ids, vectors = self.side.text, candidates.ids, candidates.text_vectors
        assert text is not None and vectors is not None
        scores, own = text.table.products(vectors, ids), text.vectors(candidates.entities)
        gaps = scores - scores.max(axis=1, keepdims=True)
        weights = np.exp(_SHARPNESS * gaps) * (scores != 0)
        columns = (
            scores,
            gaps,
            weights / np.maximum(weights.sum(axis=1, keepdims=True), 1),
            (-scores).argsort(axis=1, kind="stable").argsort(axis=1),
            scores != 0,
            np.count_nonzero(own, axis=1, keepdims=True) > 0,
            text.cosines(own, ids),
        )
        put(found[:-2], columns)
        queries = candidates.entities, candidates.relations
        _compare(self.links, text.sentences, *queries, ids, found[-2:])


@compiled
def _compare(
    links: Links, sentences: Rows, entities: Ids, relations: Ids, ids: Ids, found: Floats
) -> None:
    for row in range(len(ids)):
        known = answers_of(links, entities[row], relations[row])
        reciprocal = reciprocal_of(links, relations[row])
        for place in range(ids.shape[1]):
            holders = answers_of(links, ids[row, place], reciprocal)
            found[0, row, place] = _highest(sentences, ids[row, place], known)
            found[1, row, place] = _highest(sentences, entities[row], holders)


@inlined
def _highest(sentences: Rows, entity: int, others: SmallIds) -> np.float32:
    own = row_at(sentences, entity)
    best = np.float32(0)
    for one in range(0, len(others), 1 + len(others) // _COMPARED):
        theirs = row_at(sentences, np.int64(others[one]))
        best = max(best, dot(own, theirs))
    return best / np.float32(CODES_PER_UNIT**2)
