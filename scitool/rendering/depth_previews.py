"""Depth in colour, with a bar that gives the metres."""

from collections.abc import Iterable

import cv2
import numpy as np

from scitool.core.arrays import Array, Floats
from scitool.rendering.overlays import with_scale

Range = tuple[float, float]


def depth_range(maps: Iterable[Floats]) -> Range:
    """Return the near and far metres for a whole sequence, so that its movie does not flicker."""
    ends = np.array([np.percentile(metres[::3, ::3], (1, 99)) for metres in maps])
    near, far = float(ends[:, 0].min()), float(ends[:, 1].max())
    return near, max(far, near * 1.01)


def _coloured(shares: Array) -> Array:
    """Colour shares from 0 to 1, with near in yellow and far in dark blue."""
    return cv2.applyColorMap(((1 - shares.clip(0, 1)) * 255).astype(np.uint8), cv2.COLORMAP_PLASMA)[..., ::-1]


def preview(metres: Floats, ends: Range) -> Array:
    """Return a depth map as an RGB picture with a colour bar.

    The colours follow the logarithm of depth. Otherwise a street's sky would leave all that is near in one colour.
    """
    near, far = ends
    bar = _coloured(np.linspace(0, 1, 256)[None])
    ticks = [f"{value:.2f} m" for value in np.geomspace(near, far, 3)]
    return with_scale(_coloured(np.log(metres / near) / np.log(far / near)), bar, ticks)
