"""The threads that kernels and PyTorch compute on: how many there are, how they wait, and what a fork does to them."""

import ctypes
import functools
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

_SPINS = 10_000  # This is 0.1 to 0.5 ms, which bridges most gaps between two operations.
_SOFT_PAUSE = 1
_Function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_spins_long = False


def shorten_spinning() -> None:
    """Make idle OpenMP threads sleep soon, unless the user has chosen. OpenMP reads this when PyTorch is imported.

    They would spin for milliseconds after each operation, and on a busy machine keep the cores from those with work.
    """
    global _spins_long
    if "OMP_WAIT_POLICY" not in os.environ:
        _spins_long = bool(_torch()) and "GOMP_SPINCOUNT" not in os.environ
        os.environ.setdefault("GOMP_SPINCOUNT", str(_SPINS))
        os.environ.setdefault("KMP_BLOCKTIME", "0")  # This is for Intel's and LLVM's OpenMP, on Windows and macOS.


@contextmanager
def brief_spinning() -> Iterator[None]:
    """Do meanwhile what `shorten_spinning` could not, if the program imported PyTorch before scitool.

    GNU OpenMP spins only briefly while it has more threads than there are cores, so this keeps some more asleep.
    """
    if not (_spins_long and thread_count() > 1 and (openmp := _gnu_openmp())):
        yield
        return
    spare = max(openmp.omp_get_num_procs() - thread_count(), 0) + 2
    with ThreadPoolExecutor(1) as owner:  # A team lasts as long as the thread that started it.
        owner.submit(openmp.GOMP_parallel, openmp.omp_get_thread_num, None, spare, 0).result()
        yield


def thread_count() -> int:
    """Return how many threads to compute on. That is PyTorch's number once it is imported."""
    torch = _torch()
    return min(torch.get_num_threads() if torch else _limit("OMP"), _limit("NUMBA"))


@functools.cache
def _limit(library: str) -> int:
    chosen = os.environ.get(f"{library}_NUM_THREADS", "")
    if chosen.isdecimal() and int(chosen):
        return int(chosen)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_on_threads(function: int, data: int, threads: int, tasks: int) -> None:
    """Call the machine code at the address `function` with `data`, on up to this many threads at once.

    A thread that starts late may be left out, so any one call must be able to do all the tasks.
    """
    call = _Function(function)
    if min(threads, tasks) < 2:
        call(data)
    elif _torch() and (openmp := _gnu_openmp()):
        openmp.GOMP_parallel(call, ctypes.c_void_p(data), threads, 0)  # PyTorch's own threads are still awake.
    else:
        others = [_pool().submit(call, data) for _ in range(min(threads, tasks) - 1)]
        try:
            call(data)
        finally:
            for other in others:
                if not other.cancel():
                    other.result()


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_limit("NUMBA"), "scitool")


@functools.cache
def _gnu_openmp() -> Any:
    """Return the OpenMP library that PyTorch has loaded on Linux, or None."""
    if sys.platform != "linux":
        return None
    library = ctypes.CDLL(None)
    return library if hasattr(library, "GOMP_parallel") and hasattr(library, "omp_pause_resource_all") else None


def _torch() -> Any:
    """Return PyTorch if it has been imported, or else None."""
    torch = sys.modules.get("torch")
    return torch if hasattr(torch, "get_num_threads") else None


def _before_fork() -> None:
    # GNU OpenMP's threads do not survive a fork, and a child would wait for them for ever. Each side starts new ones.
    if _torch() and (openmp := _gnu_openmp()):
        openmp.omp_pause_resource_all(_SOFT_PAUSE)


def _after_fork() -> None:
    _pool.cache_clear()
    if torch := _torch():
        # Setting the number renews PyTorch's other pool. With an OpenMP whose threads were not ended, only 1 is safe.
        torch.set_num_threads(torch.get_num_threads() if _gnu_openmp() else 1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
