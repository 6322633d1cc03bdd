"""The 3x3 layers on a CPU, by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016), which takes a quarter of the products.

Features are (N, B, h, w, C). A task takes twelve 4x4 tiles through all frames, so that a residual block's ReLU, its
convolution over time and its sum all happen in the cache. Output channels are a multiple of 16.
"""

from typing import Any

import numpy as np

from scitool.core.arrays import Floats, as_floats
from scitool.kernels.cpu.products import ROWS, multiply
from scitool.kernels.cpu.runtime.arguments import per_thread
from scitool.kernels.cpu.runtime.kernel import kernel
from scitool.kernels.cpu.runtime.language import (
    VECTOR_SIZE,
    Floats1,
    Floats3,
    Floats4,
    Floats5,
    inlined,
)
from scitool.kernels.cpu.simd import fill, larger, load, store

_SIDE, _SPAN = 4, 6  # Of a tile, and of what it reads.
_PIXELS, _POINTS = _SIDE**2, _SPAN**2
_KERNEL_TO_POINTS = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24


def space_weights(weight: Floats) -> Floats:
    """Return a 3x3 layer's weights, (outputs, inputs, 3, 3), transformed as (36, outputs / 16, inputs, 16)."""
    points = np.einsum("ay,oiyx,bx->aboi", _KERNEL_TO_POINTS, weight, _KERNEL_TO_POINTS, optimize=True)
    return as_floats(points.reshape(_POINTS, -1, VECTOR_SIZE, weight.shape[1]).swapaxes(2, 3))


def time_weights(weight: Floats) -> Floats:
    """Return the weights of a layer over time, (outputs, inputs, 3, 1), as (3, outputs / 16, inputs, 16)."""
    return as_floats(weight.reshape(-1, VECTOR_SIZE, weight.shape[1], 3).transpose(3, 0, 2, 1))


@inlined
def _to_points(source: Floats, at: int, step: int, target: Floats, to: int, to_step: int) -> None:
    a, b, c = load(source, at), load(source, at + step), load(source, at + 2 * step)
    d, e, f = load(source, at + 3 * step), load(source, at + 4 * step), load(source, at + 5 * step)
    two, four = fill(2.0), fill(4.0)
    even, odd, near_even, near_odd = e - four * c, d - four * b, e - c, d - b
    store(target, to, four * (a - c) + near_even)
    store(target, to + to_step, even + odd)
    store(target, to + 2 * to_step, even - odd)
    store(target, to + 3 * to_step, near_even + two * near_odd)
    store(target, to + 4 * to_step, near_even - two * near_odd)
    store(target, to + 5 * to_step, (f - d) - four * near_odd)


@inlined
def _to_pixels(source: Floats, at: int, step: int) -> Any:
    b, c = load(source, at + step), load(source, at + 2 * step)
    d, e = load(source, at + 3 * step), load(source, at + 4 * step)
    near_sum, near_gap, far_sum, far_gap = b + c, b - c, d + e, d - e
    return (
        load(source, at) + near_sum + far_sum,
        near_gap + fill(2.0) * far_gap,
        near_sum + fill(4.0) * far_sum,
        near_gap + fill(8.0) * far_gap + load(source, at + 5 * step),
    )


@inlined
def _read_tile(frame: Floats, top: int, left: int, patch: Floats, half: Floats, points: Floats, at: int) -> None:
    """Transform a tile into `points`, (36, 12, channels rounded up to 16)."""
    height, width, channels = frame.shape
    source, start, stride = frame, ((top - 1) * width + left - 1) * channels, width * channels
    if min(top, left) < 1 or top + _SPAN > height or left + _SPAN > width:
        source, start, stride = patch, 0, _SPAN * channels
        for row in range(_SPAN):
            for column in range(_SPAN):
                y, x = top - 1 + row, left - 1 + column
                for channel in range(channels):
                    patch[row, column, channel] = frame[y, x, channel] if 0 <= y < height and 0 <= x < width else 0
    plane = points.shape[1] * points.shape[2]
    for element in range(0, channels, VECTOR_SIZE):
        for column in range(_SPAN):
            _to_points(
                source, start + column * channels + element, stride, half, column * VECTOR_SIZE, _SPAN * VECTOR_SIZE
            )
        for row in range(_SPAN):
            _to_points(half, row * _SPAN * VECTOR_SIZE, VECTOR_SIZE, points, row * _SPAN * plane + at + element, plane)


@inlined
def _write_tile(points: Floats, tile: int, bias: Floats, least: float, half: Floats, pixels: Floats, at: int) -> None:
    """Transform a tile back into `pixels`, which holds each tile's sixteen in a row."""
    channels = points.shape[2]
    plane = ROWS * channels
    for element in range(0, channels, VECTOR_SIZE):
        for column in range(_SPAN):
            values = _to_pixels(points, column * plane + tile * channels + element, _SPAN * plane)
            for row in range(_SIDE):
                store(half, (row * _SPAN + column) * VECTOR_SIZE, values[row])
        offset, floor = load(bias, element), fill(least)
        for row in range(_SIDE):
            values = _to_pixels(half, row * _SPAN * VECTOR_SIZE, VECTOR_SIZE)
            for column in range(_SIDE):
                place = at + (tile * _PIXELS + row * _SIDE + column) * channels + element
                store(pixels, place, larger(floor, values[column] + offset))


@inlined
def _add_tile(pixels: Floats, at: int, base: Floats, out: Floats, top: int, left: int) -> None:
    height, width, channels = out.shape
    length = min(_SIDE, width - left) * channels
    for row in range(min(_SIDE, height - top)):
        start, source = ((top + row) * width + left) * channels, at + row * _SIDE * channels
        for element in range(0, length, VECTOR_SIZE):
            store(out, start + element, load(base, start + element) + load(pixels, source + element))


@inlined
def _over_time(ring: Floats, frame: int, count: int, weights: Floats, bias: Floats, tile_sums: Floats) -> None:
    """Convolve over three frames, whose pixels take turns in `ring`."""
    _, rows, channels = ring.shape
    earliest = max(frame - 1, 0)
    for row in range(0, rows, ROWS):
        for group in range(weights.shape[1]):
            out = (tile_sums, row * channels + group * VECTOR_SIZE, channels)
            for other in range(earliest, min(frame + 2, count)):
                left = (ring, (other % len(ring) * rows + row) * channels, channels)
                right = (
                    weights,
                    ((other - frame + 1) * weights.shape[1] + group) * channels * VECTOR_SIZE,
                    VECTOR_SIZE,
                )
                if other == earliest:
                    multiply(left, right, (bias, group * VECTOR_SIZE, 0), out, channels)
                else:
                    multiply(left, right, out, out, channels)


@kernel
def add_tiles(
    task: int,
    sources: Floats5,
    bases: Floats5,
    outs: Floats5,
    layers: tuple[Floats4, Floats1, Floats4, Floats1],
    room: tuple[Floats3, Floats3, Floats3, Floats3, Floats3, Floats3, Floats3],
) -> None:
    """Do `add_layers` for twelve tiles of one of the N."""
    n, first_tile = task % len(outs), task // len(outs) * ROWS
    source, base, out = sources[n], bases[n], outs[n]
    space, space_bias, time, time_bias = layers
    patch, half, points, products, ring, tile_sums, zeros = room
    count, height, width, channels = out.shape
    across, inputs, has_time = -(-width // _SIDE), source.shape[3], len(time) > 0
    tiles = min(ROWS, across * -(-height // _SIDE) - first_tile)
    for frame in range(count + has_time):
        slot = frame % len(ring) * ring[0].size
        if frame < count:
            for tile in range(tiles):
                row, column = divmod(first_tile + tile, across)
                _read_tile(source[frame], _SIDE * row, _SIDE * column, patch, half, points, tile * points.shape[2])
            for point in range(_POINTS):
                left = (points, point * ROWS * points.shape[2], points.shape[2])
                for group in range(space.shape[1]):
                    right = (space, (point * space.shape[1] + group) * inputs * VECTOR_SIZE, VECTOR_SIZE)
                    multiply(
                        left,
                        right,
                        (zeros, 0, 0),
                        (products, point * ROWS * channels + group * VECTOR_SIZE, channels),
                        inputs,
                    )
            for tile in range(tiles):
                _write_tile(products, tile, space_bias, 0.0 if has_time else -np.inf, half, ring, slot)
        done, sums = frame - has_time, ring
        if done < 0:
            continue
        if has_time:
            _over_time(ring, done, count, time, time_bias, tile_sums)
            sums, slot = tile_sums, 0
        for tile in range(tiles):
            row, column = divmod(first_tile + tile, across)
            at = slot + tile * _PIXELS * channels
            _add_tile(sums, at, base[min(done, len(base) - 1)], out[done], _SIDE * row, _SIDE * column)


def add_layers(
    source: Floats, base: Floats, out: Floats, space: Floats, space_bias: Floats, time: Floats, time_bias: Floats
) -> None:
    """Fill `out` with base + time(relu(space(source))), or if `time` is empty, with base + space(source)."""
    (batch, _, height, width, channels), inputs = out.shape, source.shape[4]
    tiles = -(-height // _SIDE) * -(-width // _SIDE)
    room = (
        per_thread(_SPAN, _SPAN, inputs),
        per_thread(_SPAN, _SPAN, VECTOR_SIZE),
        per_thread(_POINTS, ROWS, -(-inputs // VECTOR_SIZE) * VECTOR_SIZE),
        per_thread(_POINTS, ROWS, channels),
        per_thread(3, ROWS * _PIXELS, channels),
        per_thread(1, ROWS * _PIXELS, channels),
        per_thread(1, 1, VECTOR_SIZE),
    )
    add_tiles(batch * -(-tiles // ROWS), source, base, out, (space, space_bias, time, time_bias), room)
