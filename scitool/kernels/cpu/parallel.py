"""Kernels whose `numba.prange` loops use as many threads as PyTorch does.

They take a millisecond or two, and PyTorch's threads spin for longer than that after each operation. Python's threads
would have to compete with those. Where both libraries use one OpenMP, as on Linux, numba's are the same threads.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any

import numba
import torch

from scitool.kernels.cpu.compiling import compiled

_ONE_AT_A_TIME = threading.Lock()  # numba's plainest pool aborts when two threads use it.
_ONLY_PRANGE = dict.fromkeys(
    ("comprehension", "reduction", "inplace_binop", "setitem", "numpy", "stencil", "fusion"), False
)


def parallel_kernel(function: Callable[..., None]) -> Any:
    """Compile a function so that its `numba.prange` loops run on PyTorch's number of threads."""
    kernel = compiled(parallel=_ONLY_PRANGE | {"prange": True}, fastmath={"contract"})(function)

    @functools.wraps(function)
    def call(*arguments: Any) -> None:
        with _ONE_AT_A_TIME:
            threads = torch.get_num_threads()
            numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
            if torch.get_num_threads() != threads:  # numba's start sets OpenMP's count.
                torch.set_num_threads(threads)
            kernel(*arguments)

    return call
