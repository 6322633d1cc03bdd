"""Hot and dead pixels. Optics spread even a point over its neighbours, and a sensor's fault is one pixel alone."""

from typing import NamedTuple

import cv2
import numpy as np

from scitool.calibration.levels.estimate import estimate_levels
from scitool.camera.capture import Capture
from scitool.camera.local_fit import expected_from_patterns
from scitool.core.arrays import Array, Floats, as_floats

_SURE, _SURE_IF_BLANK = 6, 3  # Local standard deviations, which texture sets.
_BEYOND_NOISE = 7  # Standard deviations. Chance reaches 5 once in three million, and the noise's estimate errs.
_LEAST_EXCESS = 0.15  # Of the mean measurement, or of twice what the pixel should read.
_SPILL = 0.08  # Of a spot's height, in its four neighbours on average.
_BLANK = 0.02  # Of what a pixel should read.
_SNAPSHOTS_FOR_POINTS = 3
_ECHO = 0.3  # Of a pixel's excess. Another nearby that has this much saw the same thing move.
_LONE_SHARE = 0.6  # Of all spikes. If fewer stand alone, the scene has points, and so those may be points too.
_MOST = 0.02  # Of all pixels. More are the scene's, or a sign of a wrong mask.
_UNEXPLAINED = 0.6  # Of a pixel's excess, that must be left when the frames may differ in brightness.
_SIDES = as_floats([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
_AROUND = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
_NEARBY = np.pad(_AROUND, 1, constant_values=1)


class _Neighbours(NamedTuple):
    """What each pixel should read, as its neighbours of the same colour suggest."""

    expected: Array
    spread: Array  # How far those around it are from their own expected values.
    most: Array  # As the brightest neighbour suggests.
    least: Array  # As the darkest one does.


def find_bad_pixels(capture: Capture, numbers: list[int]) -> tuple[Array, Array]:
    """Return the pixels that read high, and those that read nothing, in every one of these snapshots."""
    camera, (first, *others) = capture.camera, numbers
    meas, mask, _ = capture.exposure(first)
    lowest, highest, total, opened = meas, meas, meas.astype(float), mask
    light = mask.sum(0)
    for meas, mask, _ in map(capture.exposure, others):
        lowest, highest = np.minimum(lowest, meas), np.maximum(highest, meas)
        total, opened = total + meas, opened if camera.masks.is_fixed else opened + mask
        light = light + mask.sum(0)
    unit = float(np.abs(total).mean()) / len(numbers) or 1.0
    mean, light = as_floats(total / len(numbers) / unit), as_floats(light / (light.mean() or 1))
    expected, spread, most, least = suggested = [np.empty_like(mean) for _ in _Neighbours._fields]
    for own_mean, own_light, *targets in zip(*map(camera.planes, (mean, light, *suggested)), strict=True):
        for target, found in zip(targets, _from_neighbours(as_floats(own_mean), as_floats(own_light)), strict=True):
            target[...] = found

    excess = mean - expected
    spikes = (excess > np.maximum(_SURE * spread, _LEAST_EXCESS * np.maximum(2 * expected, 1))) & (
        lowest / unit - expected > 0.4 * excess
    )
    spikes &= mean - most > np.maximum(0.3 * excess, _LEAST_EXCESS * most)  # A bright shape's corner is none.
    is_blank = (np.abs(highest) / unit < _BLANK * expected) & (light > 0)
    dead = is_blank & (expected > np.maximum(_SURE_IF_BLANK * spread, _LEAST_EXCESS))
    dead &= cv2.filter2D(as_floats(is_blank), -1, np.ones((5, 5))) < 3
    if not (spikes.any() or dead.any()):
        return spikes, dead

    if model := estimate_levels(capture, None, None).noise_model:
        model = model.in_units_of(unit)
        spikes &= (
            model.deviations(mean, np.maximum(expected, (expected + most) / 2)) * len(numbers) ** 0.5 > _BEYOND_NOISE
        )
        dead &= (
            model.deviations(mean, np.minimum(expected, (expected + least) / 2)) * len(numbers) ** 0.5 > _BEYOND_NOISE
        )
    spill = cv2.filter2D(excess, -1, _SIDES) / np.maximum(cv2.filter2D(light, -1, _SIDES), 1)
    hot = spikes & (spill < np.maximum(_SPILL * excess / np.maximum(light, 0.5), 1.5 * spread))
    # Motion shows in one pixel alone wherever the mask was closed around it, but not in snapshot after snapshot.
    if len(numbers) < _SNAPSHOTS_FOR_POINTS or np.array_equal(lowest, highest):
        is_watched, echo = np.empty_like(hot), np.empty_like(excess)
        for patterns, own_excess, *targets in zip(*map(camera.planes, (mask, excess, is_watched, echo)), strict=True):
            targets[0][...] = _is_watched(patterns)
            targets[1][...] = cv2.dilate(as_floats(own_excess), _NEARBY)
        hot &= is_watched & (echo < _ECHO * excess)
        hot &= hot.sum() >= max(_LONE_SHARE * spikes.sum(), 1)
        dead &= is_watched & (least > _ECHO * expected)
    if hot.mean() + dead.mean() >= _MOST:
        return np.zeros_like(hot), np.zeros_like(hot)
    # Under a strobe, or where the scene blinks, a good pixel stands out by the frames in which it is open.
    suspects = hot | dead
    gaps = mean[suspects] - expected_from_patterns(mean, opened, suspects, 2 if camera.bayer else 1)
    suspects[suspects] = gaps / excess[suspects] > _UNEXPLAINED
    return hot & suspects, dead & suspects


def _from_neighbours(meas: Floats, light: Floats) -> _Neighbours:
    filler = cv2.blur(meas, (5, 5)) / np.maximum(cv2.blur(light, (5, 5)), 0.1)
    brightness = as_floats(np.where(light > 0.1, meas / np.maximum(light, 0.1), filler))
    expected = light * cv2.medianBlur(brightness, 5)
    spread = 1.4826 * cv2.medianBlur(np.abs(meas - expected), 5)
    brightest = cv2.dilate(np.where(light > 0.1, brightness, 0), _AROUND)
    return _Neighbours(expected, cv2.blur(spread, (5, 5)), light * brightest, light * cv2.erode(brightness, _AROUND))


def _is_watched(patterns: Floats) -> Array:
    """Tell for each pixel whether, in every frame in which it is open, one of its neighbours is open too."""
    return np.all([cv2.dilate(as_floats(each), _AROUND) >= each / 2 for each in patterns], 0)
