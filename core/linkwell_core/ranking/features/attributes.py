"""A candidate's attributes, and how they compare with those at the query's other end."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask, SmallIds
from linkwell_core.graph.links import Links, answers_of, reciprocal_of
from linkwell_core.ranking.candidates import Candidates
from linkwell_core.ranking.features.block import SHARE, FeatureBlock, put
from linkwell_core.side.attributes import Attributes
from linkwell_core.side.columns import CATEGORY, DATE, NUMBER, PLACE
from linkwell_core.side.rows import Rows, row_at
from linkwell_core.system.compiling import compiled, inlined

_COMPARED = 32  # known answers, or entities that have the candidate as one
_OF_A_NUMBER = "quantile", "own_quantile", "nearness"
# `known` compares the candidate with the query's answers, and `holders` compares the query's
# entity with those that have the candidate for an answer.
_FEATURES = {
    NUMBER: _OF_A_NUMBER,
    DATE: _OF_A_NUMBER,
    CATEGORY: ("is_same", "known_share", "holders_share", "log_habit"),
    PLACE: ("has_both", "nearness", "nearest_known", "mean_known", "nearest_holder", "mean_holder"),
}
_NEAREST = 0.01  # of a number's usual gap; any nearer counts the same
_FAR_KM, _NEAR_KM = 20_000, 0.1


class AttributeValues(FeatureBlock):
    """A feature is 0 where a value is missing."""

    prefix = "attribute_"

    @classmethod
    def names_for(cls, attributes: Attributes) -> tuple[str, ...]:
        kinds = enumerate(column.kind for column in attributes.columns)
        return tuple(f"{cls.prefix}{at}_{name}" for at, kind in kinds for name in _FEATURES[kind])

    @cached_property
    def own_names(self) -> tuple[str, ...]:
        assert self.side.attributes
        return self.names_for(self.side.attributes)

    def fill(self, candidates: Candidates, found: Floats) -> None:
        attributes = self.side.attributes
        assert attributes
        kinds = np.array([column.kind for column in attributes.columns])
        gaps = np.full((5, len(kinds), *candidates.ids.shape), np.nan, np.float32)
        layout = attributes.starts, kinds == CATEGORY, (kinds == CATEGORY) | (kinds == PLACE)
        queries = candidates.entities, candidates.relations
        _measure(self.links, attributes.rows, *layout, *queries, candidates.ids, gaps)
        put(found, self._features(attributes, candidates, gaps))
        found[np.isnan(found)] = 0

    def _features(
        self, attributes: Attributes, candidates: Candidates, gaps: Floats
    ) -> Iterator[Floats]:
        rows, asking = map(attributes.rows.at, (candidates.ids, candidates.entities[:, None]))
        for at, column in enumerate(attributes.columns):
            own, first = gaps[:, at], attributes.starts[at]
            if column.kind == PLACE:
                yield own[0] >= 0
                yield from np.log(_FAR_KM / (own + _NEAR_KM))
            elif column.kind == CATEGORY:
                yield from (1 - 2 * own[0], *(1 - own[[2, 4]]))
                habits = attributes.habits(self.knowledge.base, at)
                codes = np.fmin(rows[..., first], habits.shape[1] - 1).astype(np.int64)
                reciprocals = self.knowledge.reciprocals(candidates.relations)
                yield np.log(1 + SHARE * habits[reciprocals[:, None], codes])
            else:
                yield from (column.placed(values[..., first]) for values in (rows, asking))
                yield -np.log(own[0] / column.usual_gap + _NEAREST)


@compiled
def _measure(
    links: Links,
    rows: Rows,
    starts: Ids,
    is_category: Mask,
    is_compared: Mask,
    entities: Ids,
    relations: Ids,
    ids: Ids,
    gaps: Floats,
) -> None:
    """[5, K, B, P]: between the two ends; then the least and the mean, for known and holders."""
    for row in range(len(ids)):
        own = row_at(rows, entities[row])
        known = answers_of(links, entities[row], relations[row])
        reciprocal = reciprocal_of(links, relations[row])
        for place in range(ids.shape[1]):
            theirs = row_at(rows, ids[row, place])
            holders = answers_of(links, ids[row, place], reciprocal)
            for column in range(len(is_category)):
                span, found = (starts[column], starts[column + 1]), gaps[:, column, row, place]
                most = np.float32(1 if is_category[column] else np.inf)
                found[0] = _gap(own, theirs, span, most)
                if is_compared[column]:
                    found[1], found[2] = _gaps_to(rows, known, theirs, span, most)
                    found[3], found[4] = _gaps_to(rows, holders, own, span, most)


@inlined
def _gap(left: Floats, right: Floats, span: tuple[int, int], most: np.float32) -> np.float32:
    total = np.float32(0)
    for at in range(span[0], span[1]):
        total += (left[at] - right[at]) ** 2
    return most if total > most else np.sqrt(total)


@inlined
def _gaps_to(
    rows: Rows, others: SmallIds, own: Floats, span: tuple[int, int], most: np.float32
) -> tuple[np.float32, np.float32]:
    least, total, count = np.float32(np.inf), np.float32(0), np.float32(0)
    for one in range(0, len(others), 1 + len(others) // _COMPARED):
        theirs = row_at(rows, np.int64(others[one]))
        gap = _gap(own, theirs, span, most)
        if gap >= 0:  # and so not NaN
            least, total, count = min(least, gap), total + gap, count + np.float32(1)
    return least if count else np.float32(np.nan), total / count
