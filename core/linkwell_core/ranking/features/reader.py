"""Runs the blocks that have some features, and lays those out as a network reads them."""

from itertools import accumulate, pairwise

import numpy as np

from linkwell_core.arrays import Floats, Ids
from linkwell_core.errors import InputError
from linkwell_core.graph.knowledge import Knowledge
from linkwell_core.ranking.candidates import Candidates
from linkwell_core.ranking.features import BLOCKS
from linkwell_core.ranking.scorer import Scorer
from linkwell_core.side.information import SideInformation
from linkwell_core.system.compiling import compiled


class Reader:
    """Threads may share it."""

    def __init__(
        self, names: tuple[str, ...], scorer: Scorer, knowledge: Knowledge, side: SideInformation
    ) -> None:
        blocks = [kind(scorer, knowledge, side) for kind in BLOCKS if any(map(kind.gives, names))]
        given = [name for block in blocks for name in block.own_names]
        if unknown := set(names).difference(given):
            raise InputError(f"the model reads the feature {min(unknown)!r}; upgrade linkwell")
        bounds = pairwise(accumulate((len(block.own_names) for block in blocks), initial=0))
        self._blocks = [(block, slice(*own)) for block, own in zip(blocks, bounds, strict=True)]
        logged = {name: scale for block in blocks for name, scale in block.logged.items()}
        rows = {name: at for at, name in enumerate(given)}
        self._logged = np.array([rows[name] for name in logged], np.int64)
        self._scales = np.array([*logged.values()], np.float32)
        rows |= {name: len(given) + at for at, name in enumerate(logged)}
        self._rows, self._first_log = np.array([rows[name] for name in names]), len(given)

    def of_candidates(self, candidates: Candidates) -> Floats:
        """[B, P, F]."""
        return self._read(candidates, candidates.ids.shape)

    def of_queries(self, candidates: Candidates) -> Floats:
        """[B, F]."""
        return self._read(candidates, (len(candidates.ids), 1))[:, 0]

    def _read(self, candidates: Candidates, shape: tuple[int, ...]) -> Floats:
        found = np.zeros((self._first_log + len(self._logged), *shape), np.float32)
        for block, rows in self._blocks:
            block.fill(candidates, found[rows])
        logs = found[self._first_log :]
        _lift(found, self._logged, self._scales, logs)
        np.log(logs, out=logs)  # NumPy's takes many at once, which Numba's does not
        features = np.empty((*shape, len(self._rows)), np.float32)
        _interleave(found, self._rows, features)
        return features


@compiled
def _lift(found: Floats, rows: Ids, scales: Floats, lifted: Floats) -> None:
    for one in range(len(rows)):
        for query in range(found.shape[1]):
            values, own, scale = found[rows[one], query], lifted[one, query], scales[one]
            for place in range(len(values)):
                own[place] = np.float32(1) + scale * values[place]


@compiled
def _interleave(found: Floats, rows: Ids, features: Floats) -> None:
    for query in range(len(features)):
        for one in range(len(rows)):
            values = found[rows[one], query]
            for place in range(len(values)):
                features[query, place, one] = values[place]
