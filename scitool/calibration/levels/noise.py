"""Estimating read noise and shot noise from the measurement alone.

In an 8x8 patch, a scene is mostly an image without the very finest detail times the sum of the patterns, plus slow
changes times each pattern. What a least-squares fit of that leaves over is noise, or texture. Texture only ever adds,
so the quietest patches tell the noise's size. If even those hold texture, it also shows in the fit's finest terms,
which tell how much to take off. "Noise" includes the effect of a slightly wrong mask.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv

from scitool.camera.noise_model import NoiseModel
from scitool.core.arrays import Array, Floats, as_floats
from scitool.kernels.cpu import patch_fit
from scitool.kernels.cpu.patch_fit import SIDE

_FINEST_WAVE = 6  # Of the 14 steps of frequency that a patch can show, down and across together.
_FINE_IMAGES = 13  # Those of the last two steps.
_TIME_TERMS, _MOVING_TIME_TERMS = 7, 2  # Changes of brightness, and how many of them may also slope in space.
_LEAST_FLICKER, _MAX_FLICKERING_FRAMES = 0.02, 64
_QUIET_SHARE, _QUIETEST_SHARE = 0.05, 0.01
_CHANCE = 1.3  # An estimate from a few patches is seldom off by more than this factor.
_STILL_QUIET = 2.0  # Patches up to this many times the noise's variance count for its shape.
_FLOOR_SHARES = np.array([1, 0.8, 0.6, 0.4, 0.25, 0.12, 0.05, 0.02, 0.005])  # Of the variance at the mean signal.
_MIN_PATCHES = 3
# The variance that a natural scene leaves in the residual, over that in the fine and the moving terms.
_TEXTURE_LEFT_OVER = np.array([0.35, 0.14])
_MEDIAN_SQUARE = 0.455  # Of a standard normal variable.
_LEAST_NOISE_SHARE = 0.15  # Of the quietest patches' variance.


class Patches(NamedTuple):
    """The fits of N patches. The expected square of a residual is `floor * per_floor + slope * per_slope`."""

    squares: Array  # (N, 64)
    per_floor: Array  # (N, 64)
    per_slope: Array  # (N, 64)
    texture: Array  # (N, 2), the variance that a fine term explains, and that a moving term does.


def fit_patches(meas: Floats, mask: Floats, step: int, per_side: int) -> Patches:
    """Fit a grid of patches of one snapshot. `step` is 2 for a Bayer mosaic, so that a patch has one colour."""
    rows, columns = (_grid(length, step, per_side) for length in meas.shape)
    places = (rows[:, None, :, None] * meas.shape[1] + columns[:, None]).reshape(-1, SIDE**2)
    values, patterns = meas.ravel()[places], mask.reshape(len(mask), -1).take(places, 1)
    unit = float(np.abs(values).max(initial=0)) or 1.0  # The fit runs in float32, so it needs values near 1.
    values, patterns = values / np.float32(unit), patterns / (patterns.max(initial=0) or np.float32(1))
    # Not as a matrix product: one this large wakes BLAS's threads, which then spin while the network runs.
    changes = np.einsum("kb,bpi->kpi", _waves(len(mask), min(len(mask), _TIME_TERMS + 1)), patterns)
    live, brightness = changes[0] > 0, as_floats(_brightness_over_time(values, patterns))
    showing, uniform, sloping = changes[0], changes[1:], changes[1 : _MOVING_TIME_TERMS + 1]
    if np.abs(brightness - 1).max() >= _LEAST_FLICKER:
        # Under a strobe or a flickering light, the image shows through the bright frames' patterns.
        showing, uniform = np.einsum("b,bpi->pi", brightness, patterns), changes
    # Each term of the fit is one image times one mixture of the patterns.
    mixtures = np.concatenate([showing[None], uniform, sloping])
    still = [(image, 0) for image in range(len(_IMAGES))]
    coarse = still[:-_FINE_IMAGES] + [(0, 1 + n) for n in range(len(uniform))]
    moving = [(image, n) for n in range(1 + len(uniform), len(mixtures)) for image in (1, 2)]
    terms = np.array(coarse + moving + still[-_FINE_IMAGES:])
    # A patch says nothing when it is mostly dead, or constant as when saturated.
    tells = (live.sum(1) >= len(terms) + SIDE) & (np.ptp(values, axis=1) > 0)
    mixtures = np.ascontiguousarray(mixtures.swapaxes(0, 1)[tells])
    residuals, explained = patch_fit.fit((values * live)[tells], live[tells], _IMAGES, mixtures, terms)
    in_fine, in_moving = explained[:, -_FINE_IMAGES:], explained[:, len(still) - _FINE_IMAGES : -_FINE_IMAGES]
    # By medians, since stripes and a flash fill a few terms and leave nothing over.
    texture = [np.median(each, 1) if each.size else np.zeros(len(each)) for each in (in_fine, in_moving)]
    squares, per_floor, per_slope = residuals.astype(float)
    variances = np.column_stack(texture).astype(float) / _MEDIAN_SQUARE
    return Patches(squares * unit**2, per_floor, per_slope * unit, variances * unit**2)


def noise_model(parts: list[Patches]) -> NoiseModel:
    """Return the noise that best explains the quietest patches, or no noise where there is too little to tell."""
    if sum(len(each.squares) for each in parts) < _MIN_PATCHES:
        return NoiseModel(0.0)
    squares, per_floor, per_slope, texture = map(np.concatenate, zip(*parts, strict=True))
    mean_signal = per_slope.sum() / per_floor.sum()
    candidates = [NoiseModel(share, (1 - share) / mean_signal) for share in _FLOOR_SHARES] if mean_signal else []
    candidates = candidates or [NoiseModel(1.0)]
    freedoms = per_floor.sum(1)
    # For each candidate and patch: the size that fits, the shape's log-likelihood, and the variance at a size of 1.
    ratios, spread, variances = np.empty((3, len(candidates), len(squares)))
    for n, each in enumerate(candidates):
        shape = each.floor * per_floor + each.slope * per_slope + 1e-12
        ratios[n], variances[n] = (squares * per_floor / shape).sum(1) / freedoms, shape.sum(1) / freedoms
        spread[n] = (per_floor * np.log(as_floats(shape / (per_floor + 1e-12)))).sum(1) / 2
    sizes = _size_in_quietest(ratios, freedoms, _QUIET_SHARE)
    if not sizes.all():
        return NoiseModel(0.0)

    # The likeliest shape, where texture may explain any patch that is too rough for the noise, at a fixed price.
    weights = freedoms / 2
    as_noise = spread + weights * (np.log(sizes)[:, None] + ratios / sizes[:, None])
    price = weights * (_STILL_QUIET - 1 - np.log(_STILL_QUIET))
    as_texture = (spread + weights * (np.log(np.maximum(ratios, 1e-300)) + 1)).min(0) + price
    best = int(np.minimum(as_noise, as_texture).sum(1).argmin())

    quiet = np.argsort(ratios[best])[: int(2 * _QUIET_SHARE * len(squares)) + _MIN_PATCHES]
    over_noise = np.median(texture[quiet] / (sizes[best] * variances[best, quiet, None]), 0)
    excess = np.maximum(over_noise - _CHANCE, 0)
    without_texture = sizes[best] * (1 - excess @ _TEXTURE_LEFT_OVER)
    in_quietest = _CHANCE * _size_in_quietest(ratios[best], freedoms, _QUIETEST_SHARE)
    size = max(min(without_texture, in_quietest), _LEAST_NOISE_SHARE * sizes[best])
    return NoiseModel(float(size * candidates[best].floor), float(size * candidates[best].slope))


def _size_in_quietest(ratios: Array, freedoms: Array, share: float) -> Array:
    """Return the noise's variance as this share of the patches tells it, allowing for the chi-squared law."""
    count, freedom = ratios.shape[-1], freedoms.mean()
    rank = int(share * count)
    return np.sort(ratios)[..., rank] * freedom / (2 * gammaincinv(freedom / 2, (rank + 1) / (count + 1)))


def _waves(length: int, count: int) -> Array:
    return as_floats(np.cos(np.pi * np.outer(np.arange(count), np.arange(length) + 0.5) / length))


def _cosine_images() -> Array:
    """Return the smooth images of a patch, by rising frequency."""
    waves = _waves(SIDE, SIDE)
    pairs = [(down, total - down) for total in range(_FINEST_WAVE + 1) for down in range(total + 1)]
    return np.array([np.outer(waves[down], waves[across]).ravel() for down, across in pairs])


_IMAGES = _cosine_images()


def _grid(length: int, step: int, most: int) -> Array:
    """Return the pixels of each patch along one axis. In a small frame, they overlap by half."""
    count = min(most, length // (SIDE // 2) - 1) if length >= SIDE * step else 0
    return np.linspace(0, length - SIDE * step, count).astype(int)[:, None] + step * np.arange(SIDE)


def _brightness_over_time(values: Array, patterns: Array) -> Array:
    """Return each frame's brightness over all patches, with a mean of 1.

    Only the differences between frames are fitted. What they share would not show under a mask of constant sum.
    """
    count, means = len(patterns), values.mean(1, keepdims=True)
    if count > _MAX_FLICKERING_FRAMES or not means.any():
        return np.ones(count)
    light, shares = patterns.sum(0), patterns.sum(2, keepdims=True)
    shares = shares / np.maximum(shares.sum(0), 1e-12)
    scene = means / np.maximum(light.mean(1, keepdims=True), 1e-12) * light.any(1, keepdims=True)
    terms = ((patterns - shares * light) * scene).reshape(count, -1)
    gram, seen = np.einsum("ai,bi->ab", terms, terms), np.einsum("bi,i->b", terms, (values - scene * light).ravel())
    found = np.linalg.solve(gram + (1e-4 * float(np.trace(gram)) / count + 1e-30) * np.eye(count), seen)
    return 1 + found - found.mean()
