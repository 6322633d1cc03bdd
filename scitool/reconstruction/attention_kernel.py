"""Attention over short sequences on the CPU, and its gradient. In PyTorch, most of its time goes on moving scores.

Scores have a row for each key and a lane for each query, so a softmax never sums across lanes.
Products run on to the next multiple of 16 columns. So every array has spare columns, and heads go from left to right,
each writing over what the last one spilled.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from scitool.arrays import Floats
from scitool.reconstruction.lanes import LANES, decay, fill, larger, load, smaller, store

# The authors add -100, whose exponential is a subnormal number: as good as zero, and very slow on Intel processors.
BARRIER = -1000.0

# Without `_nrt`, taking a view counts no reference, which would cost more than a small product does.
OPTIONS: dict[str, Any] = {"nogil": True, "cache": True, "error_model": "numpy", "_nrt": False}
kernel: Callable[[Any], Any] = numba.njit(**OPTIONS)


def scratch(*shape: int) -> Floats:
    """Zeros with spare columns after the last, whose rows start on a cache line."""
    padded = (*shape[:-1], shape[-1] + -shape[-1] % LANES + LANES)
    # PyTorch would fill it on threads of its own, which then spin and take the cores from ours.
    values = np.zeros(math.prod(padded) + LANES, np.float32)
    return values[-values.ctypes.data // 4 % LANES :][: math.prod(padded)].reshape(padded)[..., : shape[-1]]


def with_spare_columns(values: Tensor) -> Floats:
    return torch.from_numpy(scratch(*values.shape)).copy_(values.detach()).numpy()


def on_all_threads(job: Callable[[int, int], Any]) -> list[Any]:
    """Call `job(worker, workers)` on as many threads as PyTorch uses."""
    workers = torch.get_num_threads()
    with ThreadPoolExecutor(workers) as pool:
        others = pool.map(job, range(1, workers), [workers] * workers)
        return [job(0, workers), *others]


@kernel
def multiply(out: Floats, left: Floats, right: Floats, start: Floats) -> None:
    """out = start + left @ right. `start` may be a single row. Only `left` may have a step between its columns."""
    last = len(left) - 1
    out_step, right_step = out.strides[0] // 4, right.strides[0] // 4
    start_step = start.strides[0] // 4 * (len(start) > 1)
    for r0 in range(0, len(left), 8):
        r1, r2, r3, r4 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last), min(r0 + 4, last)
        r5, r6, r7 = min(r0 + 5, last), min(r0 + 6, last), min(r0 + 7, last)
        for column in range(0, right.shape[1], LANES):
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


@kernel
def _dot_products(out: Floats, rows: Floats, columns: Floats, start: Floats, turned: Floats) -> None:
    """out = start + rows @ columns.T."""
    length, depth = columns.shape
    for i in range(length):
        for k in range(depth):
            turned[k, i] = columns[i, k]
    multiply(out, rows, turned[:depth, :length], start)


@kernel
def _softmax(scores: Floats, length: int, regions: Floats) -> None:
    step = scores.strides[0] // 4
    for column in range(0, length, LANES):
        peak, total, own = fill(-3e38), fill(0.0), load(regions, column)
        for key in range(length):
            gap = own - fill(regions[key])
            score = load(scores, key * step + column) + fill(BARRIER) * smaller(gap * gap, fill(1.0))
            store(scores, key * step + column, score)
            peak = larger(peak, score)
        for key in range(length):
            share = decay(load(scores, key * step + column) - peak)
            store(scores, key * step + column, share)
            total = total + share
        scale = fill(1.0) / total
        for key in range(length):
            store(scores, key * step + column, load(scores, key * step + column) * scale)


def workspace(length: int, depth: int) -> Floats:
    """Shares, their gradient, a transposed matrix, and zeros."""
    return scratch(4, max(length, depth), max(length, depth))


@kernel
def attend(out: Floats, query: Floats, key: Floats, value: Floats, bias: Floats, regions: Floats, work: Floats) -> None:
    """One sequence, (tokens, channels). `bias` is (heads, keys, queries). Tokens attend within their region only."""
    length, depth = len(query), query.shape[1] // len(bias)
    shares, turned, zeros = work[0], work[2], work[3, :1]
    for head in range(len(bias)):
        own = slice(head * depth, (head + 1) * depth)
        _dot_products(shares, key[:, own], query[:, own], bias[head], turned)
        _softmax(shares, length, regions)
        multiply(out[:, own], shares[:length, :length].T, value[:, own], zeros)


@kernel
def _attend_backward(
    slopes: Floats, bias_slope: Floats, out_slope: Floats, qkv: Floats, bias: Floats, regions: Floats, work: Floats
) -> None:
    """`qkv` and its `slopes` are (3, tokens, channels). The shares are computed again, which is faster than a fetch."""
    length, depth = len(out_slope), out_slope.shape[1] // len(bias)
    shares, score_slope, turned, zeros = work[0], work[1], work[2], work[3, :1]
    step, total_step = work.strides[1] // 4, bias_slope.strides[1] // 4
    for head in range(len(bias)):
        own, total = slice(head * depth, (head + 1) * depth), bias_slope[head]
        query, key, value = qkv[0, :, own], qkv[1, :, own], qkv[2, :, own]
        _dot_products(shares, key, query, bias[head], turned)
        _softmax(shares, length, regions)
        _dot_products(score_slope, value, out_slope[:, own], zeros, turned)
        for column in range(0, length, LANES):
            mean = fill(0.0)
            for at in range(column, length * step, step):
                mean = mean + load(shares, at) * load(score_slope, at)
            for row in range(length):
                at, total_at = row * step + column, row * total_step + column
                slope = load(shares, at) * (load(score_slope, at) - mean)
                store(score_slope, at, slope)
                store(total, total_at, load(total, total_at) + slope)
        multiply(slopes[0, :, own], score_slope[:length, :length].T, key, zeros)
        multiply(slopes[1, :, own], score_slope[:length, :length], query, zeros)
        multiply(slopes[2, :, own], shares[:length, :length], out_slope[:, own], zeros)


@kernel
def _forward(out: Floats, qkv: Floats, bias: Floats, regions: Floats, work: Floats, worker: int, workers: int) -> None:
    for n in range(worker, len(qkv), workers):
        attend(out[n], qkv[n, 0], qkv[n, 1], qkv[n, 2], bias, regions[n % len(regions)], work)


@kernel
def _backward(
    slopes: Floats,
    bias_slope: Floats,
    out_slope: Floats,
    qkv: Floats,
    bias: Floats,
    regions: Floats,
    work: Floats,
    worker: int,
    workers: int,
) -> None:
    for n in range(worker, len(qkv), workers):
        _attend_backward(slopes[n], bias_slope, out_slope[n], qkv[n], bias, regions[n % len(regions)], work)


class Attend(torch.autograd.Function):
    """qkv (sequences, tokens, 3c), bias (heads, queries, keys), regions (kinds, tokens) -> (sequences, tokens, c).

    Sequences take the rows of `regions` in turn.
    """

    @staticmethod
    def forward(context: Any, qkv: Tensor, bias: Tensor, regions: Tensor) -> Tensor:
        count, length, width = *qkv.shape[:2], qkv.shape[2] // 3
        parts = with_spare_columns(qkv.unflatten(2, (3, width))).swapaxes(1, 2)
        context.inputs = parts, with_spare_columns(bias.mT), with_spare_columns(regions)
        out = scratch(count, length, width)
        on_all_threads(lambda *share: _forward(out, *context.inputs, workspace(length, width), *share))
        return torch.from_numpy(out).to(qkv.dtype)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        count, length, width = gradients[0].shape
        out_slope = with_spare_columns(gradients[0])
        slopes = scratch(count, length, 3, width)

        def job(*share: int) -> Floats:
            bias_slope = scratch(*context.inputs[1].shape)
            _backward(slopes.swapaxes(1, 2), bias_slope, out_slope, *context.inputs, workspace(length, width), *share)
            return bias_slope

        bias_slope = torch.from_numpy(sum(on_all_threads(job))).mT
        return torch.from_numpy(slopes).to(gradients[0].dtype).flatten(2), bias_slope, None
