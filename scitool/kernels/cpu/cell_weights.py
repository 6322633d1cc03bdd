"""Passes over cells of 2x2 pixels, each of which also takes a value from its block. All frames are one axis."""

import numba
import numpy as np

from scitool.core.arrays import Floats
from scitool.kernels.cpu.compiling import compiled
from scitool.kernels.cpu.parallel import parallel_kernel
from scitool.kernels.cpu.simd import VECTOR_SIZE, borrowed, decay, fill, larger, load, store

_kernel = compiled(fastmath={"contract"})


@_kernel
def _add_to_frame(evidence: Floats, weights: Floats, bias: Floats, features: Floats) -> None:
    evidence, weights, bias, features = borrowed((evidence, weights, bias, features))
    (views, rows, columns), (height, width, channels) = evidence.shape, features.shape
    side = height // rows
    for row in range(rows):
        for column in range(columns):
            for element in range(0, channels, VECTOR_SIZE):
                read = load(bias, element)
                for view in range(views):
                    read = read + fill(evidence[view, row, column]) * load(weights, view * channels + element)
                for y in range(side * row, side * (row + 1)):
                    for x in range(side * column, side * (column + 1)):
                        at = (y * width + x) * channels + element
                        store(features, at, load(features, at) + read)


@parallel_kernel
def add_evidence(evidence: Floats, weights: Floats, bias: Floats, features: Floats) -> None:
    """Add a 1x1 layer of each block's (F, K, rows, columns) to its cells' (F, h, w, C). `weights` is (K, C)."""
    for frame in numba.prange(len(features)):
        _add_to_frame(evidence[frame], weights, bias, features[frame])


@_kernel
def _softmax(lines: Floats) -> None:
    """Take the softmax along the first axis, in place. The second is a multiple of 16."""
    lines = borrowed(lines)
    length = lines.shape[1]
    for column in range(0, length, VECTOR_SIZE):
        places, highest, total = range(column, lines.size, length), load(lines, column), fill(0.0)
        for at in places:
            highest = larger(highest, load(lines, at))
        for at in places:
            share = decay(load(lines, at) - highest)
            store(lines, at, share)
            total = total + share
        inverse = fill(1.0) / total
        for at in places:
            store(lines, at, load(lines, at) * inverse)


@_kernel
def _share_frame(
    scores: Floats, penalty: Floats, weights: Floats, largest: Floats, anchor: Floats, lines: Floats
) -> None:
    scores, penalty, weights, largest, anchor, lines = borrowed((scores, penalty, weights, largest, anchor, lines))
    height, width = scores.shape[1:]
    largest[:] = 0
    for row in range(height):
        for number in range(len(scores)):
            line, own = lines[number], scores[number, row]
            for column in range(width):
                line[column] = own[column]
            if number < len(penalty):
                taken = penalty[number, row // 2]
                for block in range(width // 2):
                    line[2 * block] -= taken[block]
                    line[2 * block + 1] -= taken[block]
        _softmax(lines)
        for number in range(len(weights)):
            line, own, most = lines[number], weights[number, row], largest[number, row // 2]
            for column in range(width):
                own[column] = line[column]
            for block in range(width // 2):
                most[block] = max(most[block], line[2 * block], line[2 * block + 1])
        for down in range(2):
            line, pixels = lines[len(weights)], anchor[2 * row + down]
            for column in range(width):
                pixels[2 * column] = pixels[2 * column + 1] = line[column]


@parallel_kernel
def share(scores: Floats, penalty: Floats, weights: Floats, largest: Floats, anchor: Floats) -> None:
    """Fill each cell's `weights` by a softmax, each block's `largest` of them, and each pixel's `anchor`."""
    for frame in numba.prange(len(scores)):
        lines = np.zeros((scores.shape[1], -(-scores.shape[3] // VECTOR_SIZE) * VECTOR_SIZE), np.float32)
        _share_frame(scores[frame], penalty[frame], weights[frame], largest[frame], anchor[frame], lines)


@parallel_kernel
def scale_by_block(weights: Floats, factors: Floats) -> None:
    """Multiply each cell's weights by its block's factors."""
    for frame in numba.prange(len(weights)):
        _scale_by_block_frame(weights[frame], factors[frame])


@_kernel
def _scale_by_block_frame(weights: Floats, factors: Floats) -> None:
    weights, factors = borrowed((weights, factors))
    for pair in range(len(weights)):
        for row in range(weights.shape[1]):
            line, own = weights[pair, row], factors[pair, row // 2]
            for block in range(len(own)):
                line[2 * block] *= own[block]
                line[2 * block + 1] *= own[block]
