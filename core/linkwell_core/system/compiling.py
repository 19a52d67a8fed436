"""Compiles the inner loops with Numba, once for an install and a processor.

Compiled functions check no index, so callers check any id that comes from outside. They allocate
nothing and hold no lock, so threads run them side by side. This is the only file that knows Numba.
"""

import hashlib
import inspect
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching
from numba.core.dispatcher import Dispatcher

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, which lets them use vector instructions. Infinities keep their meaning.
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "no_cfunc_wrapper": True}

log = logging.getLogger(__name__)


def compiled(function: Function) -> Function:
    """For a function that Python calls. Give it the same types each time, or it compiles again."""
    dispatcher = numba.njit(function, nogil=True, _nrt=False, **_OPTIONS)
    dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """For a function that only compiled ones call."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(function, **options, **_OPTIONS))


def viewing(function: Function) -> Function:
    """The same, for one that returns part of an array, which a real call could not."""
    return cast(Function, numba.njit(function, inline="always", _nrt=False))


@cache
def _announce() -> None:
    log.info("Compiling linkwell's inner loops for this processor. Later starts reuse them.")


def _source_files(function: Any) -> set[str]:
    """Its own, and those of the compiled functions that it may call."""
    files = {inspect.getfile(function)}
    for value in function.__globals__.values():
        if isinstance(value, Dispatcher) and inspect.getfile(value.py_func) not in files:
            files |= _source_files(value.py_func)
    return files


class _Locator(caching.UserWideCacheLocator):  # type: ignore[misc]
    """Numba's own locators refuse a read-only install, and miss a change in a called file."""

    @classmethod
    def from_function(cls, py_func: Any, py_file: str) -> "_Locator":
        locator = cls(py_func, py_file)
        sources = sorted(Path(file).read_bytes() for file in _source_files(py_func))
        locator._digest = hashlib.sha256(b"".join(sources)).hexdigest()[:12]
        in_install = Path(py_file).with_name("__pycache__")
        if os.access(in_install.parent, os.W_OK) or any(in_install.glob(f"*-{locator._digest}.*")):
            locator._cache_path = str(in_install)
        return locator

    def get_disambiguator(self) -> str:
        return str(self._digest)


class _Storage(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Storage

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba's own method first imports the whole compiler, which stored code does not need.
        with suppress(OSError):
            if stored := self._load_overload(sig, target_context):
                return stored
        _announce()
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # with nowhere to write, each start compiles
            super().save_overload(sig, data)
