"""Random cameras for training: masks as labs make them, and the errors of a real measurement."""

import cv2
import numpy as np

from scitool.camera.forward import expose
from scitool.camera.masks import binary_mask, blur_mask, shifted_mask
from scitool.core.arrays import Floats, as_floats
from scitool.training.video.motion import Rng, log_uniform


def draw_mask(frames: int, side: int, gray: bool, rng: Rng) -> Floats:
    make = shifted_mask if rng.random() < 0.55 else binary_mask
    density = 0.5 if rng.random() < 0.85 else rng.uniform(0.2, 0.7)
    feature = int(rng.choice((1, 2, 3, 4), p=(0.2, 0.62, 0.13, 0.05) if gray else (0.95, 0.05, 0, 0)))
    top, left = rng.integers(feature, size=2)
    mask = make((frames, side + top, side + left), rng, density, feature)[:, top:, left:]
    if gray:
        mask = blur_mask(mask, sigma=rng.uniform(0.3, 0.45 + 0.2 * feature), leak=rng.uniform(0, 0.12))
        mask = mask * (1 + rng.normal(0, rng.uniform(0, 0.03), mask.shape)).clip(0)
    if rng.random() < (0.12 if gray else 0.02):  # A dead border, which may move with the pattern.
        rows, drift, glow = rng.integers(1, 14), rng.integers(2), rng.choice((0, 0.02))
        for frame, pattern in enumerate(mask):
            pattern[: max(rows - drift * frame, 0)] = glow
    mask = np.flip(mask, tuple(axis for axis in (1, 2) if rng.random() < 0.5))
    return as_floats(mask.swapaxes(1, 2) if rng.random() < 0.5 else mask)


def leave_out_pixels(frames: Floats, mask: Floats, rng: Rng) -> Floats:
    """Close the mask where the sensor is saturated or dead, as the pipeline does."""
    meas = expose(frames, mask)
    return as_floats(mask * (meas <= np.quantile(meas, rng.uniform(0.7, 1))) * (rng.random(meas.shape) > 0.003))


def draw_error(frames: Floats, mask: Floats, rng: Rng) -> Floats:
    """What a rig adds to `sum(mask * frames)`: read noise, shot noise, and a mask that is slightly off."""
    clean = expose(frames, mask)
    white = float(mask.sum(0).mean())
    shot_share = rng.random() if rng.random() < 0.5 else 0.0
    variance = 1 - shot_share + shot_share * clean.clip(0) / (clean.mean() + 1e-6)
    error = rng.normal(size=clean.shape) * np.sqrt(variance) * white * log_uniform(rng, 0.003, 0.05)
    if rng.random() < 0.4:
        slip = np.column_stack([np.eye(2), rng.normal(0, 0.08, 2)])
        actual = as_floats(
            [cv2.warpAffine(pattern, slip, clean.shape[::-1], borderMode=cv2.BORDER_REPLICATE) for pattern in mask]
        )
        actual += rng.normal(0.02, 0.04) * (mask.mean() - actual)  # Stray light lowers the contrast.
        error += expose(frames, actual) - clean
    return as_floats(error * mask.any(0))
