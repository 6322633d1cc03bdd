"""Many small least-squares fits, one for each 8x8 patch, with the spread that noise would leave in each residual."""

import numpy as np

from scitool.core.arrays import Array
from scitool.kernels.cpu.compiling import compiled
from scitool.kernels.cpu.simd import VECTOR_SIZE, fill, load, store

SIDE = 8
_PIXELS = SIDE * SIDE


@compiled(fastmath=True)
def fit(values: Array, live: Array, images: Array, mixtures: Array, terms: Array) -> tuple[Array, Array]:
    """Fit each patch of `values`, (N, 64), with terms that are each one of the `images` times one of its `mixtures`.

    Each row of `terms` numbers an image and a mixture. The first result is (3, N, 64): the squared residuals, their
    expected values under noise of variance 1, and their expected values under noise whose variance is the fitted
    signal. The second is (N, terms): the sum of squares that each term explains beyond those before it.
    """
    found, explained = np.empty((3, len(values), _PIXELS)), np.empty((len(values), len(terms)))
    basis, rounded = np.empty((len(terms), _PIXELS)), np.empty((len(terms), _PIXELS), np.float32)
    leaves, signal = np.empty(_PIXELS, np.float32), np.empty(_PIXELS)
    for patch in range(len(values)):
        for term in range(len(terms)):
            image, mixture = terms[term, 0], terms[term, 1]
            for i in range(_PIXELS):
                basis[term, i] = images[image, i] * mixtures[patch, mixture, i]
        residuals = _make_orthonormal(basis, values[patch].copy(), explained[patch])
        for i in range(_PIXELS):  # Array expressions would take seconds longer to compile.
            signal[i] = max(values[patch, i] - residuals[i], 0)
            for term in range(len(terms)):
                rounded[term, i] = basis[term, i]
        for row in range(_PIXELS):  # Of the matrix that takes values to residuals.
            for column in range(0, _PIXELS, 2 * VECTOR_SIZE):
                first = second = fill(0.0)
                for term in range(len(terms)):
                    factor = fill(rounded[term, row])
                    first = first - factor * load(rounded, term * _PIXELS + column)
                    second = second - factor * load(rounded, term * _PIXELS + column + VECTOR_SIZE)
                store(leaves, column, first)
                store(leaves, column + VECTOR_SIZE, second)
            leaves[row] += live[patch, row]
            per_floor = per_slope = 0.0
            for i in range(_PIXELS):
                per_floor += leaves[i] * leaves[i]
                per_slope += leaves[i] * leaves[i] * signal[i]
            found[0, patch, row], found[1, patch, row], found[2, patch, row] = residuals[row] ** 2, per_floor, per_slope
    return found, explained


@compiled(fastmath=True)
def _make_orthonormal(basis: Array, values: Array, explained: Array) -> Array:
    """Run Gram-Schmidt in place, which zeroes a row that adds nothing, and return what the rows leave of `values`."""
    least = 1e-9 * np.square(basis).sum()
    for term in range(len(basis)):
        length = overlap = 0.0
        for i in range(_PIXELS):
            length += basis[term, i] * basis[term, i]
        factor = length**-0.5 if length > least else 0.0
        for i in range(_PIXELS):
            basis[term, i] *= factor
            overlap += basis[term, i] * values[i]
        explained[term] = overlap * overlap
        for i in range(_PIXELS):
            values[i] -= overlap * basis[term, i]
        for other in range(term + 1, len(basis)):
            overlap = 0.0
            for i in range(_PIXELS):
                overlap += basis[term, i] * basis[other, i]
            for i in range(_PIXELS):
                basis[other, i] -= overlap * basis[term, i]
    return values
