"""Making glibc reuse a network's freed memory, and give it back afterwards."""

import ctypes
import math
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from scitool.core.arrays import Floats

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
_CACHE_LINE = 64
_IS_GLIBC = platform.libc_ver()[0] == "glibc"


def aligned_floats(*shape: int) -> Floats:
    """An uncleared array that starts on a cache line.

    `torch.empty` asks glibc for an aligned block, which fits no hole of its own size, so the heap would grow.
    """
    size = 4 * math.prod(shape)
    room = np.empty(size + _CACHE_LINE, np.uint8)
    return room[-room.ctypes.data % _CACHE_LINE :][:size].view(np.float32).reshape(shape)


def release_free_memory() -> None:
    if _IS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def reusing_memory() -> Iterator[None]:
    """glibc hands each large array back to the kernel, and faulting the next one in takes a third of a CPU's time."""
    if not _IS_GLIBC:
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
