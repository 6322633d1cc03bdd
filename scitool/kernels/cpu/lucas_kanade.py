"""A Lucas-Kanade step for blocks. All frames are one axis, and so are the blocks, which number 16 or more."""

from typing import Any, NamedTuple

import numba
import numpy as np

from scitool.core.arrays import Floats
from scitool.kernels.cpu.compiling import compiled
from scitool.kernels.cpu.parallel import parallel_kernel
from scitool.kernels.cpu.simd import VECTOR_SIZE, borrowed, fill, larger, load, smaller, store
from scitool.kernels.layout import REACH

TERMS = 5  # Of a block's normal equations: xx, xy, yy and the two targets.

_kernel = compiled()
_inline: Any = numba.njit(forceinline=True, error_model="numpy")


class Constants(NamedTuple):
    """These numbers set how a Lucas-Kanade step is weighted and held back."""

    overshoot: float
    mismatch_per_gradient: float
    velocity_inertia: float
    velocity_ridge: float
    shift_inertia: float
    shift_ridge: float
    max_speed: float


@_kernel
def _weigh(sums: Floats, shifts: Floats, least: Floats, terms: Floats, margin: int, constants: Constants) -> None:
    """Fill `terms` with the normal equations for one pair of frames, each block's weighted by how well it matches."""
    sums, shifts, least, terms = borrowed((sums, shifts, least, terms))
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


@_inline
def _down(values: Floats, at: int, columns: int) -> Any:
    return fill(0.5) * load(values, at) + fill(0.25) * (load(values, at - columns) + load(values, at + columns))


@_kernel
def _smooth(values: Floats, sides: Floats, columns: int, out: Floats) -> None:
    """Smooth `values`, which has a margin of zeros. `sides` weights each block's left and right neighbour."""
    values, sides, out = borrowed((values, sides, out))
    size = len(out)
    for start in range(0, size, VECTOR_SIZE):
        at = min(start, size - VECTOR_SIZE)
        left, right = _down(values, columns + at, columns), _down(values, columns + at + 2, columns)
        middle = fill(0.5) * _down(values, columns + at + 1, columns)
        store(out, at, middle + load(sides, at) * left + load(sides, size + at) * right)


@parallel_kernel
def gather(
    sums: Floats,
    shifts: Floats,
    least: Floats,
    intervals: Floats,
    columns: int,
    constants: Constants,
    equations: Floats,
    joint: Floats,
) -> None:
    """Fill each pair's `equations`, (F, 6, 5, blocks), and the `joint` ones of a single velocity, (F, 5, blocks)."""
    size, count = least.shape[1], len(sums) // len(least)
    sides = np.full((2, size), 0.25, np.float32)
    sides[0, ::columns] = sides[1, columns - 1 :: columns] = 0
    for frame in numba.prange(len(sums)):
        terms = np.zeros((TERMS, size + 2 * columns + 2), np.float32)
        joint[frame] = 0
        for pair in range(len(REACH)):
            _weigh(
                sums[frame, pair], shifts[frame, pair], least[np.int64(frame) // count], terms, columns + 1, constants
            )
            for term in range(TERMS):
                own, total = equations[frame, pair, term], joint[frame, term]
                _smooth(terms[term], sides, columns, own)
                factor = intervals[frame, pair] * (intervals[frame, pair] if term < 3 else np.float32(1))
                for at in range(size):
                    total[at] += factor * own[at]


@_inline
def _solved(equations: Floats, at: int, size: int, x: Any, y: Any, inertia_and_ridge: tuple[float, float]) -> Any:
    xx, xy, yy = load(equations, at), load(equations, size + at), load(equations, 2 * size + at)
    hold = fill(inertia_and_ridge[1]) + fill(inertia_and_ridge[0]) * (xx + yy)
    xx, yy = xx + hold, yy + hold
    x_target, y_target = load(equations, 3 * size + at) + hold * x, load(equations, 4 * size + at) + hold * y
    inverse = fill(1.0) / (xx * yy - xy * xy)
    return (yy * x_target - xy * y_target) * inverse, (xx * y_target - xy * x_target) * inverse


@_kernel
def _solve_frame(
    equations: Floats,
    joint: Floats,
    prior: Floats,
    intervals: Floats,
    constants: Constants,
    velocity: Floats,
    shifts: Floats,
) -> None:
    equations, joint, prior, velocity, shifts = borrowed((equations, joint, prior, velocity, shifts))
    size, limit = velocity.shape[1], fill(constants.max_speed)
    velocity_hold = constants.velocity_inertia, constants.velocity_ridge
    shift_hold = constants.shift_inertia, constants.shift_ridge
    for start in range(0, size, VECTOR_SIZE):
        at = min(start, size - VECTOR_SIZE)
        solved = _solved(joint, at, size, load(prior, at), load(prior, size + at), velocity_hold)
        for axis in range(2):
            store(velocity, axis * size + at, smaller(limit, larger(fill(0.0) - limit, solved[axis])))
    for pair in range(len(REACH)):
        reach, own = fill(intervals[pair]), equations[pair]
        for start in range(0, size, VECTOR_SIZE):
            at = min(start, size - VECTOR_SIZE)
            solved = _solved(own, at, size, reach * load(velocity, at), reach * load(velocity, size + at), shift_hold)
            for axis in range(2):
                store(shifts, (2 * pair + axis) * size + at, solved[axis])


@parallel_kernel
def solve(
    equations: Floats,
    joint: Floats,
    prior: Floats,
    intervals: Floats,
    constants: Constants,
    velocity: Floats,
    shifts: Floats,
) -> None:
    """Fill each block's `velocity` from the joint equations, and then its six `shifts` from their own."""
    for frame in numba.prange(len(joint)):
        _solve_frame(
            equations[frame], joint[frame], prior[frame], intervals[frame], constants, velocity[frame], shifts[frame]
        )
