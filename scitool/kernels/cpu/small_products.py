"""Matrix products too small for a library call, and the arrays of the kernels that are made of them.

A product reads and writes on to the next multiple of 16 columns, unchecked. Give it only arrays from `scratch`.
"""

import torch
from torch import Tensor

from scitool.core.allocator import aligned_floats
from scitool.core.arrays import Floats
from scitool.core.threads import thread_count
from scitool.kernels.cpu.runtime.arguments import PerThread
from scitool.kernels.cpu.runtime.language import (
    VECTOR_SIZE,
    helper,
)
from scitool.kernels.cpu.simd import fill, load, store


def scratch(*shape: int) -> Floats:
    """Return zeros with spare columns after the last, whose rows start on a cache line."""
    values = aligned_floats(*shape[:-1], shape[-1] + -shape[-1] % VECTOR_SIZE + VECTOR_SIZE)
    values.fill(0)  # PyTorch would fill it on threads of its own, which then spin and take the cores from ours.
    return values[..., : shape[-1]]


def with_spare_columns(values: Tensor) -> Floats:
    """Return a copy of a tensor in an array from `scratch`."""
    return torch.from_numpy(scratch(*values.shape)).copy_(values.detach()).numpy()


def scratch_per_thread(*shape: int) -> PerThread:
    """Return an array from `scratch` for each thread."""
    return PerThread(scratch(thread_count(), *shape))


@helper
def multiply(out: Floats, left: Floats, right: Floats, start: Floats) -> None:
    """Compute out = start + left @ right. `start` may be one row. Only `left` may have a step between columns."""
    last = len(left) - 1
    out_step, right_step = out.strides[0] // 4, right.strides[0] // 4
    start_step = start.strides[0] // 4 * (len(start) > 1)
    for r0 in range(0, len(left), 8):
        r1, r2, r3, r4 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last), min(r0 + 4, last)
        r5, r6, r7 = min(r0 + 5, last), min(r0 + 6, last), min(r0 + 7, last)
        for column in range(0, right.shape[1], VECTOR_SIZE):
            s0, s1 = load(start, r0 * start_step + column), load(start, r1 * start_step + column)
            s2, s3 = load(start, r2 * start_step + column), load(start, r3 * start_step + column)
            s4, s5 = load(start, r4 * start_step + column), load(start, r5 * start_step + column)
            s6, s7 = load(start, r6 * start_step + column), load(start, r7 * start_step + column)
            for k in range(left.shape[1]):
                row = load(right, k * right_step + column)
                s0, s1 = s0 + fill(left[r0, k]) * row, s1 + fill(left[r1, k]) * row
                s2, s3 = s2 + fill(left[r2, k]) * row, s3 + fill(left[r3, k]) * row
                s4, s5 = s4 + fill(left[r4, k]) * row, s5 + fill(left[r5, k]) * row
                s6, s7 = s6 + fill(left[r6, k]) * row, s7 + fill(left[r7, k]) * row
            store(out, r0 * out_step + column, s0)
            store(out, r1 * out_step + column, s1)
            store(out, r2 * out_step + column, s2)
            store(out, r3 * out_step + column, s3)
            store(out, r4 * out_step + column, s4)
            store(out, r5 * out_step + column, s5)
            store(out, r6 * out_step + column, s6)
            store(out, r7 * out_step + column, s7)
