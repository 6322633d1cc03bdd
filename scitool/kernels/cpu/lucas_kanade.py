"""A Lucas-Kanade step for blocks. All frames are one axis, and so are the blocks, which number 16 or more.

A task is one frame.
"""

from typing import Any, NamedTuple

import numpy as np

from scitool.core.arrays import Floats
from scitool.kernels.cpu.runtime.arguments import PerThread, per_thread
from scitool.kernels.cpu.runtime.kernel import kernel
from scitool.kernels.cpu.runtime.language import (
    VECTOR_SIZE,
    Floats2,
    Floats3,
    Floats4,
    Floats5,
    helper,
    inlined,
)
from scitool.kernels.cpu.simd import fill, larger, load, smaller, store
from scitool.kernels.layout import REACH

TERMS = 5  # Of a block's normal equations: xx, xy, yy and the two targets.


class Constants(NamedTuple):
    """These numbers set how a Lucas-Kanade step is weighted and held back."""

    overshoot: float
    mismatch_per_gradient: float
    velocity_inertia: float
    velocity_ridge: float
    shift_inertia: float
    shift_ridge: float
    max_speed: float


@helper
def _weigh(sums: Floats, shifts: Floats, least: Floats, terms: Floats, margin: int, constants: Constants) -> None:
    """Fill `terms` with the normal equations for one pair of frames, each block's weighted by how well it matches."""
    size, length = len(least), terms.shape[1]
    for start in range(0, size, VECTOR_SIZE):
        at = min(start, size - VECTOR_SIZE)
        xx, xy, yy = load(sums, at), load(sums, size + at), load(sums, 2 * size + at)
        xt, yt, tt = load(sums, 3 * size + at), load(sums, 4 * size + at), load(sums, 5 * size + at)
        across, down = load(shifts, at), load(shifts, size + at)
        weight = fill(1.0) / (tt + load(least, at) + fill(constants.mismatch_per_gradient) * (xx + yy))
        values = (
            xx,
            xy,
            yy,
            xx * across + xy * down - fill(constants.overshoot) * xt,
            xy * across + yy * down - fill(constants.overshoot) * yt,
        )
        for term in range(TERMS):
            store(terms, term * length + margin + at, values[term] * weight)


@inlined
def _down(values: Floats, at: int, columns: int) -> Any:
    return fill(0.5) * load(values, at) + fill(0.25) * (load(values, at - columns) + load(values, at + columns))


@helper
def _smooth(values: Floats, sides: Floats, columns: int, out: Floats) -> None:
    """Smooth `values`, which has a margin of zeros. `sides` weights each block's left and right neighbour."""
    size = len(out)
    for start in range(0, size, VECTOR_SIZE):
        at = min(start, size - VECTOR_SIZE)
        left, right = _down(values, columns + at, columns), _down(values, columns + at + 2, columns)
        middle = fill(0.5) * _down(values, columns + at + 1, columns)
        store(out, at, middle + load(sides, at) * left + load(sides, size + at) * right)


def gather_room(rows: int, columns: int) -> tuple[Floats, PerThread]:
    """Return the last two arguments of `gather`."""
    sides = np.full((2, rows * columns), 0.25, np.float32)
    sides[0, ::columns] = sides[1, columns - 1 :: columns] = 0
    return sides, per_thread(TERMS, (rows + 2) * columns + 2)


@kernel
def gather(
    frame: int,
    sums: Floats5,
    shifts: Floats5,
    least: Floats2,
    intervals: Floats2,
    constants: Constants,
    equations: Floats4,
    joint: Floats3,
    sides: Floats2,
    terms: Floats2,
) -> None:
    """Fill each pair's `equations`, (F, 6, 5, blocks), and the `joint` ones of a single velocity, (F, 5, blocks)."""
    size, count, columns = least.shape[1], len(sums) // len(least), sums.shape[4]
    for pair in range(len(REACH)):
        _weigh(sums[frame, pair], shifts[frame, pair], least[frame // count], terms, columns + 1, constants)
        for term in range(TERMS):
            own, total = equations[frame, pair, term], joint[frame, term]
            _smooth(terms[term], sides, columns, own)
            factor = intervals[frame, pair] * (intervals[frame, pair] if term < 3 else np.float32(1))
            for at in range(size):
                total[at] = (total[at] if pair else np.float32(0)) + factor * own[at]


@inlined
def _solved(equations: Floats, at: int, size: int, x: Any, y: Any, inertia_and_ridge: tuple[float, float]) -> Any:
    xx, xy, yy = load(equations, at), load(equations, size + at), load(equations, 2 * size + at)
    hold = fill(inertia_and_ridge[1]) + fill(inertia_and_ridge[0]) * (xx + yy)
    xx, yy = xx + hold, yy + hold
    x_target, y_target = load(equations, 3 * size + at) + hold * x, load(equations, 4 * size + at) + hold * y
    inverse = fill(1.0) / (xx * yy - xy * xy)
    return (yy * x_target - xy * y_target) * inverse, (xx * y_target - xy * x_target) * inverse


@kernel
def solve(
    frame: int,
    equations: Floats4,
    all_joint: Floats3,
    priors: Floats4,
    intervals: Floats2,
    constants: Constants,
    velocities: Floats3,
    all_shifts: Floats5,
) -> None:
    """Fill each block's velocity from the joint equations, and then its six shifts from their own."""
    joint, prior, velocity, shifts = all_joint[frame], priors[frame], velocities[frame], all_shifts[frame]
    size, limit = velocity.shape[1], fill(constants.max_speed)
    velocity_hold = constants.velocity_inertia, constants.velocity_ridge
    shift_hold = constants.shift_inertia, constants.shift_ridge
    for start in range(0, size, VECTOR_SIZE):
        at = min(start, size - VECTOR_SIZE)
        solved = _solved(joint, at, size, load(prior, at), load(prior, size + at), velocity_hold)
        for axis in range(2):
            store(velocity, axis * size + at, smaller(limit, larger(fill(0.0) - limit, solved[axis])))
    for pair in range(len(REACH)):
        reach, own = fill(intervals[frame, pair]), equations[frame, pair]
        for start in range(0, size, VECTOR_SIZE):
            at = min(start, size - VECTOR_SIZE)
            solved = _solved(own, at, size, reach * load(velocity, at), reach * load(velocity, size + at), shift_hold)
            for axis in range(2):
                store(shifts, (2 * pair + axis) * size + at, solved[axis])
