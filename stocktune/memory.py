"""Overruling Python's garbage collector and the C allocator, where their habits are dear."""

import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collection() -> Iterator[None]:
    """For imports and short commands. They make next to no garbage, yet the collector would search their objects
    many times, then and later. Only for a process of our own: what exists at the end is never collected."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def return_freed_memory() -> None:
    """glibc would keep it for this process."""
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)
