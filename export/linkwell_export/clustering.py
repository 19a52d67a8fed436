"""Divides a table's rows into lists that queries score alike."""

import math

import numpy as np

from linkwell_core.arrays import Floats
from linkwell_core.bundle import Lists
from linkwell_serving.runtime import faiss

_ROWS_PER_CENTROID = 64  # in the sample that is clustered
_ROUNDS = 10
_ROWS_AT_ONCE = 2**16


def cluster(table: Floats, queries: Floats) -> Lists:
    """Two rows are near if `queries` [N, D] give them like scores, whatever else parts them."""
    count, width = round(2 * math.sqrt(len(table))), table.shape[1]
    strengths, axes = np.linalg.eigh(queries.T.astype(np.float64) @ queries / len(queries))
    stretch = (axes * np.sqrt(strengths.clip(0))).astype(np.float32)
    sample = np.random.default_rng(0).permutation(len(table))[: count * _ROWS_PER_CENTROID]
    means = faiss().Kmeans(width, count, niter=_ROUNDS, min_points_per_centroid=1)
    means.train(table[np.sort(sample)] @ stretch)
    parts = (table[at : at + _ROWS_AT_ONCE] for at in range(0, len(table), _ROWS_AT_ONCE))
    members = np.concatenate([means.assign(part @ stretch)[1] for part in parts])
    members = np.unique_inverse(members).inverse_indices
    sums = np.stack([np.bincount(members, column) for column in table.T], axis=1)
    return Lists(members, (sums / np.bincount(members)[:, None]).astype(np.float32))
