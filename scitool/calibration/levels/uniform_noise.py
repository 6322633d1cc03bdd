"""One level for a measurement's error. GAP-TV's frames, and those of the weights of 0.1.0, depend on this estimate.

In a small patch, a scene is mostly a smooth image times the sum of the patterns, plus a slow change of brightness
times each pattern. What a least-squares fit of that leaves over is error, or texture. The quietest patches of each
brightness have the least texture. "Error" includes a slightly wrong mask, which on a real rig is the larger part.
"""

import numba
import numpy as np

from scitool.core.arrays import Array, Floats, as_floats
from scitool.kernels.cpu.compiling import announce_compiling

_SIDE = 8
_GRID = 16  # At most this many patches each way.
_TIME_TERMS = 4
_BRIGHTNESS_BANDS = 3
_QUIET_SHARE = 0.15
_QUIETEST_SHARE, _MAX_OVER_QUIETEST = 0.03, 2.0
_QUIET_BIAS = 0.89  # Pure noise looks this much smaller at that quantile, with about 50 degrees of freedom.


def _polynomials() -> Floats:
    rows, columns = np.meshgrid(*[np.linspace(-1, 1, _SIDE)] * 2, indexing="ij")
    return as_floats([(rows**a * columns**b).ravel() for a in range(4) for b in range(4 - a)])


_SMOOTH_IMAGES = _polynomials()
announce_compiling()


def patch_statistics(meas: Floats, mask: Floats, step: int = 1) -> Array:
    """Rows of (brightness, unexplained variance). `step` is 2 for a Bayer mosaic, so a patch has one colour."""
    reach = _SIDE * step
    if min(meas.shape) < reach:
        return np.empty((0, 2))
    tops, lefts = (np.linspace(0, side - reach, min(_GRID, side // _SIDE)).astype(np.int64) for side in meas.shape)
    count = len(mask)
    slow_changes = np.cos(np.pi * np.outer(np.arange(min(count, _TIME_TERMS + 1)), np.arange(count) + 0.5) / count)
    statistics = _fit_patches(meas, mask, tops, lefts, step, _SMOOTH_IMAGES, as_floats(slow_changes))
    return statistics[statistics[:, 1] >= 0]


def noise_level(statistics: Array) -> float:
    """The error's standard deviation, or 0 where there is too little to tell."""
    if len(statistics) < _BRIGHTNESS_BANDS:
        return 0.0
    variances = statistics[np.argsort(statistics[:, 0], kind="stable"), 1]
    bands = np.array_split(variances, _BRIGHTNESS_BANDS)
    quiet = [np.sort(band)[int(_QUIET_SHARE * len(band))] for band in bands]
    # Shot noise makes dark patches quieter than the rest, but seldom by this much: beyond it, the rest is texture.
    ceiling = _MAX_OVER_QUIETEST * np.sqrt(np.sort(variances)[int(_QUIETEST_SHARE * len(variances))])
    return float(min(np.sqrt(np.median(quiet)) / _QUIET_BIAS, ceiling))


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _fit_patches(
    meas: Floats, mask: Floats, tops: Array, lefts: Array, step: int, images: Floats, changes: Floats
) -> Array:
    """The variance is -1 for a patch that says nothing: one that is mostly dead, or constant as when saturated."""
    pixels, terms = _SIDE * _SIDE, len(images) + len(changes) - 1
    statistics = np.full((len(tops) * len(lefts), 2), -1.0)
    pattern = np.empty(pixels, np.float32)
    basis = np.empty((terms + 1, pixels), np.float32)  # The last row is the measurement.
    exposure = np.empty(pixels, np.float32)
    for patch in range(len(statistics)):
        top, left = tops[patch // len(lefts)], lefts[patch % len(lefts)]
        for i in range(pixels):
            exposure[i] = 0
            basis[terms, i] = meas[top + i // _SIDE * step, left + i % _SIDE * step]
        for term in range(len(images), terms):
            for i in range(pixels):
                basis[term, i] = 0
        for frame in range(len(mask)):
            for i in range(pixels):
                pattern[i] = mask[frame, top + i // _SIDE * step, left + i % _SIDE * step]
                exposure[i] += pattern[i]
            for change in range(1, len(changes)):
                for i in range(pixels):
                    basis[len(images) + change - 1, i] += changes[change, frame] * pattern[i]
        live, light, signal, varies = 0, 0.0, 0.0, False
        for i in range(pixels):
            varies |= basis[terms, i] != basis[terms, 0]
            basis[terms, i] *= exposure[i] > 0
            live += exposure[i] > 0
            light += exposure[i]
            signal += basis[terms, i]
        if live < 2 * terms or not varies:
            continue
        for term in range(len(images)):
            for i in range(pixels):
                basis[term, i] = images[term, i] * exposure[i]
        for term in range(terms):  # Gram-Schmidt.
            length = np.float32(0)
            for i in range(pixels):
                length += basis[term, i] * basis[term, i]
            if length < 1e-4:
                continue
            live -= 1
            for other in range(term + 1, terms + 1):
                overlap = np.float32(0)
                for i in range(pixels):
                    overlap += basis[term, i] * basis[other, i]
                overlap /= length
                for i in range(pixels):
                    basis[other, i] -= overlap * basis[term, i]
        left_over = 0.0
        for i in range(pixels):
            left_over += basis[terms, i] * basis[terms, i]
        statistics[patch, 0], statistics[patch, 1] = signal / light, left_over / live
    return statistics
