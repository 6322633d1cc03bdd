"""A capture's white value and noise, from a fixed sample of its snapshots."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from scitool.camera.capture import Camera, Capture
from scitool.camera.noise_model import NoiseModel
from scitool.core.arrays import Array, Floats, as_floats

_BLOCK = 4
_PATCHES = 256  # Over the whole sample.


@dataclass(frozen=True)
class Levels:
    """Both are in the corrected measurement's units."""

    peak: float
    noise: float
    peak_is_given: bool
    noise_model: NoiseModel | None = None  # For a method that takes one. `noise` is then its mean over the sample.
    noise_is_sensors: bool = False  # The model is the profile's, and so describes the images before the flat field.


def brightest(meas: Floats, light: Floats, camera: Camera) -> float:
    """The scene's brightest small block, of either sign. Those with little `light`, sum(M), do not count."""
    peak = 0.0
    meas = meas * (light > 0)  # An aligned mask leaves a border where the light is unknown.
    for signal, weight in zip(camera.planes(meas), camera.planes(light), strict=True):
        size = max(signal.shape[1] // _BLOCK, 1), max(signal.shape[0] // _BLOCK, 1)
        whole = slice(size[1] * _BLOCK), slice(size[0] * _BLOCK)
        signal, weight = (
            cv2.resize(as_floats(each[whole]), size, interpolation=cv2.INTER_AREA) for each in (signal, weight)
        )
        lit = weight > 0.4 * weight.mean()
        peak = max(peak, float(np.abs(signal[lit] / weight[lit]).max(initial=0)))
    return peak


def estimate_levels(capture: Capture, peak: float | None, noise: float | None, models_noise: bool) -> Levels:
    """A given `noise` is one level for every pixel, whatever the method."""
    if peak is not None and noise is not None:
        return Levels(peak, noise, peak_is_given=True)
    camera, numbers = capture.camera, capture.sample()
    step, per_side = 2 if camera.bayer else 1, round((_PATCHES / len(numbers)) ** 0.5)
    peaks, signals, rows, patches = [], [], [], []
    for number in numbers:
        meas, mask, _ = capture.exposure(number)
        peaks.append(brightest(meas, mask.sum(0), camera))
        if noise is None and not models_noise and peaks[-1]:
            rows.append(_uniform_statistics(meas, mask, peaks[-1], camera.masks.gain_of(number), step))
        elif noise is None and models_noise:
            from scitool.calibration.levels import shot_noise

            signals.append(np.maximum(meas, 0).mean(dtype=float))
            if not camera.noise:
                patches.append(shot_noise.fit_patches(meas, mask, step, per_side))
    levels = Levels(max(peaks) if peak is None else peak, noise or 0.0, peak_is_given=peak is not None)
    if signals:
        model = camera.noise or shot_noise.noise_model(patches)
        typical = float(model.floor + model.slope * np.mean(signals)) ** 0.5
        return replace(levels, noise=typical, noise_model=model, noise_is_sensors=bool(camera.noise))
    if rows:
        from scitool.calibration.levels.uniform_noise import noise_level

        return replace(levels, noise=noise_level(np.concatenate(rows)))
    return levels


def _uniform_statistics(meas: Floats, mask: Floats, peak: float, gain: float, step: int) -> Array:
    from scitool.calibration.levels.uniform_noise import patch_statistics  # It loads numba.

    # The fit runs in float32, so it needs values near 1.
    unit_mask, scale = mask if 0.1 < gain < 10 else mask / np.float32(gain), peak * gain
    return patch_statistics(meas / np.float32(scale), unit_mask, step) * (scale, scale**2)
