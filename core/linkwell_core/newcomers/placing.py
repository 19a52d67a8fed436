"""Gives a new entity a row from its facts, for any model.

Each neighbour's query vector says what it expects at the other end of their link. A linear map
turns the mean of those, and the entity's counts of relations, into a first guess. It is fitted to
give the learnt entities their own rows. With enough facts, the guess is then refined.

A row depends only on the entity's facts as they are, so every server comes to the same one.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from linkwell_core.arrays import Floats, Ids, Mask, group_of
from linkwell_core.graph.adjacency import enumerate_runs
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.graph.sorting import run_starts
from linkwell_core.newcomers.refining import Refiner, Wishes
from linkwell_core.ranking.scorer import Scorer

REFINED_FROM = 16  # facts
_MAX_NEIGHBOURS, _MAX_FITTED_NEIGHBOURS = 64, 24  # that are asked
_CROWD_EXPONENT = -0.25  # a neighbour with many such links says less about each
_MAX_COUNTED = 512  # relations and reciprocals: those that most entities have
_SAMPLED, _SAMPLES_PER_ENTITY = 2500, 4
_RIDGE = 10
_DEGREE_WEIGHT, _CONSTANT = 3, 10  # large, so that the ridge leaves these two alone
_AT_ONCE = 256  # links, or entities


@dataclass(frozen=True)
class Placer:
    columns: Ids  # [2R]: each relation's among the counts, or -1
    weights: Floats  # [D + counts + 2, D]
    refiner: Refiner

    @classmethod
    def fitted(cls, scorer: Scorer, knowledge: Knowledge) -> Self:
        """Half of the sample keeps only some of its facts, as an entity does when it is new."""
        rng, count = np.random.default_rng(0), knowledge.entity_count
        columns = (-knowledge.base.holders).argsort(kind="stable").argsort()
        columns[columns >= _MAX_COUNTED] = -1
        entities = np.resize(rng.permutation(count), min(_SAMPLED, _SAMPLES_PER_ENTITY * count))
        parts = []
        for part in np.array_split(entities, 1 + len(entities) // _AT_ONCE):
            links, degrees = _numbered_links(knowledge, part)
            links = links[some_links(links[:, 0], degrees, rng)]
            parts.append(
                _described(scorer, knowledge, columns, links, len(part), _MAX_FITTED_NEIGHBOURS)[0]
            )
        features, rows = np.concatenate(parts, dtype=np.float64), scorer.rows(entities)
        ridge = np.full(features.shape[1], float(_RIDGE))
        ridge[: scorer.width] *= features[:, : scorer.width].var(axis=0).mean() + 1e-12
        weights = np.linalg.solve(features.T @ features + np.diag(ridge), features.T @ rows)
        refiner = Refiner.fitted(scorer, knowledge, rows - features @ weights)
        return cls(columns, weights.astype(np.float32), refiner)

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> Self:
        return cls(arrays["columns"], arrays["weights"], Refiner(**group_of(arrays, "refiner")))

    def to_arrays(self) -> dict[str, Any]:
        refiner = {f"refiner/{name}": own for name, own in vars(self.refiner).items()}
        return {"columns": self.columns, "weights": self.weights, **refiner}

    def rows(self, scorer: Scorer, knowledge: Knowledge, entities: Ids) -> Floats:
        """Of some of the entities that `knowledge` has as new."""
        parts = np.array_split(entities, 1 + len(entities) // _AT_ONCE)
        return np.concatenate([self._rows(scorer, knowledge, part) for part in parts])

    def fit(self, table: Floats, relation_count: int) -> bool:
        columns, width = self.columns, table.shape[1]
        floats = self.weights, *vars(self.refiner).values()
        return (
            columns.dtype == np.int64
            and columns.shape == (2 * relation_count,)
            and columns.min() >= -1
            and self.weights.shape == (width + columns.max() + 3, width)
            and self.refiner.fit(width)
            and all(own.dtype == np.float32 and np.isfinite(own).all() for own in floats)
        )

    def _rows(self, scorer: Scorer, knowledge: Knowledge, entities: Ids) -> Floats:
        links, _ = _numbered_links(knowledge, entities)
        features, wishes = _described(
            scorer, knowledge, self.columns, links, len(entities), _MAX_NEIGHBOURS
        )
        rows = features @ self.weights
        is_rich = np.bincount(wishes.owners, minlength=len(rows)) >= REFINED_FROM
        if is_rich.any():
            own = Wishes._make(column[is_rich[wishes.owners]] for column in wishes)
            own = own._replace(owners=is_rich.cumsum()[own.owners] - 1)
            rows[is_rich] = self.refiner.refined(rows[is_rich], own)
        return rows


def some_links(owners: Ids, degrees: Ids, rng: np.random.Generator) -> Mask:
    """Which to keep, of links with these sorted `owners`: all of every second owner's, and from one
    to all of the others', evenly on a logarithmic scale.
    """
    counts = np.where(
        rng.random(len(degrees)) < 0.5, degrees, (degrees + 1) ** rng.random(len(degrees))
    )
    is_kept = np.empty(len(owners), np.bool_)
    order = np.lexsort((rng.random(len(owners)), owners))
    is_kept[order] = enumerate_runs(degrees)[1] < counts.astype(np.int64)[owners]
    return is_kept


def _numbered_links(knowledge: Knowledge, entities: Ids) -> tuple[Ids, Ids]:
    """[N, 3], with each entity's place for its id; and how many each has."""
    links, degrees = knowledge.links.of_entities(entities), knowledge.links.degrees(entities)
    links[:, 0] = np.arange(len(entities)).repeat(degrees)
    return links, degrees


def _described(
    scorer: Scorer, knowledge: Knowledge, columns: Ids, links: Ids, count: int, most: int
) -> tuple[Floats, Wishes]:
    """The features [count, F] of the entities of numbered `links`, from up to `most` neighbours."""
    starts = np.flatnonzero(run_starts(links[:, 0] << 32 | links[:, 1]))
    sizes = np.diff(starts, append=len(links))
    counts = np.zeros((count, columns.max() + 3), np.float32)
    counts[links[starts, 0], columns[links[starts, 1]]] = np.log1p(sizes)  # -1 is written over next
    counts[:, -2] = _DEGREE_WEIGHT * np.log1p(np.bincount(links[:, 0], minlength=count))
    counts[:, -1] = _CONSTANT

    # Each relation gets its turn, and a large one gets more.
    groups, places = enumerate_runs(sizes)
    order = np.lexsort(((places + 0.5) / np.sqrt(sizes[groups]), links[:, 0]))
    order = order[~knowledge.is_new[links[order, 2]]]
    order = order[enumerate_runs(np.bincount(links[order, 0]))[1] < most]
    (owners, relations, neighbours), groups = links[order].T.copy(), groups[order]
    relations = knowledge.reciprocals(relations)
    vectors = np.empty((len(order), scorer.width), np.float32)
    for start in range(0, len(order), _AT_ONCE):
        own = slice(start, start + _AT_ONCE)
        vectors[own] = scorer.encode(neighbours[own], relations[own])

    weights = (1 + knowledge.base.links.answer_counts(neighbours, relations)) ** _CROWD_EXPONENT
    weights = (weights / (1 + np.bincount(owners, weights)[owners])).astype(np.float32)
    means, firsts = np.zeros((count, scorer.width), np.float32), np.flatnonzero(run_starts(owners))
    if len(firsts):
        means[owners[firsts]] = np.add.reduceat(vectors * weights[:, None], firsts)
    stands_for = (sizes[groups] / np.bincount(groups)[groups]).astype(np.float32)
    return np.hstack([means, counts]), Wishes(owners, vectors, stands_for)
