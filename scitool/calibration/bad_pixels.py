"""Hot and dead pixels. Optics spread even a point over its neighbours, and a sensor's fault is one pixel alone."""

import cv2
import numpy as np

from scitool.camera.capture import Capture
from scitool.core.arrays import Array, Floats, as_floats

_SURE, _SURE_IF_BLANK = 6, 3  # Local standard deviations.
_LEAST_EXCESS = 0.15  # Of the mean measurement, or of twice what the pixel should read.
_SPILL = 0.08  # Of a spot's height, in its four neighbours on average.
_BLANK = 0.02  # Of what a pixel should read.
_SNAPSHOTS_FOR_POINTS = 3
_MOST = 0.02  # Of all pixels. More are the scene's, or a sign of a wrong mask.
_NEIGHBOURS = as_floats([[0, 1, 0], [1, 0, 1], [0, 1, 0]])


def find_bad_pixels(capture: Capture, numbers: list[int]) -> tuple[Array, Array]:
    """Those that read high, and those that read nothing, in every one of these snapshots."""
    camera, (first, *others) = capture.camera, numbers
    meas, mask, _ = capture.exposure(first)
    lowest, highest, total, light = meas, meas, meas.astype(float), mask.sum(0)
    for meas, mask, _ in map(capture.exposure, others):
        lowest, highest = np.minimum(lowest, meas), np.maximum(highest, meas)
        total, light = total + meas, light + mask.sum(0)
    unit = float(np.abs(total).mean()) / len(numbers) or 1.0
    mean, light = as_floats(total / len(numbers) / unit), as_floats(light / (light.mean() or 1))
    expected, spread, most = (np.empty_like(mean) for _ in range(3))
    for plane in zip(*map(camera.planes, (mean, light, expected, spread, most)), strict=True):
        plane[2][...], plane[3][...], plane[4][...] = _from_neighbours(as_floats(plane[0]), as_floats(plane[1]))

    excess = mean - expected
    spikes = (excess > np.maximum(_SURE * spread, _LEAST_EXCESS * np.maximum(2 * expected, 1))) & (
        lowest / unit - expected > 0.4 * excess
    )
    spikes &= mean - most > np.maximum(0.3 * excess, _LEAST_EXCESS * most)  # A bright shape's corner is none.
    spill = cv2.filter2D(excess, -1, _NEIGHBOURS) / np.maximum(cv2.filter2D(light, -1, _NEIGHBOURS), 1)
    allowed = np.maximum(_SPILL * excess / np.maximum(light, 0.5), 1.5 * spread)
    hot = spikes & (spill < allowed)
    # A moving point shows in one pixel alone wherever the mask was closed around it, but not for long.
    if hot.sum() < 0.75 * spikes.sum() and (len(numbers) < _SNAPSHOTS_FOR_POINTS or np.array_equal(lowest, highest)):
        hot = np.zeros_like(hot)
    is_blank = (np.abs(highest) / unit < _BLANK * expected) & (light > 0)
    dead = is_blank & (expected > np.maximum(_SURE_IF_BLANK * spread, _LEAST_EXCESS))
    dead &= cv2.filter2D(as_floats(is_blank), -1, np.ones((5, 5))) < 3
    return (hot, dead) if hot.mean() + dead.mean() < _MOST else (np.zeros_like(hot), np.zeros_like(hot))


def _from_neighbours(meas: Floats, light: Floats) -> tuple[Array, Array, Array]:
    """What each pixel should read, how far those around it are from that, and what its brightest neighbour suggests."""
    filler = cv2.blur(meas, (5, 5)) / np.maximum(cv2.blur(light, (5, 5)), 0.1)
    brightness = as_floats(np.where(light > 0.1, meas / np.maximum(light, 0.1), filler))
    expected = light * cv2.medianBlur(brightness, 5)
    spread = 1.4826 * cv2.medianBlur(np.abs(meas - expected), 5)
    brightest = cv2.dilate(np.where(light > 0.1, brightness, 0), np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8))
    return expected, cv2.blur(spread, (5, 5)), light * brightest
