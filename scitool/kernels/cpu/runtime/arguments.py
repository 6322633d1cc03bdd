"""How a kernel's arguments reach its machine code: as a table of 64-bit slots.

An array takes its address, the bytes between two threads' own copies, its shape and its strides. A number takes one
slot, and a tuple takes those of its members.
"""

import math
import struct
from dataclasses import dataclass
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import numpy as np

from scitool.core.arrays import Array
from scitool.core.threads import thread_count
from scitool.kernels.cpu.runtime.language import ArrayType

NEXT_THREAD, NEXT_TASK, TASKS, HAS_FAILED, FIRST_ARGUMENT = range(5)
_CACHE_LINE = 64


@dataclass(frozen=True)
class TupleType:
    """This describes a tuple, which is a named one if `named` is its class."""

    members: tuple["Type", ...]
    named: type | None = None


Type = ArrayType | TupleType | type


@dataclass(frozen=True)
class PerThread:
    """This stands for an array of which each thread has its own copy. The first axis numbers the threads."""

    copies: Array


def per_thread(*shape: int, dtype: type[np.generic] = np.float32) -> PerThread:
    """Return zeros for each thread to work in. They start on a cache line, and have one to spare at the end."""
    threads, size = thread_count(), math.prod(shape) * np.dtype(dtype).itemsize
    step = size + -size % _CACHE_LINE + _CACHE_LINE
    memory = np.zeros(threads * step + _CACHE_LINE, np.uint8)
    lines = memory[-memory.ctypes.data % _CACHE_LINE :][: threads * step].reshape(threads, step)
    return PerThread(lines[:, :size].view(dtype).reshape(threads, *shape))


def types_of(annotated: Any) -> tuple[Type, ...]:
    """Return the types of a function's parameters, or of a named tuple's fields."""
    hints = get_type_hints(annotated, include_extras=True)
    return tuple(_type_of(hint) for name, hint in hints.items() if name != "return")


def _type_of(hint: Any) -> Type:
    if get_origin(hint) is Annotated:
        return get_args(hint)[1]
    if get_origin(hint) is tuple:
        return TupleType(tuple(map(_type_of, get_args(hint))))
    return hint if hint in (int, float, np.float32) else TupleType(types_of(hint), hint)


def pack(kinds: tuple[Type, ...], values: Any, slots: list[int], threads: int) -> int:
    """Append the values to `slots`, and return for how many of the `threads` they have room."""
    for kind, value in zip(kinds, values, strict=True):
        if isinstance(kind, ArrayType):
            array, step = value, 0
            if isinstance(value, PerThread):
                array, step, threads = value.copies[0], value.copies.strides[0], min(threads, len(value.copies))
            is_in_order = array.flags.c_contiguous or not kind.is_contiguous
            if array.ndim != kind.dimensions or array.dtype != kind.dtype or not is_in_order:
                raise TypeError(f"A kernel takes {kind}, but got {array.dtype} {array.shape}, strides {array.strides}.")
            slots += array.ctypes.data, step, *array.shape, *array.strides
        elif isinstance(kind, TupleType):
            threads = pack(kind.members, value, slots, threads)
        else:
            slots.append(value if kind is int else struct.unpack("q", struct.pack("d", value))[0])
    return threads
