"""Depth in colour, with a bar that gives the metres or says that it is relative."""

from collections.abc import Iterable

import cv2
import numpy as np

from scitool.core.arrays import Array, Floats
from scitool.rendering.overlays import with_scale

Range = tuple[float, float]


def depth_range(maps: Iterable[Floats]) -> Range:
    """Return the near and far depth for a whole sequence, so that its movie does not flicker."""
    ends = np.array([np.percentile(depth[np.isfinite(depth)][::7], (1, 99)) for depth in maps])
    near, far = float(ends[:, 0].min()), float(ends[:, 1].max())
    return near, max(far, near * 1.01)


def _coloured(shares: Array) -> Array:
    """Colour shares from 0 to 1, with near in yellow and far in dark blue."""
    return cv2.applyColorMap(((1 - shares.clip(0, 1)) * 255).astype(np.uint8), cv2.COLORMAP_PLASMA)[..., ::-1]


def preview(depth: Floats, ends: Range, is_relative: bool = False) -> Array:
    """Return a depth map as an RGB picture with a colour bar. A pixel with no depth is black.

    The colours follow the logarithm of depth. Otherwise a street's sky would leave all that is near in one colour.
    """
    near, far = ends
    bar = _coloured(np.linspace(0, 1, 256)[None])
    values = np.geomspace(near, far, 3)
    if is_relative:  # The word is at an end, since a narrow bar has no text in its middle.
        ticks = [f"{values[0]:.3g} (relative)", *(f"{value:.3g}" for value in values[1:])]
    else:
        ticks = [f"{value:.2f} m" if near >= 1 else f"{value:.3g} m" for value in values]
    colours = _coloured(np.nan_to_num(np.log(depth / near) / np.log(far / near)))
    return with_scale(colours * np.isfinite(depth)[..., None], bar, ticks)
