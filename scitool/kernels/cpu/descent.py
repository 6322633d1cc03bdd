"""A step of projected gradient descent with momentum, its own gradient, and the loads that keep it stable.

For the step, frames are (snapshots * B, H, W), and what a snapshot's frames share is (snapshots, H, W). For its
gradient, they are (snapshots, B, pixels) and (snapshots, pixels).
"""

from typing import Annotated

import numpy as np

from scitool.core.arrays import Array, Floats
from scitool.kernels.cpu.correspondences import MARGIN
from scitool.kernels.cpu.runtime.arguments import PerThread, per_thread
from scitool.kernels.cpu.runtime.kernel import kernel, summing_kernel
from scitool.kernels.cpu.runtime.language import ArrayType, Floats1, Floats2, Floats3, Floats4, Floats5, helper
from scitool.kernels.cpu.simd import prefetch_line
from scitool.kernels.layout import BLOCK, REACH


@helper
def _take_row(forces: Floats, rows: tuple[int, int], force: Floats) -> None:
    """Sum these rows of a frame's forces into `force`, with the margins folded onto the edges, and clear them."""
    width = len(force)
    for i in range(width):
        force[i] = 0
    for row in range(rows[0], rows[1]):
        line = forces[row]
        inside = line[MARGIN:]
        for i in range(width):
            force[i] += inside[i]
        for i in range(MARGIN):
            force[0] += line[i]
            force[width - 1] += inside[width + i]
        for i in range(len(line)):
            line[i] = 0


@kernel
def advance(
    task: int,
    frames: Floats3,
    previous: Floats3,
    forces: Floats3,
    residual: Floats3,
    proposal: Floats3,
    anchor: Floats3,
    meas: Floats3,
    mask: Floats3,
    inverse: Floats3,
    step: np.float32,
    momentum: np.float32,
    force: Floats1,
) -> None:
    """Overwrite the `previous` frames with the following ones, and clear the `forces`, the smoothness gradient.

    Those and `frames` have a margin. `residual` gets what the measurement held beyond the frames before the projection.
    A task is one row of one snapshot, and `force` is room for a row.
    """
    snapshots, height, width = meas.shape
    n, row = task // height, task % height
    left, gain = residual[n, row], inverse[n, row]
    own_frames = range(n * (len(frames) // snapshots), (n + 1) * (len(frames) // snapshots))
    rows = (row + MARGIN if row else 0), (row + MARGIN + 1 if row < height - 1 else height + 2 * MARGIN)
    measured = meas[n, row]
    for i in range(width):
        left[i] = measured[i]
    for frame in own_frames:
        coming = min(frame + 1, len(frames) - 1)
        for padded in (forces, frames, previous):
            prefetch_line(padded[coming, row + MARGIN])
        for given in (proposal, anchor, mask):
            prefetch_line(given[coming, row])
        _take_row(forces[frame], rows, force)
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


@kernel
def through_projection(
    n: int, given: Floats3, mask: Floats3, inverse: Floats2, residual: Floats2, to_inverse: Floats2, seen: Floats1
) -> None:
    """Turn `given` into the gradient before the projection. A task is one snapshot, and `seen` is room for an image."""
    _, count, pixels = given.shape
    for i in range(pixels):
        seen[i] = 0
    for b in range(count):
        for i in range(pixels):
            seen[i] += mask[n, b, i] * given[n, b, i]
    for i in range(pixels):
        to_inverse[n, i] += seen[i] * residual[n, i]
        seen[i] *= inverse[n, i]
    for b in range(count):
        for i in range(pixels):
            given[n, b, i] -= mask[n, b, i] * seen[i]


@summing_kernel
def through_move(
    _: int,
    given: Floats1,
    pulled: Floats1,
    carried: Floats1,
    frames: Floats1,
    previous: Floats1,
    force: Floats1,
    proposal: Floats1,
    anchor: Floats1,
    step: np.float32,
    momentum: np.float32,
    to_proposal: Floats1,
    to_anchor: Floats1,
    to_schedule: Floats1,
) -> None:
    """Turn `given` into the gradient of `frames`, and `carried` into that of `previous`, in one task.

    All arrays are flat. `to_schedule` gets the gradients of the step and of the momentum.
    """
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
    to_schedule[0], to_schedule[1] = to_step, to_momentum


@helper
def _landings(shifts: Floats, corners: Array, rights: Floats, downs: Floats) -> None:
    """Fill in the first of the four blocks that each correspondence lands on, and the shares of those after it."""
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


def loads_room(in_time: Floats) -> tuple[PerThread, ...]:
    """Return the last two arguments of `loads`."""
    frames, pairs, rows, columns = in_time.shape
    return per_thread(frames, pairs // 2, rows, columns, dtype=np.uint32), per_thread(2, rows, columns)


@kernel
def loads(
    side: int,
    count: int,
    shifts: Floats5,
    in_time: Floats4,
    load: Floats3,
    busier: Floats4,
    corners: Annotated[Array, ArrayType(4, np.uint32)],
    shares: Floats3,
) -> None:
    """Fill `busier` with the weight that meets at each correspondence's busier end. A task is one side in time.

    `load` comes with the weight that starts at each block on each side. Its blocks are one axis, and have a spare row
    and column.
    """
    frames, pairs, rows, columns = in_time.shape
    rights, downs, below, one = shares[0], shares[1], np.uint32(columns + 1), np.uint32(1)
    for is_counted in range(2):
        for frame in range(frames):
            for pair in range(side, pairs, 2):
                time, places = frame % count, corners[frame, pair // 2]
                other = load[frame - time + min(max(time + REACH[pair], 0), count - 1), side]
                if not is_counted:
                    _landings(shifts[frame, pair], places, rights, downs)
                for row in range(rows):
                    own = load[frame, side, row * (columns + 1) :]
                    for column in range(columns):
                        at = places[row, column]
                        if is_counted:
                            at_end = max(other[at], other[at + one], other[at + below], other[at + below + one])
                            busier[frame, pair, row, column] = max(own[column], at_end)
                            continue
                        lower = in_time[frame, pair, row, column] * downs[row, column]
                        upper, right = in_time[frame, pair, row, column] - lower, rights[row, column]
                        other[at] += upper - upper * right
                        other[at + one] += upper * right
                        other[at + below] += lower - lower * right
                        other[at + below + one] += lower * right
