"""Attention over short sequences on the CPU, and its gradient. In PyTorch, most of its time goes on moving scores.

Scores have a row for each key and a column for each query, so a softmax never sums across a SIMD vector.
Heads go from left to right, each writing over the columns that the last one spilled.
"""

from typing import Any

import torch
from torch import Tensor

from scitool.core.arrays import Floats
from scitool.kernels.cpu.runtime.arguments import PerThread
from scitool.kernels.cpu.runtime.kernel import kernel
from scitool.kernels.cpu.runtime.language import (
    VECTOR_SIZE,
    Strided2,
    Strided3,
    Strided4,
    helper,
)
from scitool.kernels.cpu.simd import decay, fill, larger, load, smaller, store
from scitool.kernels.cpu.small_products import multiply, scratch, scratch_per_thread, with_spare_columns
from scitool.kernels.layout import BARRIER

_SHARES = 16  # The bias's gradient is summed in this many parts, so that it does not depend on the threads.


@helper
def _dot_products(out: Floats, rows: Floats, columns: Floats, start: Floats, turned: Floats) -> None:
    """Compute out = start + rows @ columns.T."""
    length, depth = columns.shape
    for i in range(length):
        for k in range(depth):
            turned[k, i] = columns[i, k]
    multiply(out, rows, turned[:depth, :length], start)


@helper
def _softmax(scores: Floats, length: int, regions: Floats) -> None:
    step = scores.strides[0] // 4
    for column in range(0, length, VECTOR_SIZE):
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


def workspace(length: int, depth: int) -> PerThread:
    """Return room for the attention weights, their gradient, a transposed matrix, and zeros."""
    return scratch_per_thread(4, max(length, depth), max(length, depth))


@helper
def attend(out: Floats, query: Floats, key: Floats, value: Floats, bias: Floats, regions: Floats, work: Floats) -> None:
    """Attend within one sequence, (tokens, channels), and within each region. `bias` is (heads, keys, queries)."""
    length, depth = len(query), query.shape[1] // len(bias)
    shares, turned, zeros = work[0], work[2], work[3, :1]
    for head in range(len(bias)):
        own = slice(head * depth, (head + 1) * depth)
        _dot_products(shares, key[:, own], query[:, own], bias[head], turned)
        _softmax(shares, length, regions)
        multiply(out[:, own], shares[:length, :length].T, value[:, own], zeros)


@helper
def _attend_backward(
    slopes: Floats, bias_slope: Floats, out_slope: Floats, qkv: Floats, bias: Floats, regions: Floats, work: Floats
) -> None:
    """Fill the gradients of `qkv`, (3, tokens, channels). The weights are computed again, which beats a fetch."""
    length, depth = len(out_slope), out_slope.shape[1] // len(bias)
    shares, score_slope, turned, zeros = work[0], work[1], work[2], work[3, :1]
    step, total_step = work.strides[1] // 4, bias_slope.strides[1] // 4
    for head in range(len(bias)):
        own, total = slice(head * depth, (head + 1) * depth), bias_slope[head]
        query, key, value = qkv[0, :, own], qkv[1, :, own], qkv[2, :, own]
        _dot_products(shares, key, query, bias[head], turned)
        _softmax(shares, length, regions)
        _dot_products(score_slope, value, out_slope[:, own], zeros, turned)
        for column in range(0, length, VECTOR_SIZE):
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
def attend_all(n: int, out: Strided3, qkv: Strided4, bias: Strided3, regions: Strided2, work: Strided3) -> None:
    """Attend within each sequence. A task is one of them."""
    attend(out[n], qkv[n, 0], qkv[n, 1], qkv[n, 2], bias, regions[n % len(regions)], work)


@kernel
def attend_all_backward(
    share: int,
    slopes: Strided4,
    bias_slopes: Strided4,
    out_slope: Strided3,
    qkv: Strided4,
    bias: Strided3,
    regions: Strided2,
    work: Strided3,
) -> None:
    """Fill the gradients of `attend_all`. A task is a share of the sequences, with its own gradient of the bias."""
    for n in range(share, len(qkv), len(bias_slopes)):
        _attend_backward(slopes[n], bias_slopes[share], out_slope[n], qkv[n], bias, regions[n % len(regions)], work)


class Attend(torch.autograd.Function):
    """Computes multi-head attention with a bias and regions, as STFormer's plain `attend` does."""

    @staticmethod
    def forward(context: Any, qkv: Tensor, bias: Tensor, regions: Tensor) -> Tensor:
        """Return the attended values, (sequences, tokens, channels)."""
        count, length, width = *qkv.shape[:2], qkv.shape[2] // 3
        parts = with_spare_columns(qkv.unflatten(2, (3, width))).swapaxes(1, 2)
        context.inputs = parts, with_spare_columns(bias.mT), with_spare_columns(regions)
        out = scratch(count, length, width)
        attend_all(count, out, *context.inputs, workspace(length, width))
        return torch.from_numpy(out).to(qkv.dtype)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        """Return the gradients of `qkv` and of the bias."""
        count, length, width = gradients[0].shape
        out_slope = with_spare_columns(gradients[0])
        slopes = scratch(count, length, 3, width)
        bias_slopes = scratch(min(count, _SHARES), *context.inputs[1].shape)
        given = out_slope, *context.inputs, workspace(length, width)
        attend_all_backward(len(bias_slopes), slopes.swapaxes(1, 2), bias_slopes, *given)
        bias_slope = torch.from_numpy(bias_slopes.sum(0)).mT
        return torch.from_numpy(slopes).to(gradients[0].dtype).flatten(2), bias_slope, None
