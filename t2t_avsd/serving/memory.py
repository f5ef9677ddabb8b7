"""Gives the memory that a decoder has freed back to the system."""

import contextlib
import ctypes
import platform
from collections.abc import Iterator

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@contextlib.contextmanager
def given_back() -> Iterator[None]:
    """Each video has new threads, and glibc would keep the most that any thread's pool has held."""
    try:
        yield
    finally:
        if _GLIBC:
            _GLIBC.malloc_trim(0)
