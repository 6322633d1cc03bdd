"""Random cameras for training: masks as labs make them, and the errors of a real measurement."""

import cv2
import numpy as np

from scitool.camera.forward import expose
from scitool.camera.masks import binary_mask, blur_mask, constant_sum_mask, hadamard_mask, run_mask, shifted_mask
from scitool.camera.noise_model import NoiseModel
from scitool.core.arrays import Floats, as_floats
from scitool.simulation.drawing import Rng, log_uniform

_PHOTONS_AT_WHITE = 20, 10_000
_NEW_MASKS_SHARE, _CONSTANT_SUM_SHARE, _GAINS_SHARE = 0.15, 0.2, 0.06


def draw_masks(count: int, frames: int, side: int, gray: bool, rng: Rng) -> Floats:
    """Return the masks of `count` snapshots side by side, (frames, side, count * side). Most rigs repeat one mask."""
    if rng.random() < _NEW_MASKS_SHARE:
        return _draw_mask(frames, count * side, side, gray, rng)
    return np.tile(_draw_mask(frames, side, side, gray, rng), count)


def _draw_patterns(shape: tuple[int, int, int], feature: int, rng: Rng) -> Floats:
    """Return binary patterns of any family that labs use, in squares `feature` pixels wide."""
    (frames, height, width), kind = shape, rng.random()
    if kind > _CONSTANT_SUM_SHARE:
        density = 0.5 if rng.random() < 0.82 else rng.uniform(0.15, 0.75)
        return (shifted_mask if rng.random() < 0.55 else binary_mask)(shape, rng, density, feature)
    cells = frames, -(-height // feature), -(-width // feature)
    half = max(frames // 2, 1)
    opened = half if rng.random() < 0.5 else round(log_uniform(rng, max(1, frames / 10), max(1, 0.7 * frames)))
    if kind < 0.5 * _CONSTANT_SUM_SHARE:
        patterns = run_mask(cells, rng, opened, wraps=rng.random() < 0.5)
    else:
        patterns = constant_sum_mask(cells, rng, opened) if rng.random() < 0.6 else hadamard_mask(cells, rng)
    return patterns.repeat(feature, 1).repeat(feature, 2)[:, :height, :width]


def _draw_mask(frames: int, width: int, height: int, gray: bool, rng: Rng) -> Floats:
    feature = int(rng.choice((1, 2, 3, 4), p=(0.2, 0.62, 0.13, 0.05) if gray else (0.94, 0.05, 0.005, 0.005)))
    is_turned, (top, left) = rng.random() < 0.5, rng.integers(feature, size=2)
    height, width = (width, height) if is_turned else (height, width)
    mask = _draw_patterns((frames, height + top, width + left), feature, rng)[:, top:, left:]
    if rng.random() < _GAINS_SHARE:  # The pipeline puts each frame's gain into its pattern.
        mask = as_floats(mask * np.exp(rng.normal(0, log_uniform(rng, 0.05, 0.35), (frames, 1, 1))) / 2)
    if gray:
        mask = blur_mask(mask, sigma=rng.uniform(0.3, 0.45 + 0.2 * feature), leak=rng.uniform(0, 0.12))
        mask = mask * (1 + rng.normal(0, rng.uniform(0, 0.03), mask.shape)).clip(0)
    if rng.random() < (0.12 if gray else 0.02):  # A dead border, which may move with the pattern.
        rows, drift, glow = rng.integers(1, 14), rng.integers(2), rng.choice((0, 0.02))
        for frame, pattern in enumerate(mask):
            pattern[: max(rows - drift * frame, 0)] = glow
    mask = np.flip(mask, tuple(axis for axis in (1, 2) if rng.random() < 0.5))
    return as_floats(mask.swapaxes(1, 2) if is_turned else mask)


def leave_out_pixels(frames: Floats, mask: Floats, rng: Rng) -> Floats:
    """Close the mask where the sensor is saturated or dead, as the pipeline does."""
    meas = expose(frames, mask)
    return as_floats(mask * (meas <= np.quantile(meas, rng.uniform(0.7, 1))) * (rng.random(meas.shape) > 0.003))


def draw_error(frames: Floats, mask: Floats, rng: Rng) -> tuple[Floats, NoiseModel]:
    """Return what a rig adds to `sum(mask * frames)`, by noise and a slightly wrong mask, and its model."""
    clean = expose(frames, mask)
    if rng.random() < 0.6:
        photons, read_noise = log_uniform(rng, *_PHOTONS_AT_WHITE), log_uniform(rng, 0.5, 8)
        if photons < 150 and rng.random() < 0.5:  # Such dim light is the rarer case.
            photons = log_uniform(rng, 150, _PHOTONS_AT_WHITE[1])
        model = NoiseModel((read_noise / photons) ** 2, 1 / photons)
        error = rng.poisson(clean.clip(0) * photons) / photons - clean.clip(0)
    else:
        model = NoiseModel((float(mask.sum(0).mean()) * log_uniform(rng, 0.002, 0.04)) ** 2)
        error = np.zeros(clean.shape)
    error += rng.normal(0, model.floor**0.5, clean.shape)
    if rng.random() < 0.25:
        slip = np.column_stack([np.eye(2), rng.normal(0, 0.06, 2)])
        actual = as_floats(
            [cv2.warpAffine(pattern, slip, clean.shape[::-1], borderMode=cv2.BORDER_REPLICATE) for pattern in mask]
        )
        actual += rng.normal(0.02, 0.04) * (mask.mean() - actual)  # Stray light lowers the contrast.
        misfit = expose(frames, actual) - clean
        error += misfit
        model = NoiseModel(model.floor, model.slope + float(np.mean(misfit**2) / (np.abs(clean).mean() + 1e-9)))
    return as_floats(error * mask.any(0)), model


def as_estimated(model: NoiseModel, clean: Floats, frames: int, rng: Rng) -> NoiseModel:
    """Return the noise as an estimate would tell it: roughly, and at times with some texture taken for it."""
    floor, slope = np.array([model.floor, model.slope]) * np.exp(rng.normal(-0.1, 0.4) + rng.normal(0, 0.2, 2))
    if rng.random() < 0.15:
        floor, slope = floor + slope * max(float(clean.mean()), 0), 0.0
    if rng.random() < 0.75:
        mistaken = log_uniform(rng, 0.001, 0.05 if rng.random() < 0.3 else 0.015) ** 2 * frames / 8
        share = rng.random()
        floor, slope = floor + share * mistaken, slope + (1 - share) * mistaken * 4 / frames
    return NoiseModel(float(floor), float(slope))
