"""Each frame's gain in one snapshot: its brightness over the median frame's, where that holds all over the picture.

A gain may come from the rig, or from a light that pulses. A flash in one part of the picture does not count as one.
"""

import numpy as np

from scitool.calibration.sample import View, tile_grid
from scitool.calibration.still_fit import StillFit, least_squares, products, with_even_gains
from scitool.camera.capture import Camera
from scitool.core.arrays import Array, Floats, as_floats

MAX_FRAMES = 128
_DARK = 0.2  # A frame with a smaller gain holds too little light to be brightened.
_ROUNDS = 4
_PARTS = 4  # Each way.
_LEAST_SIDE = 24
_NOTABLE = 0.025  # The largest gain's distance from 1.
_SURE, _LIKELY = 3.5, 2.0  # In standard errors: for the clearest gain, and then for the others.
_SURE_TOGETHER = 5  # In standard deviations of chi-squared.
_AGREEING_SHARE = 0.75  # Of the parts, that must show a third of a gain or more.
_LEAST = 0.001
_LEAST_LIGHT = 0.1  # Of the mean.
_PATCH, _QUICK_PIXELS, _WORTH_A_FIT = 8, 16_384, 3.0
_FEW_PATCHES = 64  # These would miss what a fit finds, and a fit of so few is quick.


def gains_of_exposure(meas: Floats, mask: Floats, camera: Camera) -> Floats:
    """Return the gains of a whole snapshot, (B,). All are exactly 1 unless the frames clearly differ."""
    if not _may_differ(meas, mask, camera):
        return np.ones(len(mask), np.float32)
    rows, columns = np.ix_(*tile_grid(meas.shape, _PARTS))
    meas, mask = meas[rows, columns], as_floats(mask[:, rows, columns])
    kept = np.asarray(mask.any(0))
    return as_floats(gains_in(View(as_floats(meas / (np.abs(meas).max() or 1)), mask, kept), camera))


def gains_in(view: View, camera: Camera) -> Array:
    """Return the gains of a view. All are 1 unless some frame differs clearly, and everywhere, from the rest."""
    count = len(view.mask)
    gains = ones = np.ones(count)
    if not 1 < count <= MAX_FRAMES or min(view.meas.shape) < _LEAST_SIDE:
        return ones
    pattern = view.mask[count // 2]
    is_sharp = bool(np.all((pattern == 0) | (pattern == pattern.max())))
    for _ in range(_ROUNDS):
        still, before = StillFit(view, gains, camera), gains
        rows = still.weighted(map(still.of_light, view.mask))
        if np.median(gains) < _DARK:  # A flash's texture would drown the other frames, except where it is masked.
            rows /= still.light / still.light.mean() + _LEAST_LIGHT
        sums = [products(part) for band in np.array_split(rows, _PARTS, 1) for part in np.array_split(band, _PARTS, 2)]
        gains = _normalised(before + least_squares(with_even_gains(np.sum(sums, 0), before, is_sharp)))
        if np.all(np.abs(gains - before) < _NOTABLE * np.minimum(gains / _DARK, 1)):
            break
    telling = [each for each in sums if each.trace() > 0.02 * np.median([other.trace() for other in sums])]
    if len(telling) < _PARTS:
        return ones
    parts = (
        np.array([_normalised(before + least_squares(with_even_gains(each, before, is_sharp))) for each in telling]) - 1
    )
    errors = 1.85 * np.median(np.abs(parts - np.median(parts, 0)), 0) / len(parts) ** 0.5
    sizes = np.abs(gains - 1)
    is_everywhere = np.mean(parts * np.sign(gains - 1) > sizes / 3, 0) >= _AGREEING_SHARE
    if np.any(is_everywhere & (sizes > np.maximum(_NOTABLE, _SURE * errors))):
        is_likely = sizes > _LIKELY * errors
        # Where many frames differ, as under a sine wave, the doubtful ones probably differ too.
        return gains if is_likely.mean() > 1 / 3 else np.where(is_likely, gains, 1)
    return gains if sizes.max() > _NOTABLE and _differ_together(gains, parts) else ones


def _differ_together(gains: Array, parts: Array) -> bool:
    """Tell whether gains that are each in doubt are clear as a whole, and show in most of the parts."""
    shape, parts = gains - gains.mean(), parts - parts.mean(1, keepdims=True)
    scatter = np.square(parts - shape).sum() / (len(parts) - 1) / (len(shape) - 1) + 1e-30
    chi_squared = len(parts) * (shape @ shape) / scatter
    shares = parts @ shape / (shape @ shape)
    # A wide flash also shows in most parts, but far more unevenly than noise would make it.
    is_everywhere = np.mean(shares > 1 / 3) >= _AGREEING_SHARE and shares.var() * (shape @ shape) < 2.5 * scatter
    return bool(is_everywhere and chi_squared > len(shape) + _SURE_TOGETHER * (2 * len(shape)) ** 0.5)


def removable(gains: Floats) -> Floats:
    """Return what deflickering divides the frames by: their gains, except that a dark frame stays dark."""
    return as_floats(np.where(gains < _DARK, 1, gains))


def _normalised(gains: Array) -> Array:
    """Divide by the median gain, or under a strobe, which leaves most frames dark, by the largest."""
    median, largest = np.median(gains), max(gains.max(), _LEAST)
    return np.maximum(gains / (median if median > _DARK * largest else largest), _LEAST)


def _may_differ(meas: Floats, mask: Floats, camera: Camera) -> bool:
    """Tell whether small patches agree that some frame is brighter than the rest. It takes a twentieth of a fit."""
    meas, mask = (camera.planes(each)[1 if camera.bayer else 0] for each in (meas, mask))
    down, across = (side // _PATCH for side in meas.shape)
    if down * across <= _FEW_PATCHES:
        return True
    step = max(1, round((meas.size / _QUICK_PIXELS) ** 0.5))

    def patches(images: Floats) -> Floats:
        whole = images[:, : down * _PATCH, : across * _PATCH].reshape(-1, down, _PATCH, across, _PATCH)
        return whole[:, ::step, :, ::step].swapaxes(2, 3).reshape(len(images), -1, _PATCH**2)

    values, patterns = patches(meas[None])[0], patches(mask)
    light, values = patterns.sum(0), values / (np.abs(values).max() or 1)
    scene = values.sum(1) / np.maximum(light.sum(1), 1e-12)
    residuals = (values - scene[:, None] * light) * (light > 0)
    votes = np.einsum("bpi,pi->bp", patterns, residuals)
    votes = (votes - votes.mean(0)) * np.sign(scene)
    votes /= np.sqrt(np.square(votes).mean(0)) + 1e-4 * np.abs(values).max() + 1e-30
    return bool(np.any(np.abs(votes.sum(1)) > _WORTH_A_FIT * np.sqrt(np.square(votes).sum(1))))
