"""Each region's mean brightness in every frame, straight from the measurement.

`region_fit` fits one snapshot, and `texture_leak` takes out the error that all snapshots under one mask share.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from scitool.analysis.locked_signal import LockedSignal, fit_locked_signal
from scitool.analysis.region_fit import Design, RegionPixels
from scitool.analysis.texture_leak import LEAST_SNAPSHOTS, Baseline, find_baseline
from scitool.calibration.gains import gains_in
from scitool.calibration.sample import View, tile_grid
from scitool.camera.capture import Camera, Capture
from scitool.camera.regions import Region
from scitool.core.arrays import Array, Floats, as_floats

_TEXTURE_ROUNDS, _WATCHED_SNAPSHOTS = 8, 32
_BASELINE_SNAPSHOTS, _BASELINE_VALUES = 64, 2**25  # The most snapshots, and the most pixels in all of them.
_TILES = 4  # Each way, for the gains of the whole picture.
_PICTURE_TILES = 48
_SURE, _NOTABLE = 4, 0.04  # Change within a region: in standard errors, and as a share of its brightness.


@dataclass(frozen=True)
class Traces:
    """The regions' values in every frame. They are NaN where a region has too few pixels."""

    values: Floats  # (N*B, regions)
    errors: Floats  # Their standard deviations.
    is_restless: Array  # For each region: its content moves, or does not brighten as one.


def trace(
    capture: Capture, regions: list[Region], exposures: Iterable[tuple[Floats, Floats]], numbers: range
) -> Traces:
    """Trace the regions through `exposures`, the measurement and the mask of each snapshot in `numbers`."""
    pixels = RegionPixels(regions, capture.raw.size, 2 if capture.camera.bayer else 1)
    texture = _texture(capture, pixels)
    baselines, period = _baselines(capture, pixels, texture), capture.camera.masks.period
    unrest, values, errors = _Unrest(pixels), [], []
    for number, (meas, design) in zip(numbers, _designs(pixels, exposures, texture), strict=True):
        baseline = baselines.get(number % period)
        fit = baseline.solve(design, meas) if baseline else design.solve(meas)
        values.append(as_floats(fit.values))
        errors.append(as_floats(np.sqrt(fit.variances)))
        if (number - numbers.start) % math.ceil(len(numbers) / _WATCHED_SNAPSHOTS) == 0:
            unrest.add(design.without_scaling(fit), design.likeness)
    brightness = np.sqrt(np.square(np.nan_to_num(values), dtype=float).mean((0, 1)))
    return Traces(np.concatenate(values), np.concatenate(errors), unrest.is_notable(brightness))


def _designs(
    pixels: RegionPixels, exposures: Iterable[tuple[Floats, Floats]], texture: Array
) -> Iterator[tuple[Floats, Design]]:
    last_mask = None
    for meas, mask in exposures:
        if last_mask is None or not np.array_equal(mask, last_mask):
            design, last_mask = Design(pixels, pixels.of(mask), texture), mask
        yield pixels.of(meas), design


def _texture(capture: Capture, pixels: RegionPixels) -> Array:
    """Estimate each pixel's still texture from its neighbours alone, so that it owes nothing to its own mask.

    Under a blurred mask it owes it a little, which a few rounds take out.
    """
    sample, texture = [capture.exposure(number)[:2] for number in capture.sample()], np.zeros(len(pixels.places))
    for _ in range(_TEXTURE_ROUNDS):
        signal, weight = np.zeros((2, len(pixels.places)))
        for meas, design in _designs(pixels, sample, texture):
            signal += design.light * design.beyond_trace(meas)
            weight += design.light**2
        texture = pixels.neighbours_sum(signal) / (pixels.neighbours_sum(weight) + 1e-3 * weight.mean() + 1e-30)
        texture -= pixels.means(texture)[pixels.region]
        texture /= np.abs(texture).max() or 1
        if not design.is_blurred:
            break
    return texture


def _baselines(capture: Capture, pixels: RegionPixels, texture: Array) -> dict[int, Baseline]:
    """Return a baseline for each mask that enough snapshots share, by the number of the first of them."""
    period, grid = capture.camera.masks.period, np.ix_(*tile_grid(capture.raw.size, _TILES))
    most = max(min(_BASELINE_SNAPSHOTS, _BASELINE_VALUES // len(pixels.places)) // period, 2 * LEAST_SNAPSHOTS)
    baselines = {}
    for first in range(min(period, len(capture) - period * (LEAST_SNAPSHOTS - 1))):
        # Chosen at random, since an even stride would take some periodic signals for locked ones.
        numbers = np.sort(np.random.default_rng(0).permutation(np.arange(first, len(capture), period))[:most])
        sample, tiles, is_kept = [], [], np.ones(capture.raw.size, bool)
        for meas, mask, _ in map(capture.exposure, numbers.tolist()):
            sample.append(pixels.of(meas))
            tiles.append(meas[grid])
            is_kept &= mask.any(0)
        mask, usual = mask * is_kept, np.median(tiles, 0) * is_kept[grid]
        view = View(as_floats(usual / (np.abs(usual).max() or 1)), as_floats(mask[:, grid[0], grid[1]]), is_kept[grid])
        design, picture = Design(pixels, pixels.of(mask), texture), _gains_of_picture(view, capture.camera)
        baselines[first] = find_baseline(pixels, design, np.array(sample) * (design.light != 0), picture)
    return baselines


def _gains_of_picture(view: View, camera: Camera) -> LockedSignal | None:
    """Return the gains that hold all over the picture, fitted as exactly as a region's, or None if it has none."""
    if np.all(gains_in(view, camera) == 1):
        return None
    meas, patterns = view.meas[view.kept], view.mask[:, view.kept]
    return fit_locked_signal(meas, patterns, np.argwhere(view.kept), 2 if camera.bayer else 1, _PICTURE_TILES)


class _Unrest:
    """A test for change within a region: neighbours whose patterns are alike then have like residuals."""

    def __init__(self, pixels: RegionPixels) -> None:
        self._pixels, self._count = pixels, 0
        self._products, self._energy, self._likeness = np.zeros((3, pixels.sides.shape[1]))
        self._residuals = np.zeros(len(pixels.places))

    def add(self, residuals: Array, likeness: Array) -> None:
        self._products += residuals[self._pixels.sides].prod(0, float) * likeness
        self._energy += likeness**2
        self._likeness += likeness
        self._residuals += residuals
        self._count += 1

    def is_notable(self, brightness: Array) -> Array:
        """Test each region, also without what all snapshots share, since sharp, still edges can drown the change."""
        sums, shared = self._pixels.sums_of_sides, self._residuals[self._pixels.sides].prod(0) * self._likeness
        least = (_NOTABLE * brightness) ** 2 * sums(self._energy)
        both = self._products, self._products - shared / self._count**2
        return np.any([sums(each) > np.maximum(_SURE * np.sqrt(sums(each**2)), least) for each in both], 0)
