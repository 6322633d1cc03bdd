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


def constant_sum_mask(shape: tuple[int, int, int], rng: np.random.Generator, open_frames: int) -> Floats:
    """Return patterns in which every pixel is open in exactly `open_frames` frames, chosen at random."""
    return as_floats(rng.random(shape, np.float32).argsort(0) < open_frames)


def run_mask(shape: tuple[int, int, int], rng: np.random.Generator, open_frames: int, wraps: bool = False) -> Floats:
    """Return patterns in which every pixel is open for one run of adjacent frames, as on a per-pixel shutter.

    With `wraps`, a run may leave the last frame and go on in the first, so that all frames get equal light.
    """
    frames = shape[0]
    starts = rng.integers(frames if wraps else frames - open_frames + 1, size=shape[1:])
    return as_floats((np.arange(frames)[:, None, None] - starts) % frames < open_frames)


def hadamard_mask(shape: tuple[int, int, int], rng: np.random.Generator) -> Floats:
    """Return patterns in which every pixel follows a row of a Hadamard matrix, or that row's complement.

    The row that is always open is left out, so the sum is constant when the frame count is a power of two.
    """
    frames = shape[0]
    signs = np.ones((1, 1), np.int8)
    while len(signs) < max(frames, 2):
        signs = np.block([[signs, signs], [signs, -signs]])
    codes = np.concatenate([signs[1:], -signs[1:]])[:, :frames].T > 0
    return as_floats(codes[:, rng.integers(codes.shape[1], size=shape[1:])])


def blur_mask(mask: Floats, sigma: float, leak: float) -> Floats:
    """A mask as optics deliver it: blurred, and passing `leak` of the light where it is closed."""
    blurred = np.stack([cv2.GaussianBlur(pattern, (0, 0), sigma) for pattern in mask])
    return as_floats(np.clip(leak + (1 - leak) * blurred, 0, 1))


def seeded_mask(kind: str, shape: tuple[int, int, int], seed: int) -> Floats:
    rng = np.random.default_rng(seed)
    if kind == "gray":
        return blur_mask(binary_mask(shape, rng, feature=2), sigma=0.6, leak=0.05)
    return {"binary": binary_mask, "shifted": shifted_mask}[kind](shape, rng)
