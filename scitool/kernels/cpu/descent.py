"""A step of projected gradient descent with momentum, its own gradient, and the loads that keep it stable.

For the step, frames are (snapshots * B, H, W), and what a snapshot's frames share is (snapshots, H, W). For its
gradient, they are (snapshots, B, pixels) and (snapshots, pixels).
"""

from typing import Any

import numba
import numpy as np

from scitool.core.arrays import Array, Floats
from scitool.kernels.cpu.compiling import compiled
from scitool.kernels.cpu.correspondences import MARGIN
from scitool.kernels.cpu.parallel import parallel_kernel
from scitool.kernels.cpu.simd import borrowed
from scitool.kernels.layout import BLOCK, REACH

_kernel = compiled(fastmath={"contract", "reassoc"})


@_kernel
def _take_row(bands: Floats, frame: int, rows: tuple[int, int], force: Floats) -> None:
    """Sum these rows of all bands into `force`, with the margins folded onto the edges, and clear them."""
    bands, force = borrowed((bands, force))
    width = len(force)
    force[:] = 0
    for band in range(len(bands)):
        for row in range(rows[0], rows[1]):
            line = bands[band, frame, row]
            inside = line[MARGIN:]
            for i in range(width):
                force[i] += inside[i]
            for i in range(MARGIN):
                force[0] += line[i]
                force[width - 1] += inside[width + i]
            line[:] = 0


@_kernel
def _advance_row(
    state: Any, problem: Any, step: np.float32, momentum: np.float32, n: int, row: int, force: Floats
) -> None:
    (frames, previous, bands, residual), (proposal, anchor, meas, mask, inverse), force = borrowed(
        (state, problem, force)
    )
    (snapshots, height, width), left, gain = meas.shape, residual[n, row], inverse[n, row]
    own_frames = range(n * (len(frames) // snapshots), (n + 1) * (len(frames) // snapshots))
    rows = (row + MARGIN if row else 0), (row + MARGIN + 1 if row < height - 1 else height + 2 * MARGIN)
    measured = meas[n, row]
    for i in range(width):
        left[i] = measured[i]
    for frame in own_frames:
        _take_row(bands, frame, rows, force)
        own, out = frames[frame, row + MARGIN, MARGIN:], previous[frame, row + MARGIN, MARGIN:]
        target, hold, pattern = proposal[frame, row], anchor[frame, row], mask[frame, row]
        for i in range(width):
            out[i] = own[i] + hold[i] * (target[i] - own[i]) - step * force[i] + momentum * (own[i] - out[i])
        for i in range(width):
            left[i] -= pattern[i] * out[i]
    for frame in own_frames:
        line, pattern = previous[frame, row + MARGIN], mask[frame, row]
        out = line[MARGIN:]
        for i in range(width):
            out[i] += pattern[i] * (left[i] * gain[i])
        for i in range(MARGIN):
            line[i], out[width + i] = out[0], out[width - 1]
        for other in range(rows[0], rows[1] if rows[1] - rows[0] > 1 else 0):
            copy = previous[frame, other]
            for i in range(len(line)):
                copy[i] = line[i]


@parallel_kernel
def advance(
    frames: Floats,
    previous: Floats,
    bands: Floats,
    residual: Floats,
    proposal: Floats,
    anchor: Floats,
    meas: Floats,
    mask: Floats,
    inverse: Floats,
    step: np.float32,
    momentum: np.float32,
) -> None:
    """Overwrite the `previous` frames with the following ones, and clear the `bands` of the smoothness gradient.

    Those and `frames` have a margin. `residual` gets what the measurement held beyond the frames before the projection.
    """
    snapshots, height, width = meas.shape
    for task in numba.prange(snapshots * height):
        n, row = divmod(np.int64(task), height)
        state, problem = (frames, previous, bands, residual), (proposal, anchor, meas, mask, inverse)
        _advance_row(state, problem, step, momentum, n, row, np.empty(width, np.float32))


@_kernel
def through_projection(given: Floats, mask: Floats, inverse: Floats, residual: Floats, to_inverse: Floats) -> None:
    """Turn `given` into the gradient before the projection."""
    batch, count, pixels = given.shape
    for n in range(batch):
        seen = np.zeros(pixels, np.float32)
        for b in range(count):
            for i in range(pixels):
                seen[i] += mask[n, b, i] * given[n, b, i]
        for i in range(pixels):
            to_inverse[n, i] += seen[i] * residual[n, i]
            seen[i] *= inverse[n, i]
        for b in range(count):
            for i in range(pixels):
                given[n, b, i] -= mask[n, b, i] * seen[i]


@_kernel
def through_move(
    given: Floats,
    pulled: Floats,
    carried: Floats,
    frames: Floats,
    previous: Floats,
    force: Floats,
    proposal: Floats,
    anchor: Floats,
    step: np.float32,
    momentum: np.float32,
    to_proposal: Floats,
    to_anchor: Floats,
) -> tuple[np.float32, np.float32]:
    """Turn `given` into the gradient of `frames`, and `carried` into that of `previous`. All arrays are flat."""
    to_step = to_momentum = np.float32(0)
    for i in range(len(given)):
        to_step -= force[i] * given[i]
        to_momentum += (frames[i] - previous[i]) * given[i]
    for i in range(len(given)):
        to_proposal[i] += anchor[i] * given[i]
        to_anchor[i] += (proposal[i] - frames[i]) * given[i]
    for i in range(len(given)):
        own = given[i]
        given[i] = (np.float32(1) - anchor[i] + momentum) * own - step * pulled[i] + carried[i]
        carried[i] = -momentum * own
    return to_step, to_momentum


@_kernel
def _landings(shifts: Floats, corners: Array, rights: Floats, downs: Floats) -> None:
    """Fill in the first of the four blocks that each correspondence lands on, and the shares of those after it."""
    shifts, corners, rights, downs = borrowed((shifts, corners, rights, downs))
    rows, columns = corners.shape
    zero, scale = np.float32(0), np.float32(1 / BLOCK)
    for row in range(rows):
        for column in range(columns):
            x = np.float32(np.int32(column)) + shifts[0, row, column] * scale
            y = np.float32(row) + shifts[1, row, column] * scale
            x = min(x, np.float32(columns - 1)) if x > zero else zero
            y = min(y, np.float32(rows - 1)) if y > zero else zero
            left, top = np.floor(x), np.floor(y)
            corners[row, column] = np.int32(top * np.float32(columns + 1) + left)
            rights[row, column], downs[row, column] = x - left, y - top


@_kernel
def _side_loads(count: int, side: int, shifts: Floats, in_time: Floats, load: Floats, busier: Floats) -> None:
    frames, pairs, rows, columns = in_time.shape
    corners = np.empty((frames, pairs // 2, rows, columns), np.uint32)
    rights, downs = np.empty((2, rows, columns), np.float32)
    flat, below, one = load.reshape(frames, 2, -1), np.uint32(columns + 1), np.uint32(1)
    for is_counted in (False, True):
        for frame in range(frames):
            for pair in range(side, pairs, 2):
                time, places = frame % count, corners[frame, pair // 2]
                other = flat[frame - time + min(max(time + REACH[pair], 0), count - 1), side]
                if not is_counted:
                    _landings(shifts[frame, pair], places, rights, downs)
                for row in range(rows):
                    for column in range(columns):
                        at = places[row, column]
                        if is_counted:
                            at_end = max(other[at], other[at + one], other[at + below], other[at + below + one])
                            busier[frame, pair, row, column] = max(load[frame, side, row, column], at_end)
                            continue
                        lower = in_time[frame, pair, row, column] * downs[row, column]
                        upper, right = in_time[frame, pair, row, column] - lower, rights[row, column]
                        other[at] += upper - upper * right
                        other[at + one] += upper * right
                        other[at + below] += lower - lower * right
                        other[at + below + one] += lower * right


@parallel_kernel
def loads(count: int, shifts: Floats, in_time: Floats, load: Floats, busier: Floats) -> None:
    """Fill `busier` with the weight that meets at each correspondence's busier end.

    `load`, which has a spare row and column, comes with the weight that starts at each block on each side in time.
    """
    for side in numba.prange(2):
        _side_loads(count, np.int64(side), shifts, in_time, load, busier)
