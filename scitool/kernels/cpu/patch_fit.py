"""Many small least-squares fits, one for each 8x8 patch, with the spread that noise would leave in each residual."""

import numpy as np

from scitool.core.arrays import Array
from scitool.kernels.cpu.compiling import compiled
from scitool.kernels.cpu.simd import VECTOR_SIZE, fill, load, store

SIDE = 8
_PIXELS = SIDE * SIDE
_ZERO = np.float32(0)


@compiled(fastmath=True)
def fit(values: Array, live: Array, images: Array, mixtures: Array, terms: Array) -> tuple[Array, Array]:
    """Fit each patch of `values`, (N, 64), with terms that are each one of the `images` times one of its `mixtures`.

    All are float32. Each row of `terms` numbers an image and a mixture. The first result is (3, N, 64): the squared
    residuals, their expected values under noise of variance 1, and those under noise whose variance is the fitted
    signal. The second is (N, terms): the sum of squares that each term explains beyond those before it.
    """
    found = np.empty((3, len(values), _PIXELS), np.float32)
    explained, basis = np.empty((len(values), len(terms)), np.float32), np.empty((len(terms), _PIXELS), np.float32)
    leaves, signal = np.empty(_PIXELS, np.float32), np.empty(_PIXELS, np.float32)
    for patch in range(len(values)):
        for term in range(len(terms)):
            image, mixture = terms[term, 0], terms[term, 1]
            for i in range(_PIXELS):
                basis[term, i] = images[image, i] * mixtures[patch, mixture, i]
        residuals = _make_orthonormal(basis, values[patch].copy(), explained[patch])
        for i in range(_PIXELS):  # Array expressions would take seconds longer to compile.
            signal[i] = max(values[patch, i] - residuals[i], _ZERO)
        for row in range(_PIXELS):  # Of the matrix that takes values to residuals.
            for column in range(0, _PIXELS, 2 * VECTOR_SIZE):
                first = second = fill(0.0)
                for term in range(len(terms)):
                    factor = fill(basis[term, row])
                    first = first - factor * load(basis, term * _PIXELS + column)
                    second = second - factor * load(basis, term * _PIXELS + column + VECTOR_SIZE)
                store(leaves, column, first)
                store(leaves, column + VECTOR_SIZE, second)
            leaves[row] += live[patch, row]
            per_floor = per_slope = _ZERO
            for i in range(_PIXELS):
                per_floor += leaves[i] * leaves[i]
                per_slope += leaves[i] * leaves[i] * signal[i]
            found[0, patch, row] = residuals[row] * residuals[row]
            found[1, patch, row], found[2, patch, row] = per_floor, per_slope
    return found, explained


@compiled(fastmath=True)
def _make_orthonormal(basis: Array, values: Array, explained: Array) -> Array:
    """Run Gram-Schmidt in place, which zeroes a row that adds nothing, and return what the rows leave of `values`."""
    least = 1e-8 * np.square(basis).sum()
    for term in range(len(basis)):
        length = overlap = _ZERO
        for i in range(_PIXELS):
            length += basis[term, i] * basis[term, i]
        factor = np.float32(length**-0.5) if length > least else _ZERO
        for i in range(_PIXELS):
            basis[term, i] *= factor
            overlap += basis[term, i] * values[i]
        explained[term] = overlap * overlap
        for i in range(_PIXELS):
            values[i] -= overlap * basis[term, i]
        for other in range(term + 1, len(basis)):
            overlap = _ZERO
            for i in range(_PIXELS):
                overlap += basis[term, i] * basis[other, i]
            for i in range(_PIXELS):
                basis[other, i] -= overlap * basis[term, i]
    return values
