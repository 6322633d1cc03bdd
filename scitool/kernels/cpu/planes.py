"""A 1x1 convolution that writes straight into images, in place of channels."""

import numpy as np

from scitool.core.arrays import Floats
from scitool.kernels.cpu.products import ROWS, multiply
from scitool.kernels.cpu.runtime.arguments import per_thread
from scitool.kernels.cpu.runtime.kernel import kernel
from scitool.kernels.cpu.runtime.language import VECTOR_SIZE, Floats1, Floats2, Floats4
from scitool.kernels.cpu.simd import evens, load, odds, prefetch, store


def in_vectors(outputs: Floats, side: int) -> Floats:
    """Return a layer's weights or biases, with up to 16 outputs last, in the order that `write_planes` takes."""
    padded = np.pad(outputs, [(0, 0)] * (outputs.ndim - 1) + [(0, VECTOR_SIZE - outputs.shape[-1])])
    return np.concatenate([padded[..., across::side] for across in range(side)], -1)


def write_planes(features: Floats, weights: Floats, bias: Floats, planes: Floats, side: int) -> None:
    """Fill (F, K, side * h, side * w) with a 1x1 layer of (F, h, w, C). w is even, and 12 or more."""
    write_frames(len(features), features, weights, bias, planes, per_thread(2, features.shape[2] * VECTOR_SIZE), side)


@kernel
def write_frames(
    frame: int, all_features: Floats4, weights: Floats2, bias: Floats1, all_planes: Floats4, room: Floats2, side: int
) -> None:
    """Do `write_planes` for one frame."""
    features, planes = all_features[frame], all_planes[frame]
    height, width, channels = features.shape
    size, rounds = width * VECTOR_SIZE, 4 if side == 1 else 3
    for row in range(height):
        for column in range(0, width, ROWS):
            start = min(column, width - ROWS)
            for at in range(start * channels, (start + ROWS) * channels, VECTOR_SIZE):
                prefetch(features, (row + 1) * width * channels + at)
            for plane in range(len(planes)):
                cell = (plane * height + row + 1) * width + start
                for at in range(cell * side**2, (cell + ROWS) * side**2, VECTOR_SIZE):
                    prefetch(planes, at)
            left = features, (row * width + start) * channels, channels
            multiply(left, (weights, 0, VECTOR_SIZE), (bias, 0, 0), (room, start * VECTOR_SIZE, VECTOR_SIZE), channels)
        # Putting the even values before the odd ones moves one bit of the output's number from last to first.
        for turn in range(rounds):
            source, target = turn % 2 * size, (turn + 1) % 2 * size
            for at in range(0, size // 2, VECTOR_SIZE):
                first, second = load(room, source + 2 * at), load(room, source + 2 * at + VECTOR_SIZE)
                store(room, target + at, evens(first, second))
                store(room, target + size // 2 + at, odds(first, second))
        for number in range(len(planes) * side):
            line, values = (
                planes[number // side, side * row + number % side],
                room[rounds % 2, number * side * width :],
            )
            for column in range(side * width):
                line[column] = values[column]
