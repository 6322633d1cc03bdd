"""Passes over cells of 2x2 pixels, each of which also takes a value from its block.

All frames are one axis, and a task is one frame.
"""

import numpy as np

from scitool.core.arrays import Floats
from scitool.kernels.cpu.runtime.arguments import PerThread, per_thread
from scitool.kernels.cpu.runtime.kernel import kernel
from scitool.kernels.cpu.runtime.language import VECTOR_SIZE, Floats1, Floats2, Floats3, Floats4, helper
from scitool.kernels.cpu.simd import decay, fill, larger, load, store


@kernel
def add_evidence(frame: int, all_evidence: Floats4, weights: Floats2, bias: Floats1, all_features: Floats4) -> None:
    """Add a 1x1 layer of each block's (F, K, rows, columns) to its cells' (F, h, w, C). `weights` is (K, C)."""
    evidence, features = all_evidence[frame], all_features[frame]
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


@helper
def _softmax(lines: Floats) -> None:
    """Take the softmax along the first axis, in place. The second is a multiple of 16."""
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


def new_lines(scores: Floats) -> PerThread:
    """Return the room that `share` needs."""
    return per_thread(scores.shape[1], -(-scores.shape[3] // VECTOR_SIZE) * VECTOR_SIZE)


@kernel
def share(
    frame: int, scores: Floats4, penalty: Floats4, weights: Floats4, largest: Floats4, anchor: Floats3, lines: Floats2
) -> None:
    """Fill each cell's `weights` by a softmax, each block's `largest` of them, and each pixel's `anchor`."""
    _, numbers, height, width = scores.shape
    for row in range(height):
        for number in range(numbers):
            line, own = lines[number], scores[frame, number, row]
            for column in range(width):
                line[column] = own[column]
            if number < penalty.shape[1]:
                taken = penalty[frame, number, row // 2]
                for block in range(width // 2):
                    line[2 * block] -= taken[block]
                    line[2 * block + 1] -= taken[block]
        _softmax(lines)
        for number in range(weights.shape[1]):
            line, own, most = lines[number], weights[frame, number, row], largest[frame, number, row // 2]
            for column in range(width):
                own[column] = line[column]
            for block in range(width // 2):
                so_far = most[block] if row % 2 else np.float32(0)
                most[block] = max(so_far, line[2 * block], line[2 * block + 1])
        for down in range(2):
            line, pixels = lines[weights.shape[1]], anchor[frame, 2 * row + down]
            for column in range(width):
                pixels[2 * column] = pixels[2 * column + 1] = line[column]


@kernel
def scale_by_block(frame: int, weights: Floats4, factors: Floats4) -> None:
    """Multiply each cell's weights by its block's factors."""
    for pair in range(weights.shape[1]):
        for row in range(weights.shape[2]):
            line, own = weights[frame, pair, row], factors[frame, pair, row // 2]
            for block in range(len(own)):
                line[2 * block] *= own[block]
                line[2 * block + 1] *= own[block]
