"""Divides a table's rows into lists that queries score alike, and finds the queries that do not."""

import math

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.bundle.contents import Lists
from linkwell_core.ranking.top_k import NO_ENTITY
from linkwell_export.approximate.narrowing import Directions, second_moment
from linkwell_serving.backends.inverted import quadratic_form
from linkwell_serving.backends.runtime import faiss

ROW_COST = 8  # of a row in a list, in rows of the exact scan
_LISTS_PER_ROOT = 8  # of the number of rows
_ROWS_PER_CENTROID = 40  # in the sample that is clustered
_ROUNDS = 8
_KEPT_VARIANCE = 0.98  # of the scores; clustering skips the directions that hold the rest
_ROWS_AT_ONCE = 2**16
_STRAY_SHARES = np.arange(21) / 100
_PLANNED_RECALL = 0.997  # above what export asks, since re-ranking reads deeper than the top 10


def cluster(table: Floats, queries: Floats) -> tuple[Ids, Floats]:
    """Each row's list, and the centroids. Rows are near if `queries` give them like scores."""
    count = min(round(_LISTS_PER_ROOT * math.sqrt(len(table))), len(table) // _ROWS_PER_CENTROID)
    sample = np.random.default_rng(0).permutation(len(table))[: count * _ROWS_PER_CENTROID]
    rows = table[np.sort(sample)]
    stretch = Directions(rows, queries).stretch(_KEPT_VARIANCE)
    means = faiss().Kmeans(stretch.shape[1], count, niter=_ROUNDS, min_points_per_centroid=1)
    means.train(rows @ stretch)
    parts = (table[at : at + _ROWS_AT_ONCE] for at in range(0, len(table), _ROWS_AT_ONCE))
    members = np.concatenate([means.assign(part @ stretch)[1] for part in parts])
    members = np.unique_inverse(members).inverse_indices
    sums = np.stack([np.bincount(members, column) for column in table.T], axis=1)
    return members, (sums / np.bincount(members)[:, None]).astype(np.float32)


def planned(
    table: Floats, members: Ids, centroids: Floats, queries: Floats, best: Ids
) -> tuple[Lists, int]:
    """The cheapest lists and probes that find nearly all of the `best` [N, K] of `queries`.

    The lists explain little of some queries' scores, typically those of rare relations. Scanning
    the whole table for these strays costs less than probing further for everyone.
    """
    sample = slice(None, None, 1 + len(table) // _ROWS_AT_ONCE)
    rows = table[sample]
    within = second_moment(rows - centroids[members[sample]])
    whole = second_moment(rows - rows.mean(axis=0))
    unexplained = quadratic_form(within, queries) / quadratic_form(whole, queries).clip(1e-30)
    places = np.stack(
        [
            (scores > scores[members[ids], None]).sum(axis=1) * (ids != NO_ENTITY)
            for scores, ids in zip(queries @ centroids.T, best, strict=True)
        ]
    )
    plans = []
    for share in _STRAY_SHARES:
        limit = np.quantile(unexplained, 1 - share)
        needed = places * (unexplained <= limit)[:, None]
        probes = 1 + int(np.quantile(needed, _PLANNED_RECALL))
        plans.append((share + ROW_COST * probes / len(centroids), probes, limit))
    _, probes, limit = min(plans)
    return Lists(members, centroids, (within - limit * whole).astype(np.float32)), probes
