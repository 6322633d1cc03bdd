"""Telling masks, measurements and ordinary frames apart by their fine detail."""

import cv2
import numpy as np

from scitool.arrays import Array, Floats
from scitool.camera.stack import Stack


def detail(image: Floats) -> Array:
    """What a 9x9 mean leaves out."""
    return image - cv2.blur(image, (9, 9))


def correlation(first: Array, second: Array) -> float:
    first, second = (each.astype(np.float64).ravel() - each.mean(dtype=np.float64) for each in (first, second))
    spread = np.linalg.norm(first) * np.linalg.norm(second)
    return float(first @ second / spread) if spread else 0.0


def is_mask_like(stack: Stack) -> bool:
    """Patterns are two-valued, or mostly fine detail that changes. A capture's snapshots all share theirs."""
    if len(stack) < 2:
        return False
    first, last = stack.read(0, 1)[0], stack.read(len(stack) - 1)[0]
    if len(np.unique([first, last])) == 2:
        return True
    is_fine = detail(first).var() > 0.3 * first.var()
    return bool(is_fine) and correlation(detail(first), detail(last)) < 0.4


def is_modulated_by(meas: Stack, mask: Stack) -> bool:
    """A measurement carries the detail of the sum of its patterns."""
    exposure = mask.read(0, 16).sum(0)
    return correlation(detail(meas.read(0, 1)[0]), detail(exposure)) > 0.2
