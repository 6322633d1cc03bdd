"""Many small least-squares fits, one for each 8x8 patch, with the spread that noise would leave in each residual."""

from typing import Any

import numpy as np

from scitool.core.arrays import Array, as_floats
from scitool.kernels.cpu.runtime.arguments import per_thread
from scitool.kernels.cpu.runtime.kernel import kernel
from scitool.kernels.cpu.runtime.language import VECTOR_SIZE, Floats2, Floats3, Indices2, helper, inlined
from scitool.kernels.cpu.simd import fill, load, square_root, store, sum_of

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
    room = per_thread(len(terms), _PIXELS), per_thread(2, _PIXELS), per_thread(_PIXELS, _PIXELS)
    fit_patches(len(values), *given, found, explained, *room)
    return found, explained


@kernel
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
    diagonal: Floats2,
) -> None:
    """Do `fit` for one patch."""
    residuals, signal = room[0], room[1]
    for term in range(len(terms)):
        image, mixture = terms[term, 0], terms[term, 1]
        for i in range(_PIXELS):
            basis[term, i] = images[image, i] * mixtures[patch, mixture, i]
    for i in range(_PIXELS):
        residuals[i] = values[patch, i]
    _make_orthonormal(basis, residuals, explained[patch])
    for i in range(_PIXELS):
        signal[i] = max(values[patch, i] - residuals[i], _ZERO)
        found[0, patch, i], diagonal[i, i] = residuals[i] * residuals[i], live[patch, i]
    # The matrix that takes values to residuals is symmetric, so its squares can be summed down its columns.
    for column in range(0, _PIXELS, VECTOR_SIZE):
        per_floor = per_slope = fill(0.0)
        for row in range(0, _PIXELS, 4):
            at = row * _PIXELS + column
            a, b = load(diagonal, at), load(diagonal, at + _PIXELS)
            c, d = load(diagonal, at + 2 * _PIXELS), load(diagonal, at + 3 * _PIXELS)
            for term in range(len(terms)):
                own, factors = load(basis, term * _PIXELS + column), basis[term, row:]
                a, b = a - fill(factors[0]) * own, b - fill(factors[1]) * own
                c, d = c - fill(factors[2]) * own, d - fill(factors[3]) * own
            a, b, c, d, light = a * a, b * b, c * c, d * d, signal[row:]
            per_floor = per_floor + ((a + b) + (c + d))
            per_slope = per_slope + (a * fill(light[0]) + b * fill(light[1]) + c * fill(light[2]) + d * fill(light[3]))
        store(found[1, patch], column, per_floor)
        store(found[2, patch], column, per_slope)


@helper
def _make_orthonormal(basis: Array, values: Array, explained: Array) -> None:
    """Run Gram-Schmidt in place, which zeroes a row that adds nothing, and take what the rows fit out of `values`."""
    squares = _ZERO
    for at in range(0, basis.size, _PIXELS):
        squares += _dot(_load_row(basis, at), _load_row(basis, at))
    for term in range(len(basis)):
        row = _load_row(basis, term * _PIXELS)
        length = _dot(row, row)
        factor = fill(np.float32(1) / square_root(length) if length > 1e-8 * squares else _ZERO)
        unit = row[0] * factor, row[1] * factor, row[2] * factor, row[3] * factor
        for part in range(4):
            store(basis, term * _PIXELS + part * VECTOR_SIZE, unit[part])
        overlap = _take_out(unit, values, 0)
        explained[term] = overlap * overlap
        for at in range((term + 1) * _PIXELS, basis.size, _PIXELS):
            _take_out(unit, basis, at)


@inlined
def _load_row(rows: Array, at: int) -> Any:
    return (
        load(rows, at),
        load(rows, at + VECTOR_SIZE),
        load(rows, at + 2 * VECTOR_SIZE),
        load(rows, at + 3 * VECTOR_SIZE),
    )


@inlined
def _dot(left: Any, right: Any) -> np.float32:
    return sum_of((left[0] * right[0] + left[1] * right[1]) + (left[2] * right[2] + left[3] * right[3]))


@inlined
def _take_out(unit: Any, rows: Array, at: int) -> np.float32:
    """Take from a row its part along a unit vector, and return that part's size."""
    row = _load_row(rows, at)
    overlap = _dot(unit, row)
    for part in range(4):
        store(rows, at + part * VECTOR_SIZE, row[part] - fill(overlap) * unit[part])
    return overlap
