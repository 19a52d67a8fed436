"""The compiled functions of `native/`. ctypes checks each array's type, and frees the GIL."""

import ctypes
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from linkwell_core.errors import SetupError

MAX_LENGTH = 5  # of a rule's body
NONE = -1  # pads a body, or a pool of candidates
FEATURE_COUNT = 26
_FILE = Path(__file__).with_name("libpaths.so")


class LinkArrays(ctypes.Structure):
    """`Links` in walk.hpp: two counts, and the addresses of six arrays."""

    _fields_ = (("counts", ctypes.c_int64 * 2), ("addresses", ctypes.c_void_p * 6))


def _array(dtype: type) -> Any:
    return np.ctypeslib.ndpointer(dtype, flags="C_CONTIGUOUS")


_LINKS, _INT = ctypes.POINTER(LinkArrays), ctypes.c_int64
_I32, _I64, _F32, _F64 = map(_array, (np.int32, np.int64, np.float32, np.float64))
_RULES, _QUERIES = (_I64, _I32, _F32, _F32), (_INT, _I64, _I64, _I64, _I64)
_ARGUMENTS = {
    "propose_bodies": (_INT, _INT, _I64, _I64, _INT, _INT, _I32),
    "try_bodies": (_INT, _INT, _I32, _INT, _I64, _I64, _INT, _F64),
    "count_rules": (_INT, _I64, _I32, _I64, _I64, _INT, _INT, _I64),
    "describe_pools": (*_RULES, _INT, *_QUERIES, _INT, _I64, _INT, _F32),
    "find_paths": (_INT, _INT, _INT, _I32, _INT, _INT, _I64, _I32),
}


@cache
def library() -> ctypes.CDLL:
    """The functions trust their ids, so callers check any that come from a file."""
    try:
        loaded = ctypes.CDLL(str(_FILE))
    except OSError as error:
        raise SetupError(
            f"cannot load linkwell's compiled part ({error}); install linkwell again with pip"
        ) from error
    if loaded.feature_count() != FEATURE_COUNT:
        raise SetupError(f"{_FILE} is from another version; install linkwell again with pip")
    for name, arguments in _ARGUMENTS.items():
        getattr(loaded, name).argtypes = (_LINKS, *arguments)
        getattr(loaded, name).restype = _INT if name == "find_paths" else None
    return loaded
