"""Seeded masks, each shaped (B, H, W)."""

import cv2
import numpy as np

from scitool.core.arrays import Floats, as_floats


def binary_mask(
    shape: tuple[int, int, int], rng: np.random.Generator, density: float = 0.5, feature: int = 1
) -> Floats:
    """Independent patterns, as on a DMD, in squares `feature` pixels wide."""
    frames, height, width = shape
    cells = rng.random((frames, -(-height // feature), -(-width // feature)), np.float32) < density
    return as_floats(cells.repeat(feature, 1).repeat(feature, 2)[:, :height, :width])


def shifted_mask(
    shape: tuple[int, int, int], rng: np.random.Generator, density: float = 0.5, feature: int = 1
) -> Floats:
    """One pattern moved a row per frame, as on a translation stage."""
    frames, height, width = shape
    pattern = binary_mask((1, height + frames - 1, width), rng, density, feature)[0]
    return np.stack([pattern[row : row + height] for row in range(frames)])


def blur_mask(mask: Floats, sigma: float, leak: float) -> Floats:
    """A mask as optics deliver it: blurred, and passing `leak` of the light where it is closed."""
    blurred = np.stack([cv2.GaussianBlur(pattern, (0, 0), sigma) for pattern in mask])
    return as_floats(np.clip(leak + (1 - leak) * blurred, 0, 1))


def seeded_mask(kind: str, shape: tuple[int, int, int], seed: int) -> Floats:
    rng = np.random.default_rng(seed)
    if kind == "gray":
        return blur_mask(binary_mask(shape, rng, feature=2), sigma=0.6, leak=0.05)
    return {"binary": binary_mask, "shifted": shifted_mask}[kind](shape, rng)
