"""Room for compiled code to work in, which it cannot allocate itself."""

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

_threads = threading.local()


def zeroed(count: int, kind: type[np.generic]) -> NDArray[Any]:
    """This thread's array of at least `count` zeros. Whoever changes one must put it back."""
    arrays = vars(_threads)
    if len(arrays.get(kind.__name__, ())) < count:
        arrays[kind.__name__] = np.zeros(count + count // 8, kind)  # for entities to come
    zeros: NDArray[Any] = arrays[kind.__name__]
    return zeros
