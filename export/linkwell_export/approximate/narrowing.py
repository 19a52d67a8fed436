"""Finds the few directions in which a table's rows differ most, as its queries see them."""

from typing import Any

import numpy as np

from linkwell_core.arrays import Floats
from linkwell_core.bundle.contents import Narrowing

_SAMPLED_ROWS = 2**16
_LEAST_STRENGTH = 1e-6  # of a direction among the queries, beside the strongest


class Directions:
    """Along each, the queries have unit spread. The rows' spread falls from the first on."""

    def __init__(self, table: Floats, queries: Floats) -> None:
        rows = table[:: 1 + len(table) // _SAMPLED_ROWS]
        strengths, axes = np.linalg.eigh(second_moment(queries))
        roots = np.sqrt(strengths.clip(_LEAST_STRENGTH * strengths.max() + 1e-30))
        variances, turns = np.linalg.eigh(
            second_moment((rows - rows.mean(axis=0)) @ (axes * roots))
        )
        self.variances, turns = variances[::-1].clip(1e-30), turns[:, ::-1]
        self._of_rows, self._of_queries = axes * roots @ turns, axes / roots @ turns

    def stretch(self, kept_variance: float) -> Floats:
        """[D, d]: to a space where distance is the usual difference of two rows' scores."""
        width = 1 + self.variances.cumsum().searchsorted(kept_variance * self.variances.sum())
        return np.asarray(self._of_rows[:, :width], np.float32)

    def narrowing(self, width: int) -> Narrowing:
        """Rows and queries share each direction's spread, and a random turn evens out the columns,
        since 8 bits would lose the faint ones.
        """
        balance = self.variances[:width] ** 0.25
        turn = np.linalg.qr(np.random.default_rng(0).standard_normal((width, width))).Q
        maps = self._of_rows[:, :width] / balance, self._of_queries[:, :width] * balance
        return Narrowing(*(np.asarray(own @ turn, np.float32) for own in maps))


def second_moment(rows: Floats) -> Any:
    return rows.T.astype(np.float64) @ rows / len(rows)
