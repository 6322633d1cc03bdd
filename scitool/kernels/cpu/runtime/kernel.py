"""A kernel: a function that does one task, and whose machine code does many of them on all threads."""

import array
import functools
import os
import threading
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import binding

from scitool.core.threads import run_on_threads, thread_count
from scitool.kernels.cpu.runtime import arguments, cache, processor
from scitool.kernels.cpu.runtime.workers import Workers


class Kernel:
    """The function's first parameter numbers its task. Callers give the number of tasks in that place.

    Threads take the tasks in no fixed order, so no task may read what another writes, even in `per_thread` room.
    """

    def __init__(self, function: Callable[..., None], reorders_sums: bool = False) -> None:
        self.function, self.reorders_sums = function, reorders_sums
        self.name = f"{function.__module__}.{function.__name__}"
        self._address = 0

    def __call__(self, tasks: int, *values: Any) -> None:
        """Do the tasks from 0 up to `tasks`, given the function's other arguments."""
        slots = [0] * arguments.FIRST_ARGUMENT
        slots[arguments.TASKS] = tasks
        threads = arguments.pack(self.types, values, slots, thread_count())
        table = array.array("q", slots)
        run_on_threads(self._address or self._load(), table.buffer_info()[0], threads, tasks)
        if table[arguments.HAS_FAILED]:
            raise RuntimeError(f"The kernel {self.name} failed.")

    @functools.cached_property
    def types(self) -> tuple[arguments.Type, ...]:
        """The types of the arguments that follow the number of tasks."""
        return arguments.types_of(self.function)[1:]

    @property
    def is_loaded(self) -> bool:
        """Whether the machine code is in memory."""
        return bool(self._address)

    def _load(self) -> int:
        code = None if self.name in _workers else cache.read(self.name)
        code = code or _workers.result(self.name) or self._compile_here()
        with _loading:
            if not self._address:
                engine = _engine()
                engine.add_object_file(binding.ObjectFileRef.from_data(code))
                engine.finalize_object()
                self._address = engine.get_function_address(self.name)
        return self._address

    def _compile_here(self) -> bytes:
        from scitool.kernels.cpu.runtime import compiler

        cache.write(self.name, code := compiler.machine_code(self))
        return code


def kernel(function: Callable[..., None]) -> Kernel:
    """Make a kernel of a function whose parameters all have types from `language.py`, or are numbers or tuples."""
    return Kernel(function)


def summing_kernel(function: Callable[..., None]) -> Kernel:
    """Make a kernel whose sums the compiler may reorder, so that it can take them in SIMD vectors."""
    return Kernel(function, reorders_sums=True)


def prepare(kernels: Iterable[Kernel]) -> None:
    """Begin to compile these kernels side by side in the background, except those that were compiled before."""
    for each in dict.fromkeys(kernels):
        if not each.is_loaded and each.name not in _workers and not cache.read(each.name):
            _workers.start(each.name)


@functools.cache
def _engine() -> binding.ExecutionEngine:
    """Return LLVM's loader, which owns the memory that the machine code is in."""
    return binding.create_mcjit_compiler(binding.parse_assembly(""), processor.target_machine())


def _start_afresh() -> None:
    """Leave the parent's workers to the parent, since the threads that serve them do not survive a fork."""
    global _workers, _loading
    _workers, _loading = Workers(), threading.Lock()


_workers, _loading = Workers(), threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
