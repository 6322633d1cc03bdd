"""What generated scenes are drawn with. Sizes are (height, width), and positions are (row, column) in pixels."""

import cv2
import numpy as np

from scitool.core.arrays import Array, Floats, as_floats

Rng = np.random.Generator
_FAINTEST_EXPONENT = -30  # Smaller values would give subnormal products, which are very slow.


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def clouds(size: tuple[int, int], grain: float, rng: Rng) -> Floats:
    """Smooth noise with a spread near 1, in patches about `grain` pixels wide."""
    cells = rng.normal(size=[int(side / grain) + 2 for side in size]).astype(np.float32)
    return as_floats(cv2.resize(cells, size[::-1], interpolation=cv2.INTER_CUBIC))


def spots(size: tuple[int, int], centres: Array, sigmas: Array, heights: Array) -> Floats:
    """The sum of K Gaussian spots in each of T frames. `centres` is (T, K, 2); the others broadcast to (T, K)."""

    def profiles(axis: int) -> Floats:
        distance = as_floats(np.arange(size[axis]) - centres[..., axis, None]) / as_floats(sigmas)[..., None]
        return as_floats(np.exp(np.maximum(-0.5 * distance**2, _FAINTEST_EXPONENT)))

    return as_floats((profiles(0) * as_floats(heights)[..., None]).swapaxes(1, 2) @ profiles(1))


def disc(size: tuple[int, int], centre: Array, radius: float, softness: float, stretch: float = 1.0) -> Floats:
    """How much of each pixel an ellipse covers. Its edge is about `softness` pixels wide."""
    rows, columns = (as_floats(np.arange(side) - middle) for side, middle in zip(size, centre, strict=True))
    distance = np.hypot(rows[:, None] * stretch, columns / stretch)
    return as_floats(0.5 + 0.5 * np.tanh(2 * (radius - distance) / softness))


def warp(image: Array, rows: Array, columns: Array) -> Floats:
    """The image's values at these positions."""
    columns, rows = as_floats(columns), as_floats(rows)
    return as_floats(cv2.remap(image, columns, rows, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT))
