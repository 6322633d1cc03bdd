"""The first half of an STFormer block on the CPU: norm, both attentions and their projections, a window at a time.

A window's tokens, over all frames, stay in the cache from the gather to the final sum.
"""

from typing import Generic, NamedTuple, TypeVar

import numpy as np
from torch import Tensor

from scitool.core.arrays import Array, Floats
from scitool.kernels.cpu.attention import attend, workspace
from scitool.kernels.cpu.compiling import compiled
from scitool.kernels.cpu.simd import borrowed
from scitool.kernels.cpu.small_products import (
    kernel,
    multiply,
    on_all_threads,
    scratch,
    with_spare_columns,
)

_NORM_EPSILON = 1e-5
Values = TypeVar("Values")


class Weights(NamedTuple, Generic[Values]):
    """The parameters of both attentions, side by side with the spatial one first."""

    norm: Values  # (2, C), scale and offset
    qkv: Values  # (C, 3C + 3C/2)
    qkv_bias: Values  # (1, 3C + 3C/2)
    projection: Values  # (C + C/2, C)
    projection_bias: Values  # (1, C)
    space_bias: Values  # (heads, keys, queries)
    time_bias: Values


class _Buffers(NamedTuple):
    rows: Floats
    qkv: Floats
    mixed: Floats
    work: Floats
    one_region: Floats


def add_attention(tokens: Tensor, places: Tensor, regions: Tensor, weights: Weights[Tensor]) -> None:
    """Add both attentions to (N, B, pixels, C) in place. `places`, (windows, 49), lists pixels, or -1 for padding."""
    frames, width = tokens.shape[1], tokens.shape[3]
    area = places.shape[1]
    shared = tokens.numpy(), places.numpy(), with_spare_columns(regions), Weights(*map(with_spare_columns, weights))

    def job(*share: int) -> None:
        rows, qkv, mixed = (scratch(frames * area, halves * width // 2) for halves in (2, 9, 3))
        _windows(*shared, _Buffers(rows, qkv, mixed, workspace(max(frames, area), width), scratch(frames)), *share)

    on_all_threads(job)


@compiled(fastmath=True)
def _normalise(out: Floats, token: Floats, norm: Floats) -> None:
    width = len(token)
    mean, variance = np.float32(0), np.float32(0)
    for c in range(width):
        mean += token[c]
    mean /= np.float32(width)
    for c in range(width):
        variance += (token[c] - mean) * (token[c] - mean)
    scale = np.float32(1 / np.sqrt(variance / width + _NORM_EPSILON))
    for c in range(width):
        out[c] = (token[c] - mean) * scale * norm[0, c] + norm[1, c]


@kernel
def _add(token: Floats, update: Floats) -> None:
    for c in range(len(token)):
        token[c] += update[c]


@kernel
def _windows(
    tokens: Floats, places: Array, regions: Floats, weights: Weights, buffers: _Buffers, worker: int, workers: int
) -> None:
    tokens, places, regions, weights, buffers = borrowed((tokens, places, regions, weights, buffers))
    count, frames, _, c = tokens.shape
    windows, area = places.shape
    rows, qkv, mixed, work, one_region = buffers
    for task in range(count * windows * worker // workers, count * windows * (worker + 1) // workers):
        images, window = tokens[task // windows], task % windows
        for row in range(len(rows)):
            pixel = places[window, row % area]
            if pixel >= 0:
                _normalise(rows[row], images[row // area, pixel], weights.norm)
            else:
                rows[row] = 0
        multiply(qkv, rows, weights.qkv, weights.qkv_bias)
        for frame in range(frames):
            own = slice(frame * area, (frame + 1) * area)
            query, key, value = qkv[own, :c], qkv[own, c : 2 * c], qkv[own, 2 * c : 3 * c]
            attend(mixed[own], query, key, value, weights.space_bias, regions[window], work)
        for place in range(area):
            over_time = qkv[place::area, 3 * c :]
            query, key, value = over_time[:, : c // 2], over_time[:, c // 2 : c], over_time[:, c:]
            attend(mixed[place::area, c:], query, key, value, weights.time_bias, one_region, work)
        multiply(rows, mixed, weights.projection, weights.projection_bias)
        for row in range(len(rows)):
            pixel = places[window, row % area]
            if pixel >= 0:
                _add(images[row // area, pixel], rows[row])
