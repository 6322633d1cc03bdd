"""The passes over pixels on each side of a stage's convolutions: packing its views, and applying what it wrote.

Frames are (N, B, H, W), and what they share is (N, 1, H, W). There are two `neighbours`, which the first stages ignore.
"""

from typing import Any

import numpy as np

from scitool.core.arrays import Floats
from scitool.kernels.cpu.pixel_blocks import copy_cell
from scitool.kernels.cpu.runtime.kernel import kernel
from scitool.kernels.cpu.runtime.language import (
    VECTOR_SIZE,
    Floats1,
    Floats2,
    Floats4,
    Floats5,
    helper,
    inlined,
)
from scitool.kernels.cpu.simd import decay, fill, larger, load, smaller, store

_CHUNK = 1024  # Pixels, whose sums over frames stay in the cache.


@helper
def _scaled(factor: np.float32, gain: Floats, values: Floats, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = factor * gain[i] * values[i]


@kernel
def pack_views(
    task: int,
    frames: Floats4,
    still: Floats4,
    correction: Floats4,
    openness: Floats4,
    neighbours: tuple[Floats4, Floats4],
    gain: Floats4,
    factors: Floats1,
    cells: Floats5,
    lines: Floats2,
    mean: Floats1,
) -> None:
    """Fill `cells` with the scaled views of images that come as (..., H/2, 2W).

    A task is one row of cells of one of the N. `lines` is room for a row of each view, and `mean` for one more.
    """
    n, row = task // frames.shape[2], task % frames.shape[2]
    count, length = frames.shape[1], frames.shape[3]
    own_gain, own_still = gain[n, 0, row], still[n, 0, row]
    for_motion, for_flicker, for_correction = factors[0], factors[1], factors[2]
    for i in range(length):
        mean[i] = 0
    for frame in range(count):
        own = frames[n, frame, row]
        for i in range(length):
            mean[i] += own[i] * np.float32(1 / count)
    for frame in range(count):
        own, motion, flicker = frames[n, frame, row], lines[0], lines[1]
        for i in range(length):
            motion[i] = for_motion * own_gain[i] * (own[i] - own_still[i])
        for i in range(length):
            flicker[i] = for_flicker * own_gain[i] * (own[i] - mean[i])
        _scaled(for_correction, own_gain, correction[n, frame, row], lines[2])
        source, target = openness[n, frame, row], lines[3]
        for i in range(length):
            target[i] = source[i]
        for side in range(len(lines) - 4):
            _scaled(for_correction, own_gain, neighbours[side][n, frame, row], lines[4 + side])
        _interleave(lines, cells[n, frame, row])


@helper
def _interleave(lines: Floats, cells: Floats) -> None:
    """Rearrange (K, two rows of pixels) as (cells, 4K)."""
    for column in range(len(cells)):
        for number in range(len(lines)):
            copy_cell(
                lines, number * lines.shape[1] + 2 * column, 2 * len(cells), cells, column * cells.shape[1] + 4 * number
            )


@inlined
def _tanh(x: Any) -> Any:
    zero = fill(0.0)
    rising, falling = decay(fill(2.0) * smaller(x, zero)), decay(fill(-2.0) * larger(x, zero))
    return (rising - falling) / (rising + falling)


def chunks_of(written: Floats) -> int:
    """Return the number of tasks that `step` has."""
    return len(written) * -(-written.shape[3] // _CHUNK)


@kernel
def step(
    task: int,
    frames: Floats4,
    written: Floats4,
    neighbours: tuple[Floats4, Floats4],
    scale: Floats4,
    meas: Floats4,
    mask: Floats4,
    proposal: Floats4,
    residual: Floats4,
    doubt: Floats4,
) -> None:
    """Fill the last three arrays from what a stage has `written`, (N, B, K, pixels), with pixels a multiple of 16.

    Its first image, times `scale`, is added to the frames. The mean of its second is the `doubt`. Any others are gates.
    """
    _, count, planes, size = written.shape
    chunks = -(-size // _CHUNK)
    n, start = task // chunks, task % chunks * _CHUNK
    span = range(start, min(start + _CHUNK, size), VECTOR_SIZE)
    for at in span:
        store(residual, n * size + at, load(meas, n * size + at))
        store(doubt, n * size + at, fill(0.0))
    for frame in range(n * count, (n + 1) * count):
        for at in span:
            own, shared, first = frame * size + at, n * size + at, frame * planes * size + at
            value = load(frames, own) + load(written, first) * load(scale, shared)
            for side in range(planes - 2):
                value = value + _tanh(load(written, first + (2 + side) * size)) * load(neighbours[side], own)
            store(proposal, own, value)
            store(residual, shared, load(residual, shared) - load(mask, own) * value)
            store(doubt, shared, load(doubt, shared) + load(written, first + size) * fill(1 / count))
