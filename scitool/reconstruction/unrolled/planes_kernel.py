"""Between images and features on a CPU: packing a stage's views, and its last layers straight into images."""

import numba
import numpy as np

from scitool.core.arrays import Array, Floats
from scitool.reconstruction.lanes import LANES, borrowed
from scitool.reconstruction.unrolled.parallel import parallel_kernel
from scitool.reconstruction.unrolled.products import ROWS, multiply


@parallel_kernel
def interleave(images: tuple[Array, ...], cells: Array) -> None:
    """Each (F, H, W/2) into (F, H/2, W/2, 2K). A value is a pair of pixels."""
    for frame in numba.prange(len(cells)):
        for row in range(cells.shape[1]):
            for number in range(len(images)):
                upper, lower = images[number][frame, 2 * row], images[number][frame, 2 * row + 1]
                for column in range(cells.shape[2]):
                    cells[frame, row, column, 2 * number] = upper[column]
                    cells[frame, row, column, 2 * number + 1] = lower[column]


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _write_frame(features: Floats, weights: Floats, bias: Floats, planes: Floats, room: Floats, side: int) -> None:
    features, weights, bias, planes, room = borrowed((features, weights, bias, planes, room))
    height, width, channels = features.shape
    for row in range(height):
        for column in range(0, width, ROWS):
            start = min(column, width - ROWS)
            left = features, (row * width + start) * channels, channels
            multiply(left, (weights, 0, LANES), (bias, 0, 0), (room, start * LANES, LANES), channels)
        for number in range(len(planes)):
            for down in range(side):
                line, first = planes[number, side * row + down], (number * side + down) * side
                if side == 1:
                    for column in range(width):
                        line[column] = room[column, first]
                else:
                    for column in range(width):
                        line[2 * column], line[2 * column + 1] = room[column, first], room[column, first + 1]


@parallel_kernel
def write_planes(features: Floats, weights: Floats, bias: Floats, planes: Floats, side: int) -> None:
    """A 1x1 layer of (F, h, w, C), into (F, K, side * h, side * w). It has up to 16 outputs, and w is 12 or more."""
    for frame in numba.prange(len(features)):
        room = np.empty((features.shape[2], LANES), np.float32)
        _write_frame(features[frame], weights, bias, planes[frame], room, side)
