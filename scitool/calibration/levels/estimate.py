"""A capture's white value and noise, from a fixed sample of its snapshots."""

from dataclasses import dataclass

import cv2
import numpy as np

from scitool.camera.capture import Camera, Capture
from scitool.camera.noise_model import NoiseModel
from scitool.core.arrays import Floats, as_floats

_BLOCK = 4
_PATCHES = 256  # Over the whole sample.


@dataclass(frozen=True)
class Levels:
    """The scene's white value and the noise's standard deviation, both in the corrected measurement's units."""

    peak: float
    noise: float
    peak_is_given: bool
    noise_model: NoiseModel | None = None  # Unless `noise` was given. `noise` is then its mean over the sample.
    noise_is_sensors: bool = False  # The model is the profile's, and so describes the images before the flat field.


def brightest(meas: Floats, light: Floats, camera: Camera) -> float:
    """Return the scene's brightest small block, of either sign. Those with little `light`, sum(M), do not count."""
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


def estimate_levels(capture: Capture, peak: float | None, noise: float | None) -> Levels:
    """Estimate whichever of the white value and the noise is not given. A given `noise` holds for every pixel."""
    if peak is not None and noise is not None:
        return Levels(peak, noise, peak_is_given=True)
    camera, numbers = capture.camera, capture.sample()
    step, per_side = 2 if camera.bayer else 1, round((_PATCHES / len(numbers)) ** 0.5)
    peaks, signals, patches = [], [], []
    for meas, mask, _ in map(capture.exposure, numbers):
        peaks.append(brightest(meas, mask.sum(0), camera))
        signals.append(np.maximum(meas, 0).mean(dtype=float))
        if noise is None and not camera.noise:
            from scitool.calibration.levels import noise as estimator  # It loads SciPy.

            patches.append(estimator.fit_patches(meas, mask, step, per_side))
    white = max(peaks) if peak is None else peak
    if noise is not None:
        return Levels(white, noise, peak_is_given=False)
    model = camera.noise or estimator.noise_model(patches)
    typical = float(model.floor + model.slope * np.mean(signals)) ** 0.5
    return Levels(white, typical, peak is not None, model, noise_is_sensors=bool(camera.noise))
