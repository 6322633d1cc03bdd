"""The first half of an STFormer block on the CPU: norm, both attentions and their projections, a window at a time.

A window's tokens, over all frames, stay in the cache from the gather to the final sum.
"""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from scitool.core.arrays import Floats
from scitool.kernels.cpu.attention import attend, workspace
from scitool.kernels.cpu.runtime.kernel import summing_kernel
from scitool.kernels.cpu.runtime.language import Floats4, Indices2, Strided1, Strided2, Strided3, helper
from scitool.kernels.cpu.simd import square_root
from scitool.kernels.cpu.small_products import multiply, scratch_per_thread, with_spare_columns

_NORM_EPSILON = 1e-5


class Weights(NamedTuple):
    """The parameters of both attentions, side by side with the spatial one first."""

    norm: Tensor  # (2, C), scale and offset
    qkv: Tensor  # (C, 3C + 3C/2)
    qkv_bias: Tensor  # (1, 3C + 3C/2)
    projection: Tensor  # (C + C/2, C)
    projection_bias: Tensor  # (1, C)
    space_bias: Tensor  # (heads, keys, queries)
    time_bias: Tensor


def add_attention(tokens: Tensor, places: Tensor, regions: Tensor, weights: Weights) -> None:
    """Add both attentions to (N, B, pixels, C) in place. `places`, (windows, 49), lists pixels, or -1 for padding."""
    frames, width = tokens.shape[1], tokens.shape[3]
    area = places.shape[1]
    arrays = tuple(map(with_spare_columns, weights))
    given = tokens.numpy(), places.numpy(), with_spare_columns(regions), arrays[:5], arrays[5:]
    buffers = [scratch_per_thread(frames * area, halves * width // 2) for halves in (2, 9, 3)]
    attend_in_windows(
        len(tokens) * len(places), *given, buffers, workspace(max(frames, area), width), scratch_per_thread(frames)
    )


@helper
def _normalise(out: Floats, token: Floats, norm: Floats) -> None:
    width = len(token)
    mean, variance = np.float32(0), np.float32(0)
    for c in range(width):
        mean += token[c]
    mean /= np.float32(width)
    for c in range(width):
        variance += (token[c] - mean) * (token[c] - mean)
    scale = np.float32(1 / square_root(variance / width + _NORM_EPSILON))
    for c in range(width):
        out[c] = (token[c] - mean) * scale * norm[0, c] + norm[1, c]


@helper
def _add(token: Floats, update: Floats) -> None:
    for c in range(len(token)):
        token[c] += update[c]


@summing_kernel
def attend_in_windows(
    task: int,
    tokens: Floats4,
    places: Indices2,
    regions: Strided2,
    layers: tuple[Strided2, Strided2, Strided2, Strided2, Strided2],
    biases: tuple[Strided3, Strided3],
    buffers: tuple[Strided2, Strided2, Strided2],
    work: Strided3,
    one_region: Strided1,
) -> None:
    """Do `add_attention` for one window of one of the N."""
    (_, frames, _, c), (windows, area) = tokens.shape, places.shape
    norm, to_qkv, qkv_bias, projection, projection_bias = layers
    (space_bias, time_bias), (rows, qkv, mixed) = biases, buffers
    images, window = tokens[task // windows], task % windows
    for row in range(len(rows)):
        pixel = places[window, row % area]
        if pixel >= 0:
            _normalise(rows[row], images[row // area, pixel], norm)
        else:
            rows[row] = 0
    multiply(qkv, rows, to_qkv, qkv_bias)
    for frame in range(frames):
        own = slice(frame * area, (frame + 1) * area)
        query, key, value = qkv[own, :c], qkv[own, c : 2 * c], qkv[own, 2 * c : 3 * c]
        attend(mixed[own], query, key, value, space_bias, regions[window], work)
    for place in range(area):
        over_time = qkv[place::area, 3 * c :]
        query, key, value = over_time[:, : c // 2], over_time[:, c // 2 : c], over_time[:, c:]
        attend(mixed[place::area, c:], query, key, value, time_bias, one_region, work)
    multiply(rows, mixed, projection, projection_bias)
    for row in range(len(rows)):
        pixel = places[window, row % area]
        if pixel >= 0:
            _add(images[row // area, pixel], rows[row])
