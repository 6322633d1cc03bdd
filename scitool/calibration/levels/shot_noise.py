"""Estimating read noise and shot noise from the measurement alone.

In an 8x8 patch, a scene is mostly an image without the very finest detail times the sum of the patterns, plus slow
changes times each pattern. What a least-squares fit of that leaves over is noise, or texture. Texture only ever adds,
so the quietest patches tell the noise's size. Each pixel sees another number of open patterns, so even an evenly lit
patch tells how the noise grows with the signal. "Noise" includes a slightly wrong mask.
"""

from typing import NamedTuple

import numba
import numpy as np
from scipy.special import gammaincinv

from scitool.camera.noise_model import NoiseModel
from scitool.core.arrays import Array, Floats
from scitool.kernels.cpu.simd import LANES, fill, load, store

_SIDE = 8
_FINEST_WAVE = 6  # Of the 14 steps of frequency that a patch can show, down and across together.
_TIME_TERMS, _MOVING_TIME_TERMS = 4, 2  # Slow changes of brightness, and how many of them may also slope in space.
_LEAST_FLICKER, _MAX_FLICKERING_FRAMES = 0.2, 64
_QUIET_SHARE = 0.05
_STILL_QUIET = 2.0  # Patches up to this many times the noise's variance count for its shape.
_FLOOR_SHARES = np.array([1, 0.8, 0.6, 0.4, 0.25, 0.12, 0.05, 0.02, 0.005])  # Of the variance at the mean signal.
_MIN_PATCHES = 3


class Patches(NamedTuple):
    """Rows of 64 pixels. The expected square of a residual is `floor * per_floor + slope * per_slope`."""

    squares: Array
    per_floor: Array
    per_slope: Array


def _waves(length: int, count: int) -> Array:
    return np.cos(np.pi * np.outer(np.arange(count), np.arange(length) + 0.5) / length)


def _images() -> Array:
    """By rising frequency."""
    waves = _waves(_SIDE, _SIDE)
    pairs = [(down, total - down) for total in range(_FINEST_WAVE + 1) for down in range(total + 1)]
    return np.array([np.outer(waves[down], waves[across]).ravel() for down, across in pairs])


def _grid(length: int, step: int, most: int) -> Array:
    """Along one axis, the pixels of each patch."""
    count = min(most, length // _SIDE) if length >= _SIDE * step else 0
    return np.linspace(0, length - _SIDE * step, count).astype(int)[:, None] + step * np.arange(_SIDE)


def fit_patches(meas: Floats, mask: Floats, step: int, per_side: int) -> Patches:
    """Of a grid of patches. `step` is 2 for a Bayer mosaic, so that a patch has one colour."""
    rows, columns = (_grid(length, step, per_side) for length in meas.shape)
    places = (rows[:, None, :, None] * meas.shape[1] + columns[:, None]).reshape(-1, _SIDE**2)
    values, patterns = meas.ravel()[places].astype(float), mask.reshape(len(mask), -1)[:, places]
    # Not as a matrix product: one this large wakes BLAS's threads, which then spin while the network runs.
    changes = np.einsum("kb,bpi->kpi", _waves(len(mask), min(len(mask), _TIME_TERMS + 1)), patterns)
    live, images = changes[0] > 0, _images()
    brightness = _brightness_over_time(values, patterns)
    showing, uniform = changes[0], changes[1:]
    if np.abs(brightness - 1).max() >= _LEAST_FLICKER:
        # Under a strobe or a flickering light, the image shows through the bright frames' patterns.
        showing, uniform = np.einsum("b,bpi->pi", brightness, patterns), changes
    # Each term of the fit is one image times one mixture of the patterns.
    mixtures = np.concatenate([showing[None], uniform, changes[1 : _MOVING_TIME_TERMS + 1]])
    terms = [(image, 0) for image in range(len(images))] + [(0, 1 + n) for n in range(len(uniform))]
    terms += [(image, n) for n in range(1 + len(uniform), len(mixtures)) for image in (1, 2)]
    # A patch says nothing when it is mostly dead, or constant as when saturated.
    tells = (live.sum(1) >= len(terms) + _SIDE) & (np.ptp(values, axis=1) > 0)
    mixtures = np.ascontiguousarray(mixtures.swapaxes(0, 1)[tells])
    return Patches(*_fit((values * live)[tells], live[tells], images, mixtures, np.array(terms)))


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _fit(values: Array, live: Array, images: Array, mixtures: Array, terms: Array) -> Array:
    """The fields of `Patches`."""
    pixels = _SIDE * _SIDE
    found = np.empty((3, len(values), pixels))
    basis, rounded = np.empty((len(terms), pixels)), np.empty((len(terms), pixels), np.float32)
    leaves, signal = np.empty(pixels, np.float32), np.empty(pixels)
    for patch in range(len(values)):
        for term in range(len(terms)):
            image, mixture = terms[term, 0], terms[term, 1]
            for i in range(pixels):
                basis[term, i] = images[image, i] * mixtures[patch, mixture, i]
        residuals = _make_orthonormal(basis, values[patch].copy())
        for i in range(pixels):  # Array expressions would take seconds longer to compile.
            signal[i] = max(values[patch, i] - residuals[i], 0)
            for term in range(len(terms)):
                rounded[term, i] = basis[term, i]
        for row in range(pixels):  # Of the matrix that takes values to residuals.
            for lane in range(0, pixels, 2 * LANES):
                first = second = fill(0.0)
                for term in range(len(terms)):
                    factor = fill(rounded[term, row])
                    first = first - factor * load(rounded, term * pixels + lane)
                    second = second - factor * load(rounded, term * pixels + lane + LANES)
                store(leaves, lane, first)
                store(leaves, lane + LANES, second)
            leaves[row] += live[patch, row]
            per_floor = per_slope = 0.0
            for i in range(pixels):
                per_floor += leaves[i] * leaves[i]
                per_slope += leaves[i] * leaves[i] * signal[i]
            found[0, patch, row], found[1, patch, row], found[2, patch, row] = residuals[row] ** 2, per_floor, per_slope
    return found


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _make_orthonormal(basis: Array, values: Array) -> Array:
    """Gram-Schmidt in place, which zeroes a row that adds nothing. Gives what the rows leave of `values`."""
    pixels, least = _SIDE * _SIDE, 1e-9 * np.square(basis).sum()
    for term in range(len(basis)):
        length = overlap = 0.0
        for i in range(pixels):
            length += basis[term, i] * basis[term, i]
        factor = length**-0.5 if length > least else 0.0
        for i in range(pixels):
            basis[term, i] *= factor
            overlap += basis[term, i] * values[i]
        for i in range(pixels):
            values[i] -= overlap * basis[term, i]
        for other in range(term + 1, len(basis)):
            overlap = 0.0
            for i in range(pixels):
                overlap += basis[term, i] * basis[other, i]
            for i in range(pixels):
                basis[other, i] -= overlap * basis[term, i]
    return values


def _brightness_over_time(values: Array, patterns: Array) -> Array:
    """Each frame's over all patches, with a mean of 1."""
    count, means = len(patterns), values.mean(1, keepdims=True)
    if count > _MAX_FLICKERING_FRAMES or not means.any():
        return np.ones(count)
    # What each pattern would add to a patch of even brightness, beyond its share of the mean.
    terms = ((patterns - patterns.mean(2, keepdims=True)) * (means / np.abs(means).max())).reshape(count, -1)
    gram, seen = np.einsum("ai,bi->ab", terms, terms), np.einsum("bi,i->b", terms, (values - means).ravel())
    found = np.linalg.solve(gram + (1e-4 * np.trace(gram) / count + 1e-30) * np.eye(count), seen)
    return found / found.mean() if found.mean() > 0 else np.ones(count)


def noise_model(parts: list[Patches]) -> NoiseModel:
    """No noise, where there is too little to tell."""
    if sum(len(each.squares) for each in parts) < _MIN_PATCHES:
        return NoiseModel(0.0)
    squares, per_floor, per_slope = map(np.concatenate, zip(*parts, strict=True))
    mean_signal = per_slope.sum() / per_floor.sum()
    candidates = [NoiseModel(share, (1 - share) / mean_signal) for share in _FLOOR_SHARES] if mean_signal else []
    candidates = candidates or [NoiseModel(1.0)]
    shapes = np.array([each.floor * per_floor + each.slope * per_slope for each in candidates]) + 1e-12
    ratios = (squares * per_floor / shapes).sum(2) / per_floor.sum(1)

    # Pure noise follows a chi-squared law, so it looks this much smaller in the quietest patches.
    freedom, rank = per_floor.sum(1).mean(), int(_QUIET_SHARE * len(squares))
    shrinkage = 2 * gammaincinv(freedom / 2, (rank + 1) / (len(squares) + 1)) / freedom
    sizes = np.sort(ratios, 1)[:, rank] / shrinkage
    if not sizes.all():
        return NoiseModel(0.0)

    # The likeliest shape, where texture may explain any patch that is too rough for the noise, at a fixed price.
    weights = per_floor.sum(1) / 2
    spread = (per_floor * np.log(shapes / (per_floor + 1e-12))).sum(2) / 2
    as_noise = spread + weights * (np.log(sizes)[:, None] + ratios / sizes[:, None])
    price = weights * (_STILL_QUIET - 1 - np.log(_STILL_QUIET))
    as_texture = (spread + weights * (np.log(np.maximum(ratios, 1e-300)) + 1)).min(0) + price
    best = int(np.minimum(as_noise, as_texture).sum(1).argmin())
    return NoiseModel(float(sizes[best] * candidates[best].floor), float(sizes[best] * candidates[best].slope))
