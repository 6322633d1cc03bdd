"""Warping frames along their correspondences. A block's 4x4 pixels share one shift, and fill one SIMD vector.

Frames come as (runs * T, H + 2 * MARGIN, W + 2 * MARGIN), shifts as (runs * T, 6, 2, H/4, W/4) and weights as
(runs * T, 8, H/2, W/2). `count` is T, and `pair` numbers the six other frames that a frame is paired with. A task
is one frame, unless a kernel says otherwise.
"""

from typing import Any

import numpy as np

from scitool.core.arrays import Floats
from scitool.kernels.cpu import pixel_blocks as blocks
from scitool.kernels.cpu.pixel_blocks import load_block, load_rows, middle_rows, store_block, store_rows
from scitool.kernels.cpu.runtime.arguments import PerThread, per_thread
from scitool.kernels.cpu.runtime.kernel import kernel
from scitool.kernels.cpu.runtime.language import (
    VECTOR_SIZE,
    Floats3,
    Floats4,
    Floats5,
    Indices1,
    helper,
    inlined,
)
from scitool.kernels.cpu.simd import fill, load, prefetch, store
from scitool.kernels.layout import OVERHANG, REACH, SHARPNESS

MARGIN = OVERHANG + 3  # A block's source starts a pixel before where it lands, and is read as 8x8.
_GROUPS = 8
_ACROSS, _DOWN = len(REACH), len(REACH) + 1
_X_TAPS, _Y_TAPS, _PLACE, _PLAN_ROWS = 0, 4, 8, 9


def new_plan(shifts: Floats) -> PerThread:
    """Return room for the plan of where a row of blocks lands."""
    return per_thread(len(REACH), _PLAN_ROWS, -(-shifts.shape[-1] // VECTOR_SIZE) * VECTOR_SIZE)


@inlined
def _plan_taps(plan: Floats, at: int, part: Any) -> None:
    step, one = plan.shape[2], fill(1.0)
    outer = fill(SHARPNESS) * part * (one - part)
    second = (fill(SHARPNESS + 2) * part - fill(SHARPNESS + 3)) * part * part + one
    store(plan, at, outer * (one - part))
    store(plan, at + step, second)
    store(plan, at + 2 * step, one - outer - second)
    store(plan, at + 3 * step, outer * part)


@helper
def _plan_row(plan: Floats, count: int, frames: Floats, shifts: Floats, frame: int, pair: int, row: int) -> None:
    """Fill in each block's taps, and where its source starts in the other frame, or -1 if it has none."""
    _, height, width = frames.shape
    step, exists = plan.shape[2], 0 <= frame % count + REACH[pair] < count
    for column in range(shifts.shape[4]):  # Copied, since whole vectors would reach past the end of `shifts`.
        plan[pair, _X_TAPS, column] = np.float32(np.int32(4 * column + MARGIN)) + shifts[frame, pair, 0, row, column]
        plan[pair, _Y_TAPS, column] = np.float32(4 * row + MARGIN) + shifts[frame, pair, 1, row, column]
    low, one = fill(MARGIN - OVERHANG), fill(1.0)
    rightmost, lowest = fill(width + OVERHANG - MARGIN - 4), fill(height + OVERHANG - MARGIN - 4 if exists else -1)
    for at in range(pair * _PLAN_ROWS * step, (pair * _PLAN_ROWS + 1) * step, VECTOR_SIZE):
        x, y = load(plan, at + _X_TAPS * step), load(plan, at + _Y_TAPS * step)
        left, top = blocks.floor(x), blocks.floor(y)
        place = blocks.if_between(x, low, rightmost, (top - one) * fill(width) + left - one)
        store(plan, at + _PLACE * step, blocks.if_between(y, low, lowest, place))
        _plan_taps(plan, at + _X_TAPS * step, x - left)
        _plan_taps(plan, at + _Y_TAPS * step, y - top)


@inlined
def _source(plan: Floats, frames: Floats, frame: int, pair: int, column: int) -> int:
    """Return where a block's source starts. A tile has under 2**24 pixels, so float32 holds that exactly."""
    return (frame + REACH[pair]) * frames.shape[1] * frames.shape[2] + np.int64(plan[pair, _PLACE, column])


@inlined
def _taps(plan: Floats, pair: int, first: int, column: int) -> Any:
    own = plan[pair]
    return (
        fill(own[first, column]),
        fill(own[first + 1, column]),
        fill(own[first + 2, column]),
        fill(own[first + 3, column]),
    )


@inlined
def _sample(frames: Floats, at: int, plan: Floats, pair: int, column: int) -> Any:
    width, x, y = frames.shape[2], _taps(plan, pair, _X_TAPS, column), _taps(plan, pair, _Y_TAPS, column)
    a, b = load_rows(frames, at, width), load_rows(frames, at + 2 * width, width)
    c, d = load_rows(frames, at + 4 * width, width), load_rows(frames, at + 6 * width, width)
    upper = (y[0] * a + y[1] * middle_rows(a, b)) + (y[2] * b + y[3] * middle_rows(b, c))
    lower = (y[0] * b + y[1] * middle_rows(b, c)) + (y[2] * c + y[3] * middle_rows(c, d))
    near = x[0] * blocks.block_at_0(upper, lower) + x[1] * blocks.block_at_1(upper, lower)
    return near + (x[2] * blocks.block_at_2(upper, lower) + x[3] * blocks.block_at_3(upper, lower))


@inlined
def _add_rows(frames: Floats, at: int, rows: Any) -> None:
    store_rows(frames, at, frames.shape[2], load_rows(frames, at, frames.shape[2]) + rows)


@inlined
def _add_block(frames: Floats, at: int, block: Any) -> None:
    store_block(frames, at, frames.shape[2], load_block(frames, at, frames.shape[2]) + block)


@inlined
def _scatter(frames: Floats, at: int, plan: Floats, pair: int, column: int, block: Any) -> None:
    """Apply the adjoint of `_sample`."""
    width, x, y = frames.shape[2], _taps(plan, pair, _X_TAPS, column), _taps(plan, pair, _Y_TAPS, column)
    zero = fill(0.0)
    upper = x[0] * blocks.upper_at_0(block, zero) + x[1] * blocks.upper_at_1(block, zero)
    upper = upper + (x[2] * blocks.upper_at_2(block, zero) + x[3] * blocks.upper_at_3(block, zero))
    lower = x[0] * blocks.lower_at_0(block, zero) + x[1] * blocks.lower_at_1(block, zero)
    lower = lower + (x[2] * blocks.lower_at_2(block, zero) + x[3] * blocks.lower_at_3(block, zero))
    top, middle, bottom = middle_rows(zero, upper), middle_rows(upper, lower), middle_rows(lower, zero)
    _add_rows(frames, at, y[0] * upper + y[1] * top)
    _add_rows(frames, at + 2 * width, (y[0] * lower + y[1] * middle) + (y[2] * upper + y[3] * top))
    _add_rows(frames, at + 4 * width, y[1] * bottom + y[2] * lower + y[3] * middle)
    _add_rows(frames, at + 6 * width, y[3] * bottom)


@inlined
def _weight(weights: Floats, frame: int, pair: int, row: int, column: int) -> Any:
    _, pairs, height, width = weights.shape
    return blocks.load_cells(weights, ((frame * pairs + pair) * height + 2 * row) * width + 2 * column, width)


@inlined
def _prefetch_weights(weights: Floats, frame: int, pair: int, row: int, column: int) -> None:
    """Fetch one block's share of the next row of blocks."""
    _, pairs, height, width = weights.shape
    prefetch(weights, ((frame * pairs + pair) * height + 2 * row + 2) * width + 4 * column)


@inlined
def _add_cells(weights: Floats, frame: int, pair: int, row: int, column: int, block: Any) -> None:
    sums = blocks.cell_sums(block)
    for cell in range(4):
        weights[frame, pair, 2 * row + cell // 2, 2 * column + cell % 2] += sums[cell]


@inlined
def _home(frames: Floats, frame: int, row: int, column: int) -> int:
    return (frame * frames.shape[1] + 4 * row + MARGIN) * frames.shape[2] + 4 * column + MARGIN


@kernel
def pad(frame: int, frames: Floats3, padded: Floats3) -> None:
    """Add the margin, by repeating the edges."""
    _, height, width = frames.shape
    for row in range(height + 2 * MARGIN):
        source, target = frames[frame, min(max(row - MARGIN, 0), height - 1)], padded[frame, row]
        for column in range(width):
            target[MARGIN + column] = source[column]
        for column in range(MARGIN):
            target[column], target[MARGIN + width + column] = source[0], source[width - 1]


@kernel
def fold(frame: int, padded: Floats3, frames: Floats3) -> None:
    """Add the adjoint of `pad` to `frames`."""
    _, height, width = frames.shape
    for row in range(height + 2 * MARGIN):
        source, target = padded[frame, row], frames[frame, min(max(row - MARGIN, 0), height - 1)]
        for column in range(width):
            target[column] += source[MARGIN + column]
        for column in range(MARGIN):
            target[0] += source[column]
            target[width - 1] += source[MARGIN + width + column]


@inlined
def _smoothness_in_space(frames: Floats, weights: Floats, frame: int, row: int, column: int) -> Any:
    """Return a block's gradient. It is gathered, since adding to overlapping blocks would stall each load."""
    width, home = frames.shape[2], _home(frames, frame, row, column)
    own = load_block(frames, home, width)
    right, below = _weight(weights, frame, _ACROSS, row, column), _weight(weights, frame, _DOWN, row, column)
    left = blocks.one_left(_weight(weights, frame, _ACROSS, row, max(column - 1, 0)), right)
    above = blocks.one_up(_weight(weights, frame, _DOWN, max(row - 1, 0), column), below)
    across = right * (own - load_block(frames, home + 1, width)) + left * (own - load_block(frames, home - 1, width))
    down = below * (own - load_block(frames, home + width, width))
    return across + down + above * (own - load_block(frames, home - width, width))


@inlined
def _prefetch_rows(frames: Floats, out: Floats, frame: int, row: int, column: int) -> None:
    """Fetch one block's share of a row of blocks that is soon to come."""
    at = _home(frames, frame, row + 2, 0) + column * VECTOR_SIZE
    prefetch(frames, at)
    prefetch(out, at)


def add_smoothness(count: int, side: int, frames: Floats, shifts: Floats, weights: Floats, out: Floats) -> None:
    """Add the smoothness gradient to `out`.

    A frame adds to the frames that it is paired with, so only groups of frames that lie far enough apart run at once.
    The groups do not depend on the machine, and so neither does the order of the sums.
    """
    length = -(-len(frames) // _GROUPS)
    length, turns = (length, 2) if length >= max(REACH) else (1, max(REACH) + 1)
    for turn in range(turns):
        firsts = np.arange(turn * length, len(frames), turns * length, dtype=np.int64)
        smoothness(len(firsts), firsts, length, count, side, frames, shifts, weights, out, new_plan(shifts))


@kernel
def smoothness(
    group: int,
    firsts: Indices1,
    length: int,
    count: int,
    side: int,
    frames: Floats3,
    shifts: Floats5,
    weights: Floats4,
    out: Floats3,
    plan: Floats3,
) -> None:
    """Do `add_smoothness` for one group of `length` frames."""
    for frame in range(firsts[group], min(firsts[group] + length, len(frames))):
        for row in range(shifts.shape[3]):
            for pair in range(side, len(REACH), 2):
                _plan_row(plan, count, frames, shifts, frame, pair, row)
            for column in range(shifts.shape[4]):
                _prefetch_rows(frames, out, frame, row, column)
                _prefetch_weights(weights, frame, _ACROSS, row, column)
                _prefetch_weights(weights, frame, _DOWN, row, column)
                home = _home(frames, frame, row, column)
                own = load_block(frames, home, frames.shape[2])
                total = _smoothness_in_space(frames, weights, frame, row, column)
                for pair in range(side, len(REACH), 2):
                    _prefetch_rows(frames, out, frame + REACH[pair], row, column)
                    _prefetch_weights(weights, frame, pair, row, column)
                    if plan[pair, _PLACE, column] >= 0:
                        at = _source(plan, frames, frame, pair, column)
                        force = _weight(weights, frame, pair, row, column) * (
                            _sample(frames, at, plan, pair, column) - own
                        )
                        _scatter(out, at, plan, pair, column, force)
                        total = total - force
                _add_block(out, home, total)


@kernel
def smoothness_gradient(
    frame: int,
    count: int,
    side: int,
    frames: Floats3,
    given: Floats3,
    shifts: Floats5,
    factor: np.float32,
    to_weights: Floats4,
    plan: Floats3,
) -> None:
    """Add `factor` times the gradient of sum(given * smoothness(frames)) to `to_weights`."""
    width = frames.shape[2]
    for row in range(shifts.shape[3]):
        for pair in range(side, len(REACH), 2):
            _plan_row(plan, count, frames, shifts, frame, pair, row)
        for column in range(shifts.shape[4]):
            home = _home(frames, frame, row, column)
            own, own_given = load_block(frames, home, width), load_block(given, home, width)
            for pair in range(side, len(REACH), 2):
                if plan[pair, _PLACE, column] >= 0:
                    at = _source(plan, frames, frame, pair, column)
                    change = _sample(frames, at, plan, pair, column) - own
                    product = change * (_sample(given, at, plan, pair, column) - own_given)
                    _add_cells(to_weights, frame, pair, row, column, fill(factor) * product)
            for pair, step in ((_ACROSS, 1), (_DOWN, width)):
                change = load_block(frames, home + step, width) - own
                product = change * (load_block(given, home + step, width) - own_given)
                _add_cells(to_weights, frame, pair, row, column, fill(factor) * product)


@kernel
def differences(frame: int, count: int, frames: Floats3, shifts: Floats5, out: Floats4, plan: Floats3) -> None:
    """Fill `out`, (2 * runs, T, H, W), with how the frame before and the frame after differ from each frame."""
    rows, columns = shifts.shape[3:]
    for pair in range(2):
        for row in range(rows):
            _plan_row(plan, count, frames, shifts, frame, pair, row)
            for column in range(columns):
                change = fill(0.0)
                if plan[pair, _PLACE, column] >= 0:
                    own = load_block(frames, _home(frames, frame, row, column), frames.shape[2])
                    change = _sample(frames, _source(plan, frames, frame, pair, column), plan, pair, column) - own
                place = (((pair * len(frames) + frame) * rows + row) * 4 * columns + column) * 4
                store_block(out, place, 4 * columns, change)


@kernel
def differences_gradient(
    run: int, count: int, shifts: Floats5, given: Floats4, to_frames: Floats3, plan: Floats3
) -> None:
    """Add the adjoint of `differences`, applied to `given`, to `to_frames`. A task is one run."""
    rows, columns = shifts.shape[3:]
    for pair in range(2):
        for frame in range(run * count, (run + 1) * count):
            for row in range(rows):
                _plan_row(plan, count, to_frames, shifts, frame, pair, row)
                for column in range(columns):
                    if plan[pair, _PLACE, column] >= 0:
                        place = (((pair * len(to_frames) + frame) * rows + row) * 4 * columns + column) * 4
                        gradient = load_block(given, place, 4 * columns)
                        _scatter(to_frames, _source(plan, to_frames, frame, pair, column), plan, pair, column, gradient)
                        _add_block(to_frames, _home(to_frames, frame, row, column), fill(0.0) - gradient)


@kernel
def block_sums(frame: int, count: int, frames: Floats3, shifts: Floats5, out: Floats5, plan: Floats3) -> None:
    """Fill `out`, (runs * T, 6, 7, H/4, W/4), with the sums xx, xy, yy, xt, yt, tt and matched, or the last two."""
    width, is_whole = frames.shape[2], out.shape[2] > 2
    for pair in range(len(REACH)):
        for row in range(shifts.shape[3]):
            _plan_row(plan, count, frames, shifts, frame, pair, row)
            sums = out[frame, pair, :, row]
            for column in range(shifts.shape[4]):
                if plan[pair, _PLACE, column] < 0:
                    for number in range(len(sums)):
                        sums[number, column] = 0
                    continue
                home, at = _home(frames, frame, row, column), _source(plan, frames, frame, pair, column)
                t = _sample(frames, at, plan, pair, column) - load_block(frames, home, width)
                sums[-1, column] = 1
                if not is_whole:
                    sums[0, column] = blocks.totals(t * t, t, t)[0]
                    continue
                x = fill(0.5) * (load_block(frames, home + 1, width) - load_block(frames, home - 1, width))
                y = fill(0.5) * (load_block(frames, home + width, width) - load_block(frames, home - width, width))
                sums[0, column], sums[1, column], sums[2, column] = blocks.totals(x * x, x * y, y * y)
                sums[3, column], sums[4, column], sums[5, column] = blocks.totals(x * t, y * t, t * t)
