"""Cheap signs that a measurement is not the sum of its masked frames: clipping, and too much taken off as dark."""

from dataclasses import dataclass

import cv2
import numpy as np

from scitool.camera.capture import Camera, Capture, Exposure
from scitool.core.arrays import Array, Floats, as_floats
from scitool.core.errors import warn
from scitool.core.wording import for_caller

_FULL_SCALES = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))
_CLIPPED_SHARE, _MIN_CLIPPED_PIXELS = 0.005, 4
_BLOCK = 8
_NEGATIVE_SHARE, _ALL_NEGATIVE_SHARE = 0.05, 0.9
_LEAST_OFFSET = 0.1  # Of the measurement's root mean square.
_SURE = 5  # Standard errors.


@dataclass(frozen=True)
class Findings:
    """These are the faults that `check_exposure` warned of."""

    white_level: float | None  # The raw value at which pixels pile up, where the camera does not state it.
    is_too_dark: bool

    @property
    def is_clipped(self) -> bool:
        """Tell whether the sensor clipped at a level that was not stated."""
        return self.white_level is not None


def clipped_share(raw: Floats, mask: Floats, camera: Camera) -> float:
    """Return the share of pixels that pile up at a ceiling that is not known as the white level, or 0.

    A blank scene also has many pixels at its top value, but those all get the same light, sum(M).
    """
    top = float(raw.max())
    at_top = raw == top
    count = np.count_nonzero(at_top)
    if count < max(_CLIPPED_SHARE * raw.size, _MIN_CLIPPED_PIXELS) or top <= 0 or top >= (camera.saturation or np.inf):
        return 0.0
    light = mask.sum(0)
    if not np.any(raw < top):
        return 1.0 if top in _FULL_SCALES and np.ptp(light) > 0 else 0.0
    is_pile = count > np.count_nonzero(raw == raw[~at_top].max()) or top in _FULL_SCALES
    return count / raw.size if is_pile and np.ptp(light[at_top]) > 0.1 * light[at_top].mean() else 0.0


def warn_of_clipping(subject: str, level: float, share: float) -> None:
    """Warn that this `share` of a snapshot's pixels is stuck at `level`."""
    warn(
        f"{subject} has {share:.1%} of a snapshot's pixels at {level:g}, and looks saturated. "
        + for_caller(
            command=f"Give --white-level {level:g} to leave them out.",
            python=f"Give numpy.ma.masked_greater_equal(meas, {level:g}) to leave them out.",
        )
    )


def check_exposure(capture: Capture) -> Findings:
    """Look for clipping and for too much dark in a sample of the snapshots, and warn of either."""
    camera, label = capture.camera, capture.raw.label
    clippings, offsets = [], []
    for number in capture.sample():
        raw = capture.raw.read(number, number + 1)[0]
        clippings.append((clipped_share(raw, camera.masks.of(number), camera), float(raw.max())))
        offsets.append(_excess_dark(camera.correct(raw, number), camera))
    share, level = max(clippings)
    if share:
        warn(
            f"{label} has {share:.1%} of a snapshot's pixels at {level:g}, and looks saturated. Such pixels are left "
            "out, and filled in from their neighbours. Use less light."
        )
    if (offset := float(np.median(offsets))) > 0:
        cause = "the dark frame or black level is" if np.any(camera.dark) else "a dark frame that was taken off was"
        warn(
            f"{label} lies about {offset:.3g} counts below zero where no light falls, so {cause} too high, and the "
            "frames will be wrong. Use a dark frame with no light, at the capture's exposure, and subtract it once."
        )
    return Findings(white_level=level if share else None, is_too_dark=offset > 0)


def _excess_dark(exposure: Exposure, camera: Camera) -> float:
    """Return the excess that was taken off as dark. Unlike a scene's negative values, it is the same at any sum(M)."""
    if exposure.meas.min() >= 0:
        return 0.0
    light = exposure.mask.sum(0)
    negative = int(np.count_nonzero(exposure.meas < 0)) / (int(np.count_nonzero(light)) or 1)
    if negative < _NEGATIVE_SHARE:
        return 0.0
    unit = float(np.abs(exposure.meas).max())
    planes = zip(camera.planes(exposure.meas / unit), camera.planes(light / (light.max() or 1)), strict=True)
    intercepts = np.concatenate([_intercepts(*plane) for plane in planes])
    if len(intercepts) > 3:
        offset = -float(np.median(intercepts))
        error = 2 * float(np.median(np.abs(intercepts + offset))) / len(intercepts) ** 0.5
        if offset > max(_SURE * error, _LEAST_OFFSET * float(np.sqrt(np.mean((exposure.meas / unit) ** 2)))):
            return offset * unit
    if negative > _ALL_NEGATIVE_SHARE and np.any(camera.dark):
        return -float(np.median(exposure.meas))
    return 0.0


def _intercepts(meas: Array, light: Array) -> Array:
    """Fit a line of measurement against light in each block, and return its value at no light."""
    size = max(meas.shape[1] // _BLOCK, 1), max(meas.shape[0] // _BLOCK, 1)
    mean_meas, mean_light, product, square = (
        cv2.resize(as_floats(each), size, interpolation=cv2.INTER_AREA)
        for each in (meas, light, meas * light, light * light)
    )
    spread = square - mean_light**2
    telling = spread > 1e-3 * square
    return (mean_meas - mean_light * (product - mean_meas * mean_light) / np.where(telling, spread, 1))[telling]
