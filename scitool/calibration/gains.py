"""Each frame's gain in one snapshot. A gain is the same all over the picture, so a local flash is none."""

import numpy as np

from scitool.calibration.sample import View, tile_grid
from scitool.calibration.still_fit import StillFit, least_squares, products, with_even_gains
from scitool.camera.capture import Camera
from scitool.core.arrays import Array, Floats, as_floats

MAX_FRAMES = 128
_ROUNDS = 3
_PARTS = 4  # Each way.
_LEAST_SIDE = 32
_NOTABLE, _SURE = 0.03, 3.5  # A gain's distance from 1: as it is, and in standard errors.
_AGREEING_SHARE = 0.75  # Of the parts, that must show a third of a gain or more.
_LEAST, _MOST = 0.2, 5.0  # Beyond these a frame is dark or a strobe's, and dividing by its gain would mislead.


def gains_of_exposure(meas: Floats, mask: Floats, camera: Camera) -> Floats:
    """From tiles of a whole snapshot."""
    rows, columns = np.ix_(*tile_grid(meas.shape, _PARTS))
    meas, mask = meas[rows, columns], as_floats(mask[:, rows, columns])
    kept = np.asarray(mask.any(0))
    return as_floats(gains_in(View(as_floats(meas / (np.abs(meas).max() or 1)), mask, kept), camera))


def gains_in(view: View, camera: Camera) -> Array:
    """Exactly 1 for each frame whose brightness does not differ clearly, and everywhere, from the median frame's."""
    count = len(view.mask)
    gains = ones = np.ones(count)
    if not 2 < count <= MAX_FRAMES or min(view.meas.shape) < _LEAST_SIDE:
        return ones
    for _ in range(_ROUNDS):
        still, before = StillFit(view, gains, camera), gains
        rows = still.weighted(map(still.of_light, view.mask))
        sums = [products(part) for band in np.array_split(rows, _PARTS, 1) for part in np.array_split(band, _PARTS, 2)]
        gains = _normalised(before + least_squares(with_even_gains(np.sum(sums, 0), before)))
        if np.abs(gains - before).max() < _NOTABLE:
            break
    telling = [each for each in sums if each.trace() > 0.02 * np.median([other.trace() for other in sums])]
    if len(telling) < _PARTS:
        return ones
    parts = np.array([_normalised(before + least_squares(with_even_gains(each, before))) for each in telling]) - 1
    middle = np.median(parts, 0)
    errors = 1.85 * np.median(np.abs(parts - middle), 0) / len(parts) ** 0.5
    is_everywhere = np.mean(parts * np.sign(gains - 1) > np.abs(gains - 1) / 3, 0) >= _AGREEING_SHARE
    is_clear = is_everywhere & (np.abs(gains - 1) > np.maximum(_NOTABLE, _SURE * errors))
    gains = np.where(is_clear, gains, 1)
    return gains if gains.min() >= _LEAST and gains.max() <= _MOST else ones


def _normalised(gains: Array) -> Array:
    gains = np.maximum(gains, _LEAST / 4)
    return gains / np.median(gains)
