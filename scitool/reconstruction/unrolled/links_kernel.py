"""`links.py` on the CPU: one 4x4 block of pixels to a vector, since a block's pixels share one displacement.

Frames come as (N * B, H + 2 * MARGIN, W + 2 * MARGIN), shifts as (N * B, 6, 2, H/4, W/4) and weights as
(N * B, 8, H/2, W/2). `count` is B.
"""

from typing import Any

import numba
import numpy as np

from scitool.core.arrays import Floats
from scitool.reconstruction.lanes import borrowed, fill
from scitool.reconstruction.unrolled.blocks import (
    cell_sums,
    fill_cells,
    load_block,
    one_column_right,
    one_row_down,
    store_block,
    three_columns_right,
    three_rows_down,
    two_columns_right,
    two_rows_down,
)
from scitool.reconstruction.unrolled.links import OVERHANG, REACH, SHARPNESS

MARGIN = OVERHANG + 3  # A block's source starts a pixel before where it lands, and is read 8 wide.

_kernel: Any = numba.njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract"})
_inline: Any = numba.njit(forceinline=True, error_model="numpy", fastmath={"contract"})


@_inline
def _taps(fraction: np.float32) -> Any:
    one, sharpness = np.float32(1), np.float32(SHARPNESS)
    outer = sharpness * fraction * (one - fraction)
    first, last = outer * (one - fraction), outer * fraction
    second = ((sharpness + np.float32(2)) * fraction - (sharpness + np.float32(3))) * fraction * fraction + one
    return fill(first), fill(second), fill(one - first - second - last), fill(last)


@_inline
def _landing(frames: Floats, shifts: Floats, count: int, frame: int, link: int, row: int, column: int) -> Any:
    """Where a block's 8x8 source starts in `frames`, or -1, and the fractions of a pixel across and down."""
    _, height, width = frames.shape
    x = np.float32(4 * column + MARGIN) + shifts[frame, link, 0, row, column]
    y = np.float32(4 * row + MARGIN) + shifts[frame, link, 1, row, column]
    low, high = MARGIN - OVERHANG, OVERHANG - MARGIN - 4
    if not (0 <= frame % count + REACH[link] < count and low <= x <= width + high and low <= y <= height + high):
        return -1, np.float32(0), np.float32(0)
    left, top = np.int64(x), np.int64(y)
    return ((frame + REACH[link]) * height + top - 1) * width + left - 1, x - np.float32(left), y - np.float32(top)


@_inline
def _across(frames: Floats, at: int, width: int, taps: Any) -> Any:
    left, right = load_block(frames, at, width), load_block(frames, at + 4, width)
    near = taps[0] * left + taps[1] * one_column_right(left, right)
    return near + taps[2] * two_columns_right(left, right) + taps[3] * three_columns_right(left, right)


@_inline
def _sample(frames: Floats, at: int, x: np.float32, y: np.float32) -> Any:
    width, across, down = frames.shape[2], _taps(x), _taps(y)
    upper, lower = _across(frames, at, width, across), _across(frames, at + 4 * width, width, across)
    near = down[0] * upper + down[1] * one_row_down(upper, lower)
    return near + down[2] * two_rows_down(upper, lower) + down[3] * three_rows_down(upper, lower)


@_inline
def _add(frames: Floats, at: int, block: Any) -> None:
    store_block(frames, at, frames.shape[2], load_block(frames, at, frames.shape[2]) + block)


@_inline
def _scatter_across(frames: Floats, at: int, taps: Any, block: Any) -> None:
    zero = fill(0.0)
    left = taps[0] * block + taps[1] * three_columns_right(zero, block)
    _add(frames, at, left + taps[2] * two_columns_right(zero, block) + taps[3] * one_column_right(zero, block))
    right = taps[1] * three_columns_right(block, zero) + taps[2] * two_columns_right(block, zero)
    _add(frames, at + 4, right + taps[3] * one_column_right(block, zero))


@_inline
def _scatter(frames: Floats, at: int, x: np.float32, y: np.float32, block: Any) -> None:
    """The adjoint of `_sample`."""
    across, down, zero = _taps(x), _taps(y), fill(0.0)
    upper = down[0] * block + down[1] * three_rows_down(zero, block)
    upper = upper + down[2] * two_rows_down(zero, block) + down[3] * one_row_down(zero, block)
    lower = down[1] * three_rows_down(block, zero) + down[2] * two_rows_down(block, zero)
    lower = lower + down[3] * one_row_down(block, zero)
    _scatter_across(frames, at, across, upper)
    _scatter_across(frames, at + 4 * frames.shape[2], across, lower)


@_inline
def _weight(weights: Floats, frame: int, link: int, row: int, column: int) -> Any:
    top, left = 2 * row, 2 * column
    return fill_cells(
        weights[frame, link, top, left],
        weights[frame, link, top, left + 1],
        weights[frame, link, top + 1, left],
        weights[frame, link, top + 1, left + 1],
    )


@_inline
def _add_cells(weights: Floats, frame: int, link: int, row: int, column: int, block: Any) -> None:
    sums = cell_sums(block)
    for cell in range(4):
        weights[frame, link, 2 * row + cell // 2, 2 * column + cell % 2] += sums[cell]


@_inline
def _total(block: Any) -> Any:
    sums = cell_sums(block)
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


@_inline
def _home(frames: Floats, frame: int, row: int, column: int) -> int:
    return (frame * frames.shape[1] + 4 * row + MARGIN) * frames.shape[2] + 4 * column + MARGIN


@_kernel
def pad(frames: Floats) -> Floats:
    """Add the margin, by repeating the edges."""
    count, height, width = frames.shape
    padded = np.empty((count, height + 2 * MARGIN, width + 2 * MARGIN), np.float32)
    for frame in range(count):
        for row in range(height + 2 * MARGIN):
            source, target = frames[frame, min(max(row - MARGIN, 0), height - 1)], padded[frame, row]
            for column in range(width):
                target[MARGIN + column] = source[column]
            for column in range(MARGIN):
                target[column], target[MARGIN + width + column] = source[0], source[width - 1]
    return padded


@_kernel
def fold(padded: Floats, frames: Floats) -> None:
    """The adjoint of `pad`, added to `frames`."""
    count, height, width = frames.shape
    for frame in range(count):
        for row in range(height + 2 * MARGIN):
            source, target = padded[frame, row], frames[frame, min(max(row - MARGIN, 0), height - 1)]
            for column in range(width):
                target[column] += source[MARGIN + column]
            for column in range(MARGIN):
                target[0] += source[column]
                target[width - 1] += source[MARGIN + width + column]


@_kernel
def tension(count: int, side: int, frames: Floats, shifts: Floats, weights: Floats, out: Floats) -> None:
    """Adds to `out`, which has the margin too."""
    frames, shifts, weights, out = borrowed((frames, shifts, weights, out))
    width = frames.shape[2]
    rows, columns = shifts.shape[3:]
    for frame in range(len(frames)):
        for row in range(rows):
            for column in range(columns):
                home = _home(frames, frame, row, column)
                own, total = load_block(frames, home, width), fill(0.0)
                for link in range(side, len(REACH), 2):
                    at, x, y = _landing(frames, shifts, count, frame, link, row, column)
                    if at >= 0:
                        force = _weight(weights, frame, link, row, column) * (_sample(frames, at, x, y) - own)
                        _scatter(out, at, x, y, force)
                        total = total - force
                for link, step in ((6, 1), (7, width)):
                    force = _weight(weights, frame, link, row, column) * (load_block(frames, home + step, width) - own)
                    _add(out, home + step, force)
                    total = total - force
                _add(out, home, total)


@_kernel
def tension_gradient(
    count: int, side: int, frames: Floats, given: Floats, shifts: Floats, factor: float, to_weights: Floats
) -> None:
    """Adds `factor` times the gradient of sum(given * tension(frames)) to `to_weights`."""
    frames, given, shifts, to_weights = borrowed((frames, given, shifts, to_weights))
    width = frames.shape[2]
    rows, columns = shifts.shape[3:]
    for frame in range(len(frames)):
        for row in range(rows):
            for column in range(columns):
                home = _home(frames, frame, row, column)
                own, own_given = load_block(frames, home, width), load_block(given, home, width)
                for link in range(side, len(REACH), 2):
                    at, x, y = _landing(frames, shifts, count, frame, link, row, column)
                    if at >= 0:
                        product = (_sample(frames, at, x, y) - own) * (_sample(given, at, x, y) - own_given)
                        _add_cells(to_weights, frame, link, row, column, fill(factor) * product)
                for link, step in ((6, 1), (7, width)):
                    change = load_block(frames, home + step, width) - own
                    product = change * (load_block(given, home + step, width) - own_given)
                    _add_cells(to_weights, frame, link, row, column, fill(factor) * product)


@_kernel
def differences(count: int, frames: Floats, shifts: Floats, out: Floats) -> None:
    """`out` is (2, N * B, H, W), for the frame before and the frame after."""
    frames, shifts, out = borrowed((frames, shifts, out))
    rows, columns = shifts.shape[3:]
    for link in range(2):
        for frame in range(len(frames)):
            for row in range(rows):
                for column in range(columns):
                    at, x, y = _landing(frames, shifts, count, frame, link, row, column)
                    own = load_block(frames, _home(frames, frame, row, column), frames.shape[2])
                    place = (((link * len(frames) + frame) * rows + row) * 4 * columns + column) * 4
                    store_block(out, place, 4 * columns, _sample(frames, at, x, y) - own if at >= 0 else fill(0.0))


@_kernel
def differences_gradient(count: int, shifts: Floats, given: Floats, to_frames: Floats) -> None:
    shifts, given, to_frames = borrowed((shifts, given, to_frames))
    rows, columns = shifts.shape[3:]
    for link in range(2):
        for frame in range(len(to_frames)):
            for row in range(rows):
                for column in range(columns):
                    at, x, y = _landing(to_frames, shifts, count, frame, link, row, column)
                    if at >= 0:
                        place = (((link * len(to_frames) + frame) * rows + row) * 4 * columns + column) * 4
                        gradient = load_block(given, place, 4 * columns)
                        _scatter(to_frames, at, x, y, gradient)
                        _add(to_frames, _home(to_frames, frame, row, column), fill(0.0) - gradient)


@_kernel
def block_sums(count: int, frames: Floats, shifts: Floats, out: Floats) -> None:
    """`out` is zeros of (7, N * B, 6, H/4, W/4), in the order of `links.BlockSums`."""
    frames, shifts, out = borrowed((frames, shifts, out))
    width = frames.shape[2]
    rows, columns = shifts.shape[3:]
    for frame in range(len(frames)):
        for link in range(len(REACH)):
            for row in range(rows):
                for column in range(columns):
                    at, x, y = _landing(frames, shifts, count, frame, link, row, column)
                    if at < 0:
                        continue
                    home = _home(frames, frame, row, column)
                    across = fill(0.5) * (load_block(frames, home + 1, width) - load_block(frames, home - 1, width))
                    down = load_block(frames, home + width, width) - load_block(frames, home - width, width)
                    down = fill(0.5) * down
                    change = _sample(frames, at, x, y) - load_block(frames, home, width)
                    out[0, frame, link, row, column] = _total(across * across)
                    out[1, frame, link, row, column] = _total(across * down)
                    out[2, frame, link, row, column] = _total(down * down)
                    out[3, frame, link, row, column] = _total(across * change)
                    out[4, frame, link, row, column] = _total(down * change)
                    out[5, frame, link, row, column] = _total(change * change)
                    out[6, frame, link, row, column] = 1
