"""The passes over pixels on each side of a stage's convolutions: packing its views, and applying what it wrote.

Frames are (N, B, H, W), and what they share is (N, 1, H, W). There are two `neighbours`, which the first stages ignore.
"""

from typing import Any

import numba
import numpy as np

from scitool.core.arrays import Floats
from scitool.kernels.cpu.compiling import compiled
from scitool.kernels.cpu.parallel import parallel_kernel
from scitool.kernels.cpu.pixel_blocks import copy_cell
from scitool.kernels.cpu.simd import VECTOR_SIZE, borrowed, decay, fill, larger, load, smaller, store

_CHUNK = 1024  # Pixels, whose sums over frames stay in the cache.
_kernel = compiled(fastmath={"contract"})


@_kernel
def _scaled(factor: np.float32, limit: np.float32, gain: Floats, values: Floats, out: Floats) -> None:
    gain, values, out = borrowed((gain, values, out))
    for i in range(len(out)):
        out[i] = min(max(factor * gain[i] * values[i], -limit), limit)


@_kernel
def _pack_row(seen: Any, factors: Floats, n: int, row: int, cells: Floats, lines: Floats, mean: Floats) -> None:
    """Pack a row of cells of every frame. Images have each pair of rows as one."""
    (frames, still, correction, openness, neighbours, gain), cells, lines, mean = borrowed((seen, cells, lines, mean))
    count, length = frames.shape[1], frames.shape[3]
    own_gain, own_still = gain[n, 0, row], still[n, 0, row]
    for_motion, for_flicker, for_correction, limit = factors[0], factors[1], factors[2], factors[3]
    mean[:] = 0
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
        _scaled(for_correction, np.float32(np.inf), own_gain, correction[n, frame, row], lines[2])
        source, target = openness[n, frame, row], lines[3]
        for i in range(length):
            target[i] = source[i]
        for side in range(len(lines) - 4):
            _scaled(for_correction, limit, own_gain, neighbours[side][n, frame, row], lines[4 + side])
        _interleave(lines, cells[n, frame, row])


@_kernel
def _interleave(lines: Floats, cells: Floats) -> None:
    """Rearrange (K, two rows of pixels) as (cells, 4K)."""
    lines, cells = borrowed((lines, cells))
    for column in range(len(cells)):
        for number in range(len(lines)):
            copy_cell(
                lines, number * lines.shape[1] + 2 * column, 2 * len(cells), cells, column * cells.shape[1] + 4 * number
            )


@parallel_kernel
def pack_views(
    frames: Floats,
    still: Floats,
    correction: Floats,
    openness: Floats,
    neighbours: Any,
    gain: Floats,
    factors: Floats,
    cells: Floats,
) -> None:
    """Fill `cells` with the scaled views of images that come as (..., H/2, 2W). The last of `factors` is a limit."""
    batch, _, rows, length = frames.shape
    for task in numba.prange(batch * rows):
        n, row = divmod(np.int64(task), rows)
        lines, mean = np.empty((cells.shape[4] // 4, length), np.float32), np.empty(length, np.float32)
        _pack_row((frames, still, correction, openness, neighbours, gain), factors, n, row, cells, lines, mean)


@_kernel
def _tanh(x: Any) -> Any:
    zero = fill(0.0)
    rising, falling = decay(fill(2.0) * smaller(x, zero)), decay(fill(-2.0) * larger(x, zero))
    return (rising - falling) / (rising + falling)


@_kernel
def _step_chunk(given: Any, results: Any, n: int, start: int) -> None:
    (frames, written, neighbours, scale, meas, mask), (proposal, residual, doubt) = borrowed((given, results))
    _, count, planes, size = written.shape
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


@parallel_kernel
def step(
    frames: Floats,
    written: Floats,
    neighbours: Any,
    scale: Floats,
    meas: Floats,
    mask: Floats,
    proposal: Floats,
    residual: Floats,
    doubt: Floats,
) -> None:
    """Fill the last three arrays from what a stage has `written`, (N, B, K, pixels), with pixels a multiple of 16.

    Its first image, times `scale`, is added to the frames. The mean of its second is the `doubt`. Any others are gates.
    """
    chunks = -(-written.shape[3] // _CHUNK)
    for task in numba.prange(len(written) * chunks):
        n, chunk = divmod(np.int64(task), chunks)
        _step_chunk((frames, written, neighbours, scale, meas, mask), (proposal, residual, doubt), n, chunk * _CHUNK)
