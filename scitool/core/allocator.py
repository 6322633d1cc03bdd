"""Helping glibc's allocator with a network's large, short-lived arrays."""

import ctypes
import functools
import math
import mmap
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scitool.core.arrays import Floats

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
_ADVISE_HUGE_PAGES = 14
_CACHE_LINE = 64
_USUAL_HEAP = 2**28  # PyTorch and a small network take about this many bytes of it.
_may_tune = False


def aligned_floats(*shape: int) -> "Floats":
    """Return an uncleared array that starts on a cache line.

    `torch.empty` asks glibc for an aligned block, which fits no hole of its own size, so the heap would grow.
    """
    import numpy as np  # The command line imports this module before it knows that it needs NumPy.

    size = 4 * math.prod(shape)
    room = np.empty(size + _CACHE_LINE, np.uint8)
    return room[-room.ctypes.data % _CACHE_LINE :][:size].view(np.float32).reshape(shape)


def own_process() -> None:
    """Say that scitool is the whole program. As a library, it leaves its host's allocator alone."""
    global _may_tune
    _may_tune = platform.libc_ver()[0] == "glibc"


def release_free_memory() -> None:
    """Give the heap's free memory back to the system."""
    if _may_tune:
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Make glibc keep freed arrays for reuse. Otherwise, faulting each new one in takes up to a third of the time."""
    if not _may_tune:
        yield
        return
    option = ctypes.CDLL(None).mallopt
    option(_MMAP_MAX, 0)
    option(_TRIM_THRESHOLD, 2**31 - 1)
    try:
        yield
    finally:  # To where glibc's own adaptive values end up, but keeping a small network's memory for the next call.
        option(_MMAP_MAX, 65536)
        option(_MMAP_THRESHOLD, 2**25)
        option(_TRIM_THRESHOLD, 2**29)


@functools.cache
def use_huge_pages() -> None:
    """Have the heap's next part come in huge pages, which spares a short command two thirds of its page faults."""
    if not _may_tune:
        return
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    with reusing_memory():
        if start := libc.malloc(ctypes.c_size_t(_USUAL_HEAP)):  # It takes no memory until it is used.
            page = ctypes.c_void_p(start - start % mmap.PAGESIZE)
            libc.madvise(page, ctypes.c_size_t(_USUAL_HEAP), _ADVISE_HUGE_PAGES)
            libc.free(ctypes.c_void_p(start))
