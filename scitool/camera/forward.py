"""The forward model, y = sum_b M_b * x_b, and its simplest inverses."""

import math

import cv2
import numpy as np

from scitool.core.arrays import Array, Floats, as_floats


def expose(frames: Floats, mask: Floats) -> Floats:
    """Sum the masked frames into a measurement: (..., B, H, W), (B, H, W) -> (..., H, W)."""
    return as_floats(np.einsum("...bhw,bhw->...hw", frames, mask))


def mask_gain(mask: Floats) -> float:
    """Return the divisor that gives a mask the mean square of a half-open binary one, which the solvers assume.

    It moves in sixteenths of an octave, so that for such a mask it is exactly 1 and no copy is needed.
    """
    exact = float(cv2.norm(mask.reshape(len(mask), -1))) * (2 / mask.size) ** 0.5
    return 2 ** (round(16 * math.log2(exact)) / 16) if exact else 1.0


def still_image(meas: Floats, exposure: Floats) -> Floats:
    """Return the motionless scene that best fits each 3x3 neighbourhood, given `exposure = sum(M)`.

    Dead areas take the value of their surroundings.
    """
    weighted, weights = meas * exposure, exposure * exposure
    trace = 1e-3 * float(weights.mean()) + 1e-12
    overall = float(weighted.mean()) / (float(weights.mean()) + trace)
    around = (cv2.blur(weighted, (15, 15)) + trace * overall) / (cv2.blur(weights, (15, 15)) + trace)
    return as_floats((cv2.blur(weighted, (3, 3)) + trace * around) / (cv2.blur(weights, (3, 3)) + trace))


def left_out_pixels(size: tuple[int, ...], share: float) -> Array:
    """Mark a fixed, random `share` of the pixels, to hide from a solver and then to predict from its frames."""
    return np.random.default_rng(0).random(size) < share
