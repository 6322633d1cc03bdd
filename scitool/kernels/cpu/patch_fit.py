"""Many small least-squares fits, one for each 8x8 patch, with the spread that noise would leave in each residual."""

import numpy as np

from scitool.core.arrays import Array, as_floats
from scitool.kernels.cpu.runtime.arguments import per_thread
from scitool.kernels.cpu.runtime.kernel import summing_kernel
from scitool.kernels.cpu.runtime.language import VECTOR_SIZE, Floats2, Floats3, Indices2, helper
from scitool.kernels.cpu.simd import fill, load, square_root, store

SIDE = 8
_PIXELS = SIDE * SIDE
_ZERO = np.float32(0)


def fit(values: Array, live: Array, images: Array, mixtures: Array, terms: Array) -> tuple[Array, Array]:
    """Fit each patch of `values`, (N, 64), with terms that are each one of the `images` times one of its `mixtures`.

    All are float32. Each row of `terms` numbers an image and a mixture. The first result is (3, N, 64): the squared
    residuals, their expected values under noise of variance 1, and those under noise whose variance is the fitted
    signal. The second is (N, terms): the sum of squares that each term explains beyond those before it.
    """
    found = np.empty((3, len(values), _PIXELS), np.float32)
    explained = np.empty((len(values), len(terms)), np.float32)
    given = *map(as_floats, (values, live, images, mixtures)), np.ascontiguousarray(terms, np.int64)
    fit_patches(len(values), *given, found, explained, per_thread(len(terms), _PIXELS), per_thread(3, _PIXELS))
    return found, explained


@summing_kernel
def fit_patches(
    patch: int,
    values: Floats2,
    live: Floats2,
    images: Floats2,
    mixtures: Floats3,
    terms: Indices2,
    found: Floats3,
    explained: Floats2,
    basis: Floats2,
    room: Floats2,
) -> None:
    """Do `fit` for one patch."""
    residuals, leaves, signal = room[0], room[1], room[2]
    for term in range(len(terms)):
        image, mixture = terms[term, 0], terms[term, 1]
        for i in range(_PIXELS):
            basis[term, i] = images[image, i] * mixtures[patch, mixture, i]
    for i in range(_PIXELS):
        residuals[i] = values[patch, i]
    _make_orthonormal(basis, residuals, explained[patch])
    for i in range(_PIXELS):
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


@helper
def _make_orthonormal(basis: Array, values: Array, explained: Array) -> None:
    """Run Gram-Schmidt in place, which zeroes a row that adds nothing, and take what the rows fit out of `values`."""
    squares = _ZERO
    for term in range(len(basis)):
        for i in range(_PIXELS):
            squares += basis[term, i] * basis[term, i]
    least = 1e-8 * squares
    for term in range(len(basis)):
        length = overlap = _ZERO
        for i in range(_PIXELS):
            length += basis[term, i] * basis[term, i]
        factor = np.float32(1) / square_root(length) if length > least else _ZERO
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
