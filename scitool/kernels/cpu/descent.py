"""An iteration of `Correspondences.solve` on the CPU but for its smoothness, the gradient of that, and `Correspondences.loads`.

Frames are (N, B, pixels), and what a snapshot's frames share is (N, pixels).
"""

from typing import Any

import numba
import numpy as np

from scitool.core.arrays import Array, Floats
from scitool.kernels.cpu.parallel import parallel_kernel
from scitool.kernels.cpu.simd import borrowed
from scitool.kernels.layout import BLOCK, REACH

_CHUNK = 2048  # Pixels, whose frames stay in the cache from the move to the projection.
_kernel: Any = numba.njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract", "reassoc"})


@parallel_kernel
def advance(
    frames: Floats,
    previous: Floats,
    force: Floats,
    proposal: Floats,
    anchor: Floats,
    meas: Floats,
    mask: Floats,
    inverse: Floats,
    step: np.float32,
    momentum: np.float32,
    following: Floats,
    residual: Floats,
) -> None:
    """Gives the `following` frames, and the `residual` that the measurement held beyond them before the projection."""
    batch, count, pixels = frames.shape
    chunks = -(-pixels // _CHUNK)
    for task in numba.prange(batch * chunks):
        n, chunk = divmod(np.int64(task), chunks)
        part = slice(chunk * _CHUNK, (chunk + 1) * _CHUNK)
        left, measured, inverse_part = residual[n, part], meas[n, part], inverse[n, part]
        for i in range(len(left)):
            left[i] = measured[i]
        for b in range(count):
            own, past, pull, out = frames[n, b, part], previous[n, b, part], force[n, b, part], following[n, b, part]
            target, hold, pattern = proposal[n, b, part], anchor[n, b, part], mask[n, b, part]
            for i in range(len(left)):
                out[i] = own[i] + hold[i] * (target[i] - own[i]) - step * pull[i] + momentum * (own[i] - past[i])
            for i in range(len(left)):
                left[i] -= pattern[i] * out[i]
        for b in range(count):
            out, pattern = following[n, b, part], mask[n, b, part]
            for i in range(len(left)):
                out[i] += pattern[i] * (left[i] * inverse_part[i])


@_kernel
def through_projection(given: Floats, mask: Floats, inverse: Floats, residual: Floats, to_inverse: Floats) -> None:
    """Turns `given` into the gradient before the projection."""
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
    """On flat arrays. Turns `given` into the gradient of `frames`, and `carried` into that of `previous`."""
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
    """The first of the four blocks that each pair lands on, and the shares of those after it."""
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
    """With N and B as one axis. `load`, with a spare row and column, holds what starts at each block on each side."""
    for side in numba.prange(2):
        _side_loads(count, np.int64(side), shifts, in_time, load, busier)
