"""A capture's white value and noise, from a fixed sample of its snapshots."""

from dataclasses import dataclass

import cv2
import numpy as np

from scitool.camera.capture import Camera, Capture
from scitool.core.arrays import Floats, as_floats

_BLOCK = 4


@dataclass(frozen=True)
class Levels:
    """Both are in the corrected measurement's units."""

    peak: float
    noise: float
    peak_is_given: bool


def brightest(meas: Floats, light: Floats, camera: Camera) -> float:
    """The brightest small block of the scene, given `light = sum(M)`. Blocks that get little light do not count."""
    peak = 0.0
    meas = meas * (light > 0)  # An aligned mask leaves a border where the light is unknown.
    for signal, weight in zip(camera.planes(meas), camera.planes(light), strict=True):
        size = max(signal.shape[1] // _BLOCK, 1), max(signal.shape[0] // _BLOCK, 1)
        whole = slice(size[1] * _BLOCK), slice(size[0] * _BLOCK)
        signal, weight = (
            cv2.resize(as_floats(each[whole]), size, interpolation=cv2.INTER_AREA) for each in (signal, weight)
        )
        lit = weight > 0.4 * weight.mean()
        peak = max(peak, float((signal[lit] / weight[lit]).max(initial=0)))
    return peak


def estimate_levels(capture: Capture, peak: float | None = None, noise: float | None = None) -> Levels:
    if peak is not None and noise is not None:
        return Levels(peak, noise, True)
    from scitool.reconstruction.levels.uniform_noise import noise_level, patch_statistics  # It loads numba.

    peaks, statistics = [], []
    for number in capture.sample():
        meas, mask, _ = capture.exposure(number)
        own = brightest(meas, mask.sum(0), capture.camera)
        peaks.append(own)
        if noise is None and own:
            # The fit runs in float32, so it needs values near 1.
            gain = capture.camera.masks.gain_of(number)
            unit_mask = mask if 0.1 < gain < 10 else mask / np.float32(gain)
            scale = own * gain
            rows = patch_statistics(meas / np.float32(scale), unit_mask, 2 if capture.camera.bayer else 1)
            statistics.append(rows * (scale, scale**2))
    if noise is None:
        noise = noise_level(np.concatenate(statistics)) if statistics else 0.0
    return Levels(max(peaks) if peak is None else peak, noise, peak is not None)
