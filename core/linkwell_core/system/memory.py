"""Gives freed memory back to the system."""

import ctypes
import platform


def release_free_memory() -> None:
    """glibc keeps what a load's temporary arrays took, which can be a tenth of a server's size."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
