"""Writes a graph of any size, with skewed degrees and planted regularities, as one TSV file.

Entities have a type, a community and a Pareto-distributed weight. A relation joins two types. Its
heads are drawn by the root of their weight, and its tails by weight: from the head's community,
from its region, or from anywhere. Four relations lead to a few hubs instead, as gender or country
do, and three more follow rules.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from linkwell_core.graph.sorting import without_repeats

TYPES, RELATIONS = 4, 40
COMMUNITY, REGION = 500, 16_000  # in entities
NEARNESS = 0.8, 0.15, 0.05  # the shares of tails from the community, the region, and anywhere
PARETO_SHAPE, HUB_SHAPE = 1.1, 1.5
RULE_HOLDS = 0.8


def generate(entities: int, facts: int, seed: int = 0) -> np.ndarray:
    rng = np.random.default_rng(seed)
    weights = (1 + rng.pareto(PARETO_SHAPE, entities)).clip(max=entities / 100)
    # An entity's id gives its type and its place: id = place * TYPES + type.
    places = entities // TYPES
    by_type = weights[: places * TYPES].reshape(places, TYPES).T
    totals = np.pad(by_type.cumsum(), (1, 0))
    ranges = rng.integers(TYPES, size=RELATIONS)
    ranges[0] = 1  # so that relation 1, whose heads have type 1, can follow relation 0

    def drawn(heads: np.ndarray) -> np.ndarray:
        sizes = 1 / np.arange(2, RELATIONS // TYPES + 2)
        relations = (
            TYPES * rng.choice(len(sizes), len(heads), p=sizes / sizes.sum()) + heads % TYPES
        )
        spans = rng.choice([COMMUNITY // TYPES, REGION // TYPES, places], len(heads), p=NEARNESS)
        starts, offsets = heads // TYPES // spans * spans, ranges[relations] * places
        ends = np.minimum(starts + spans, places)
        points = rng.uniform(totals[offsets + starts], totals[offsets + ends])
        chosen = (totals.searchsorted(points, "right") - 1 - offsets).clip(max=ends - 1)
        hubs = (rng.zipf(HUB_SHAPE, len(heads)) * 7919 + relations) % places
        chosen = np.where(relations < RELATIONS - TYPES, chosen, hubs)
        return np.column_stack([heads, relations, chosen * TYPES + ranges[relations]])

    activity = np.sqrt(weights[: places * TYPES])
    others = np.sort(rng.choice(len(activity), facts, p=activity / activity.sum()))
    first, base = drawn(np.arange(len(activity))), drawn(others)
    base = base[rng.permutation(len(base))]
    early = np.concatenate([first, base[: int(0.8 * facts)]])

    def sample(relation: int) -> np.ndarray:
        own = early[early[:, 1] == relation]
        return own[rng.random(len(own)) < RULE_HOLDS]

    onward = np.full(entities, -1)
    steps = early[early[:, 1] == 1]
    onward[steps[:, 0]] = steps[:, 2]
    composed = sample(0)
    composed[:, 1], composed[:, 2] = RELATIONS, onward[composed[:, 2]]
    inverse, implied = sample(10)[:, ::-1].copy(), sample(11)
    inverse[:, 1], implied[:, 1] = RELATIONS + 1, RELATIONS + 2
    ruled = np.concatenate([composed[composed[:, 2] >= 0], inverse, implied])
    rows = np.concatenate([first, ruled, base])
    rows = without_repeats(rows[rows[:, 0] != rows[:, 2]])[:facts]
    names = rng.permutation(entities)  # so that the order of the names reveals nothing
    rows[:, 0], rows[:, 2] = names[rows[:, 0]], names[rows[:, 2]]
    return rows[rng.permutation(len(rows))]


def write(path: Path, rows: np.ndarray) -> None:
    columns = {
        role: pc.binary_join_element_wise(prefix, pa.array(ids).cast(pa.string()), "")
        for role, prefix, ids in zip(("head", "relation", "tail"), "ere", rows.T, strict=True)
    }
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    pyarrow.csv.write_csv(pa.table(columns), path, options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--entities", type=int, default=1_000_000)
    arguments = parser.parse_args()
    rows = generate(arguments.entities, 10 * arguments.entities)
    write(arguments.out, rows)
    degrees = np.bincount(rows[:, [0, 2]].ravel())
    print(
        f"{len(rows):,} facts, {np.count_nonzero(degrees):,} entities; degrees have a median of "
        f"{np.median(degrees):.0f} and a maximum of {degrees.max():,}"
    )


if __name__ == "__main__":
    main()
