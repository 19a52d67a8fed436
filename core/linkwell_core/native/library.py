"""The compiled functions. ctypes frees the GIL, and each array's type is checked on its way in."""

import ctypes
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkwell_core.errors import SetupError

MAX_LENGTH = 5  # of a rule's body
NONE = -1  # pads a body, or a pool of candidates
FEATURE_COUNT = 26
_FILE = Path(__file__).with_name("libnative.so")


class LinkArrays(ctypes.Structure):
    """`Links` in walk.hpp: two counts, and the addresses of six arrays."""

    _fields_ = (("counts", ctypes.c_int64 * 2), ("addresses", ctypes.c_void_p * 6))


class CodeArrays(ctypes.Structure):
    """`Codes` in scan.cpp: a table's shape, a register's bits, and five arrays' addresses."""

    _fields_ = (("sizes", ctypes.c_int64 * 3), ("addresses", ctypes.c_void_p * 5))


class NetworkArrays(ctypes.Structure):
    """`Network` in reranking.cpp: three widths, and the addresses of nine arrays."""

    _fields_ = (("widths", ctypes.c_int64 * 3), ("addresses", ctypes.c_void_p * 9))


def _array(dtype: type) -> Any:
    return np.ctypeslib.ndpointer(dtype, flags="C_CONTIGUOUS")


_LINKS, _CODES, _INT = ctypes.POINTER(LinkArrays), ctypes.POINTER(CodeArrays), ctypes.c_int64
_I32, _I64, _F32, _F64 = map(_array, (np.int32, np.int64, np.float32, np.float64))
_RULES, _QUERIES = (_I64, _I32, _F32, _F32), (_INT, _I64, _I64, _I64, _I64)
_SHORTLISTS, _TABLE = (_INT, _I64, _F32), (_F32, _INT, _INT, _F32)
_NETWORK = ctypes.POINTER(NetworkArrays)
# The result, and then the arguments.
_SIGNATURES = {
    "feature_count": (ctypes.c_int,),
    "propose_bodies": (None, _LINKS, _INT, _INT, _I64, _I64, _INT, _INT, _I32),
    "try_bodies": (None, _LINKS, _INT, _INT, _I32, _INT, _I64, _I64, _INT, _F64),
    "count_rules": (None, _LINKS, _INT, _I64, _I32, _I64, _I64, _INT, _INT, _I64),
    "describe_pools": (None, _LINKS, *_RULES, _INT, *_QUERIES, _INT, _I64, _INT, _F32),
    "find_paths": (_INT, _LINKS, _INT, _INT, _INT, _I32, _INT, _INT, _I64, _I32),
    "compare_pools": (None, *_TABLE, _INT, _I64, _F32, _INT, _I64, _INT, _I64, *(_INT, _F32) * 2),
    "judge_pools": (None, _NETWORK, _INT, _F32, _F32, _INT, _F32, _array(np.bool_), _F32),
    "scan_bits": (ctypes.c_int,),
    "encode_rows": (ctypes.c_bool, _CODES, _F32),
    "scan": (None, _CODES, _INT, _F32, _I64, _I64, *_SHORTLISTS),
    "rescore": (None, _F32, _INT, _INT, _F32, _INT, _I64, *_SHORTLISTS),
}


@cache
def library() -> ctypes.CDLL:
    """The functions trust their ids and shapes, so callers check any that come from a file."""
    try:
        loaded = ctypes.CDLL(str(_FILE))
        for name, (result, *arguments) in _SIGNATURES.items():
            getattr(loaded, name).restype, getattr(loaded, name).argtypes = result, arguments
    except (OSError, AttributeError) as error:
        raise SetupError(
            f"cannot load linkwell's compiled part ({error}); install linkwell again with pip"
        ) from error
    if loaded.feature_count() != FEATURE_COUNT:
        raise SetupError(f"{_FILE} is from another version; install linkwell again with pip")
    return loaded


def addresses(*arrays: NDArray[Any]) -> tuple[int, ...]:
    """The caller keeps the arrays alive."""
    assert all(array.flags.c_contiguous for array in arrays)
    return tuple(array.ctypes.data for array in arrays)
