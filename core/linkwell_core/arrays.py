"""Array types. Shapes use B for batch, E entities, R relations, D width, K results, N facts."""

from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

Ids = NDArray[np.int64]
SmallIds = NDArray[np.int32]
Floats = NDArray[np.float32]
Ranks = NDArray[np.float64]
Mask = NDArray[np.bool_]
Pairs = tuple[Ids, Ids]  # the row of a query in its batch, and an entity; sorted


def row_norms(vectors: Floats) -> Floats:
    """Kept above zero, and computed without a copy of `vectors`."""
    norms: Floats = np.sqrt(np.einsum("ed,ed->e", vectors, vectors)).clip(1e-9)
    return norms


def read_only(table: NDArray[Any]) -> NDArray[Any]:
    """As a mapped table is, so that the same compiled code serves both."""
    if table.flags.writeable:
        table = table.view()
        table.flags.writeable = False
    return table


def pack_arrays(arrays: dict[str, NDArray[Any]]) -> bytes:
    """Safetensors bytes. The library ignores strides, so a view must be copied first."""
    return safetensors.numpy.save({name: np.ascontiguousarray(a) for name, a in arrays.items()})


def group_of(arrays: dict[str, Any], group: str) -> dict[str, Any]:
    """Those that are stored as `group/name`, by name."""
    return {key.split("/")[1]: own for key, own in arrays.items() if key.startswith(f"{group}/")}
