"""Bringing a corrected measurement from the camera's units to those that every method works in."""

import numpy as np

from scitool.calibration.levels.estimate import Levels, brightest
from scitool.camera.capture import Camera
from scitool.core.arrays import Floats
from scitool.methods.method import Snapshot

_MAX_OVER_WHITE = 1.5  # A flash that the sample missed is solved at its own scale.
_MAX_NOISE = 1e6  # Times white. Its square must fit float32.


def white_for(meas: Floats, mask: Floats, camera: Camera, levels: Levels) -> float:
    """Return the white value to solve a snapshot at. It is the capture's, unless the snapshot is far brighter."""
    if levels.peak_is_given:
        return levels.peak
    return max(levels.peak, brightest(meas, mask.sum(0), camera) / _MAX_OVER_WHITE)


def scale_snapshot(meas: Floats, mask: Floats, gain: float, peak: float, camera: Camera, levels: Levels) -> Snapshot:
    """Return the snapshot with the white value `peak` at 1, and its mask divided by `gain`.

    A method's frames, multiplied by `peak`, are in the units of `meas`.
    """
    light = mask.sum(0)
    scale = peak * gain or 1.0
    with np.errstate(all="ignore"):  # An absurd scale shows as frames that are not finite.
        meas = meas * (light != 0) / np.float32(scale)
    noise, variance = min(levels.noise / scale, _MAX_NOISE), None
    if model := levels.noise_model:
        flat = camera.flat if levels.noise_is_sensors else None
        variance = model.in_units_of(scale).variance(meas, light / np.float32(gain), camera.bayer, flat)
        noise = float(variance.mean()) ** 0.5
    mask = mask if gain == 1 else mask * np.float32(1 / gain)
    return Snapshot(meas=meas, mask=mask, noise=noise, bayer=camera.bayer, mask_gain=gain, variance=variance)
