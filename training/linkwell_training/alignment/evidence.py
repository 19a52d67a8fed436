"""Finds each left entity's candidates, and describes how well each fits the matches so far."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from linkwell_core.arrays import Floats, Ids
from linkwell_core.graph.adjacency import enumerate_runs
from linkwell_training.alignment.matching import OnChunk, best_columns, chunks
from linkwell_training.alignment.neighbourhoods import Neighbourhoods, Sparse, sparse_of, unit_rows

_LABEL_WIDTH = 256
_PROFILE_WIDTH = 96
_MAX_ROLE_PAIRS = 2**20
# Candidates are found by a sum of cosines with these weights; shared roles count 1.
_NEIGHBOURS_WEIGHT = 0.5
_VECTOR_WEIGHTS = (0.25, 0.0, 0.2, 0.2)  # two steps, three steps, relations, the cell

Graphs = tuple[Neighbourhoods, Neighbourhoods]
Vectors = tuple[Floats, Floats]  # a unit vector for each entity of each side


@dataclass(frozen=True)
class Evidence:
    left: Ids  # [F]
    candidates: Ids  # [F, K]
    features: torch.Tensor  # [F, K, C]; the first is the sum that found the candidates


def gather_evidence(
    graphs: Graphs,
    matches: Sparse,
    free: tuple[Ids, Ids],
    cell: Vectors | None,
    rng: np.random.Generator,
    on_chunk: OnChunk,
) -> Evidence:
    """`matches` [left, right] holds the chance of each pair, which is 1 for a seed."""
    left, right = graphs
    relations = _relation_likeness(graphs, matches)
    overlaps = [
        _Overlap(left.neighbours[free[0]], matches, right.neighbours[free[1]]),
        _Overlap(
            left.roles[free[0]], _role_likeness(graphs, matches, relations), right.roles[free[1]]
        ),
    ]
    vectors = [*_spread_labels(graphs, matches, rng), _relation_profiles(graphs, relations)]
    blocks = [
        [torch.from_numpy(side[ids]) for side, ids in zip(pair, free, strict=True)]
        for pair in ([*vectors, cell] if cell else vectors)
    ]
    weighted = [(block, w) for block, w in zip(blocks, _VECTOR_WEIGHTS, strict=False) if w]
    queries = torch.cat([block[0] * weight for block, weight in weighted], dim=1)
    table = torch.cat([block[1] for block, _ in weighted], dim=1)

    places, cosines = [], []
    for rows in chunks(len(queries), len(table), on_chunk):
        shared = [overlap.cosines(rows) for overlap in overlaps]
        total = torch.addmm(shared[1], queries[rows], table.T).add_(
            shared[0], alpha=_NEIGHBOURS_WEIGHT
        )
        best = best_columns(total)
        columns = [scores.gather(1, best) for scores in (total, *shared)]
        columns += [(other[best] @ own[rows, :, None])[..., 0] for own, other in blocks]
        places.append(best)
        cosines.append(torch.stack(columns, dim=2))
    candidates = free[1][torch.cat(places).numpy()]
    features = _with_counts(torch.cat(cosines), graphs, matches, free[0][:, None], candidates)
    return Evidence(free[0], candidates, features)


class _Overlap:
    """Cosines between the sparse rows of two sides, whose columns are alike by `likeness`."""

    def __init__(self, left: Sparse, likeness: Sparse, right: Sparse) -> None:
        left, right = (m * (m.power(2).sum(axis=1) ** -0.5)[:, None] for m in (left, right))
        self._left, self._right = (left @ likeness).tocsr(), right.T.tocsr()

    def cosines(self, rows: slice) -> torch.Tensor:
        return torch.from_numpy((self._left[rows] @ self._right).toarray())


def _relation_likeness(graphs: Graphs, matches: Sparse) -> Sparse:
    """From 0 to 1: how often a left and a right relation link the same two entities."""
    left, right = graphs
    partners, chances = matches.argmax(axis=1), matches.max(axis=1).toarray()
    entities, relations, others = left.links.T
    ends = partners[entities] * right.size + partners[others]
    right_ends = right.links[:, 0] * right.size + right.links[:, 2]
    distinct, rows = np.unique(np.concatenate([ends, right_ends]), return_inverse=True)
    weights = chances[entities] * chances[others]
    on_left = sparse_of(weights, rows[: len(ends)], relations, (len(distinct), left.relation_count))
    on_right = sparse_of(
        1, rows[len(ends) :], right.links[:, 1], (len(distinct), right.relation_count)
    )
    together = on_left.T @ on_right
    by_row, by_column = ((together.sum(axis=axis) + 1) ** -0.5 for axis in (1, 0))
    return sparse.csr_array(together * by_row[:, None] * by_column)


def _role_likeness(graphs: Graphs, matches: Sparse, relations: Sparse) -> Sparse:
    """Two roles are alike if their neighbours match and their relations are alike."""
    left, right = graphs
    pairs = matches.tocoo()
    pair, place = enumerate_runs(np.diff(left.role_starts)[pairs.row])
    left_roles, chances = left.role_starts[pairs.row[pair]] + place, pairs.data[pair]
    starts, counts = right.role_starts[pairs.col[pair]], np.diff(right.role_starts)[pairs.col[pair]]
    # Two hubs have millions of pairs of roles, of which few are alike at all.
    found = []
    for part in np.array_split(np.arange(len(pair)), 1 + counts.sum() // _MAX_ROLE_PAIRS):
        at, place = enumerate_runs(counts[part])
        own, other = left_roles[part[at]], starts[part[at]] + place
        alike = np.sqrt(relations[left.role_relations[own], right.role_relations[other]])
        found.append([values[alike > 0] for values in (chances[part[at]] * alike, own, other)])
    values, rows, columns = map(np.concatenate, zip(*found, strict=True))
    return sparse_of(values, rows, columns, (len(left.role_relations), len(right.role_relations)))


def _spread_labels(graphs: Graphs, matches: Sparse, rng: np.random.Generator) -> list[Vectors]:
    """Give each match one random vector, and spread those through both graphs."""
    labels = rng.standard_normal((graphs[0].size, _LABEL_WIDTH), np.float32)
    left = graphs[0].spread(labels * matches.sum(axis=1)[:, None])
    return list(zip(left, graphs[1].spread(matches.T @ labels), strict=True))


def _relation_profiles(graphs: Graphs, relations: Sparse) -> Vectors:
    """The relations that each entity has, in a space where alike relations are near."""
    pairs = relations.tocoo()
    places, values = torch.from_numpy(np.stack(pairs.coords)), torch.from_numpy(pairs.data)
    likeness = torch.sparse_coo_tensor(places, values, pairs.shape, check_invariants=False)
    left, strengths, right = torch.svd_lowrank(likeness, min(_PROFILE_WIDTH, *pairs.shape))
    bases = [(basis * strengths.sqrt()).numpy() for basis in (left, right)]
    return unit_rows(graphs[0].relations @ bases[0]), unit_rows(graphs[1].relations @ bases[1])


def _with_counts(
    cosines: torch.Tensor, graphs: Graphs, matches: Sparse, left: Ids, right: Ids
) -> torch.Tensor:
    """Add what a cosine hides: how much is shared, how much should be but is not, and degrees."""

    def per_pair(values: list[Floats]) -> list[torch.Tensor]:
        sides = np.broadcast_arrays(values[0][left], values[1][right])
        return [torch.tensor(side) for side in sides]

    squares = [graph.neighbours.power(2) for graph in graphs]
    sizes = per_pair([square.sum(axis=1) for square in squares])
    matched = per_pair([s @ matches.sum(axis=1 - side) for side, s in enumerate(squares)])
    degrees = per_pair([graph.log_degrees for graph in graphs])
    shared = cosines[..., 1] * (sizes[0] * sizes[1]).sqrt()
    counts = [
        *((cosines[..., at] + 0.01).log() / 3 for at in (1, 2)),
        shared.log1p(),
        shared / (matched[0] * matched[1] + 0.01).sqrt(),
        *((side - shared).relu().log1p() for side in matched),
        *(side / 2 for side in degrees),
        (degrees[0] - degrees[1]).abs(),
    ]
    return torch.cat([cosines, torch.stack(counts, dim=2)], dim=2)
