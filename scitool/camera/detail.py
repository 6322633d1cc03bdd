"""Fine detail, which is where a mask shows."""

import cv2
import numpy as np

from scitool.core.arrays import Array, Floats


def detail(image: Floats) -> Array:
    """What a 9x9 mean leaves out."""
    return image - cv2.blur(image, (9, 9))


def correlation(first: Array, second: Array) -> float:
    first, second = (each.astype(np.float64).ravel() - each.mean(dtype=np.float64) for each in (first, second))
    spread = np.linalg.norm(first) * np.linalg.norm(second)
    return float(first @ second / spread) if spread else 0.0
