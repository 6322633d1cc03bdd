"""A stage's work on pixels, on a CPU: `pack(*sight.views())` before its layers, and `Step` after them.

Frames are (N, B, H, W), and what they share is (N, 1, H, W). There are two `neighbours`, which the first stages ignore.
"""

from typing import Any

import numba
import numpy as np

from scitool.core.arrays import Floats
from scitool.kernels.cpu.simd import LANES, borrowed, decay, fill, larger, load, smaller, store
from scitool.methods.unrolled.blocks import copy_cell
from scitool.methods.unrolled.layers import OUTPUT_SCALE
from scitool.methods.unrolled.parallel import parallel_kernel
from scitool.methods.unrolled.views import CORRECTION, FLICKER, MOTION

_CHUNK = 1024  # Pixels, whose frames stay in the cache from the proposal to the projection.
_kernel: Any = numba.njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract"})


@_kernel
def _scaled(factor: float, gain: Floats, values: Floats, out: Floats) -> None:
    gain, values, out = borrowed((gain, values, out))
    for i in range(len(out)):
        out[i] = np.float32(factor) * gain[i] * values[i]


@_kernel
def _pack_row(sight: Any, n: int, row: int, cells: Floats, lines: Floats, mean: Floats) -> None:
    """A row of cells of every frame. Images have their pairs of rows as one."""
    (frames, still, correction, openness, neighbours, gain), cells, lines, mean = borrowed((sight, cells, lines, mean))
    count, length = frames.shape[1], frames.shape[3]
    own_gain, own_still = gain[n, 0, row], still[n, 0, row]
    mean[:] = 0
    for frame in range(count):
        own = frames[n, frame, row]
        for i in range(length):
            mean[i] += own[i] * np.float32(1 / count)
    for frame in range(count):
        own, motion, flicker = frames[n, frame, row], lines[0], lines[1]
        for i in range(length):
            motion[i] = np.float32(MOTION) * own_gain[i] * (own[i] - own_still[i])
        for i in range(length):
            flicker[i] = np.float32(FLICKER) * own_gain[i] * (own[i] - mean[i])
        _scaled(CORRECTION, own_gain, correction[n, frame, row], lines[2])
        source, target = openness[n, frame, row], lines[3]
        for i in range(length):
            target[i] = source[i]
        for side in range(len(lines) - 4):
            _scaled(CORRECTION, own_gain, neighbours[side][n, frame, row], lines[4 + side])
        _interleave(lines, cells[n, frame, row])


@_kernel
def _interleave(lines: Floats, cells: Floats) -> None:
    """(K, two rows of pixels) -> (cells, 4K)."""
    lines, cells = borrowed((lines, cells))
    for column in range(len(cells)):
        for number in range(len(lines)):
            copy_cell(
                lines, number * lines.shape[1] + 2 * column, 2 * len(cells), cells, column * cells.shape[1] + 4 * number
            )


@parallel_kernel
def pack_views(
    frames: Floats, still: Floats, correction: Floats, openness: Floats, neighbours: Any, gain: Floats, cells: Floats
) -> None:
    """Images come as (..., H/2, 2W)."""
    batch, _, rows, length = frames.shape
    for task in numba.prange(batch * rows):
        n, row = divmod(np.int64(task), rows)
        lines, mean = np.empty((cells.shape[4] // 4, length), np.float32), np.empty(length, np.float32)
        _pack_row((frames, still, correction, openness, neighbours, gain), n, row, cells, lines, mean)


@_kernel
def _tanh(x: Any) -> Any:
    zero = fill(0.0)
    rising, falling = decay(fill(2.0) * smaller(x, zero)), decay(fill(-2.0) * larger(x, zero))
    return (rising - falling) / (rising + falling)


@_kernel
def _step_chunk(given: Any, results: Any, n: int, start: int, left: Floats) -> None:
    (frames, written, neighbours, gain, meas, mask, energy), (proposal, projected), left = borrowed(
        (given, results, left)
    )
    _, count, planes, size = written.shape
    span = range(start, min(start + _CHUNK, size), LANES)
    for at in span:
        store(left, at - start, load(meas, n * size + at))
    for frame in range(n * count, (n + 1) * count):
        for at in span:
            change = load(written, frame * planes * size + at) * fill(OUTPUT_SCALE) / load(gain, n * size + at)
            value = load(frames, frame * size + at) + change
            for side in range(planes - 2):
                gate = _tanh(load(written, (frame * planes + 2 + side) * size + at))
                value = value + gate * load(neighbours[side], frame * size + at)
            store(proposal, frame * size + at, value)
            store(left, at - start, load(left, at - start) - load(mask, frame * size + at) * value)
    for at in span:
        store(left, at - start, load(left, at - start) / load(energy, n * size + at))
    for frame in range(n * count, (n + 1) * count):
        for at in span:
            correction = load(mask, frame * size + at) * load(left, at - start)
            store(projected, frame * size + at, load(proposal, frame * size + at) + correction)


@parallel_kernel
def step(
    frames: Floats,
    written: Floats,
    neighbours: Any,
    gain: Floats,
    meas: Floats,
    mask: Floats,
    energy: Floats,
    proposal: Floats,
    projected: Floats,
) -> None:
    """`written` is (N, B, K, pixels), and those are a multiple of 16."""
    chunks = -(-written.shape[3] // _CHUNK)
    for task in numba.prange(len(written) * chunks):
        n, chunk = divmod(np.int64(task), chunks)
        given = frames, written, neighbours, gain, meas, mask, energy
        _step_chunk(given, (proposal, projected), n, chunk * _CHUNK, np.empty(_CHUNK, np.float32))
