"""Seeded masks, each shaped (B, H, W)."""

import cv2
import numpy as np

from scitool.core.arrays import Floats, as_floats
from scitool.core.errors import ScitoolError

CONSTANT_SUM_KINDS = "constant", "run", "hadamard"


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


def seeded_mask(
    kind: str, shape: tuple[int, int, int], seed: int, density: float | None = None, feature: int | None = None
) -> Floats:
    """Return a mask of one family, with the share `density` open, in squares `feature` pixels wide.

    The defaults are a half, and one pixel, or two for a gray mask.
    """
    return seeded_sequence(kind, shape, seed, density, feature, range(shape[0]))


def seeded_sequence(
    kind: str, shape: tuple[int, int, int], seed: int, density: float | None, feature: int | None, exposure: range
) -> Floats:
    """Return a seeded mask whose first exposure takes these patterns. A constant sum holds for each exposure."""
    rng, density, feature = np.random.default_rng(seed), density or 0.5, feature or usual_feature(kind)
    if kind == "gray":
        return blur_mask(binary_mask(shape, rng, density, feature), sigma=0.6, leak=0.05)
    if kind not in CONSTANT_SUM_KINDS:
        return {"binary": binary_mask, "shifted": shifted_mask}[kind](shape, rng, density, feature)
    (count, height, width), frames = shape, len(exposure)
    check_family(kind, frames, density)
    cells, opened = (frames, -(-height // feature), -(-width // feature)), _open_frames(frames, density)

    def block() -> Floats:
        if kind == "hadamard":
            return hadamard_mask(cells, rng)
        return run_mask(cells, rng, opened) if kind == "run" else constant_sum_mask(cells, rng, opened)

    skipped = -exposure.start % frames
    patterns = np.concatenate([block() for _ in range(0, skipped + count, frames)])[skipped : skipped + count]
    return as_floats(patterns.repeat(feature, 1).repeat(feature, 2)[:, :height, :width])


def actual_density(kind: str, frames: int, density: float) -> float:
    """Return the density that a mask gets when this one is asked for. A constant sum opens a whole number of frames."""
    return _open_frames(frames, density) / frames if kind in CONSTANT_SUM_KINDS else density


def _open_frames(frames: int, density: float) -> int:
    return max(round(density * frames), 1)


def describe_rounding(frames: int, asked: float, actual: float) -> str:
    """Return a sentence that says why a mask does not have the density that was asked for."""
    return (
        f"Each pixel is open in {round(actual * frames)} of the {frames} frames, so the density is {actual:.4g} and "
        f"not {asked:g}."
    )


def usual_feature(kind: str) -> int:
    """Return the side of a family's features, in pixels, when none is asked for."""
    return 2 if kind == "gray" else 1


def check_family(kind: str, frames: int, density: float) -> None:
    """Refuse a frame count or a density that a family of masks cannot have."""
    if kind == "hadamard" and (frames < 2 or frames & (frames - 1) or density != 0.5):
        raise ScitoolError(
            f"Hadamard codes cannot have {frames} frames at a density of {density:g}. They are half open, and need 2, "
            "4, 8, 16, ... frames. For other values, give --mask-kind constant."
        )
    if kind in CONSTANT_SUM_KINDS and 1 < frames <= round(density * frames):
        raise ScitoolError(
            f"At a density of {density:g}, every pixel would be open in all {frames} frames. Give a lower --density."
        )
