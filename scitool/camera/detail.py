"""Fine detail, which is where a mask shows."""

import cv2
import numpy as np

from scitool.core.arrays import Array, Floats


def detail(image: Floats) -> Array:
    """Return what is left of an image when its 9x9 mean is taken off."""
    return image - cv2.blur(image, (9, 9))


def correlation(first: Array, second: Array) -> float:
    """Return Pearson's correlation of two arrays, or 0 if either is constant."""
    first, second = (each.astype(np.float64).ravel() - each.mean(dtype=np.float64) for each in (first, second))
    spread = np.linalg.norm(first) * np.linalg.norm(second)
    return float(first @ second / spread) if spread else 0.0
