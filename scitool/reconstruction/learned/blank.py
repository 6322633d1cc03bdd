"""Blank surroundings need no network. Where a smooth, still image explains a gray snapshot, that image is the frames.

The test is each frame's matched filter and that of a still detail, at sizes from a pixel to the whole picture.
"""

from collections.abc import Callable
from operator import itemgetter

import cv2
import numpy as np
import torch
from torch.nn import functional

from scitool.core.arrays import Array, Floats, as_floats
from scitool.reconstruction.learned.tiling import Window
from scitool.reconstruction.method import Snapshot

_SIGMA = 4  # Pixels, of the smooth image's window.
# Of the noise. The network keeps little of what is fainter, and a false alarm only costs time.
_DEVIATIONS, _PIXEL_DEVIATIONS = 5, 6
_LEAST_NOISE = 2e-4  # Of white, so that rounding is not taken for detail.
_MARGIN, _FADE = 8, 4  # Pixels around what is busy, and those at their edge where the network's frames fade out.
_MAX_SHARE = 0.85  # Of the picture. A larger part is not worth cutting out.
_LEAST_SIDE = 64


def solve_busy_part(solve: Callable[[Snapshot], Floats], snapshot: Snapshot, multiple: int) -> Floats:
    """`solve` gets the smallest box, with sides of this `multiple`, that holds all but what is blank."""
    if min(snapshot.meas.shape) < _LEAST_SIDE:
        return solve(snapshot)
    light = snapshot.mask.sum(0)
    level = _smoothed(light * snapshot.meas) / (_smoothed(light * light) + 1e-12)
    window = _busy_window(snapshot, light, level, multiple)
    if window is None:
        return solve(snapshot)
    frames = np.repeat(level[None], len(snapshot.mask), 0)
    if level[window].size:
        share = np.outer(*(_fade(span, length) for span, length in zip(window, level.shape, strict=True)))
        frames[:, *window] += share * (solve(snapshot.with_images(itemgetter((..., *window)))) - level[window])
    return as_floats(frames)


def level_variance(snapshot: Snapshot) -> Array:
    """The error that noise leaves in the smooth image."""
    energy = _smoothed(snapshot.mask.sum(0) ** 2) * (4 * np.pi * _SIGMA**2)
    return _smoothed(snapshot.variance_map()) / (energy + 1)


def _smoothed(image: Array) -> Array:
    return cv2.GaussianBlur(image, (6 * _SIGMA + 1,) * 2, _SIGMA)


def _busy_window(snapshot: Snapshot, light: Array, level: Array, multiple: int) -> Window | None:
    """None if it is most of the picture. From fine to coarse, and each size looks only outside what has been found."""
    residual, variance = snapshot.meas - light * level, snapshot.variance_map() + np.float32(_LEAST_NOISE**2)
    rows, columns = (np.zeros(length, bool) for length in level.shape)
    is_busy, side, sums = residual**2 > _PIXEL_DEVIATIONS**2 * variance, 1, None
    while True:
        for known, found in ((rows, is_busy.any(1)), (columns, is_busy.any(0))):
            known |= found.repeat(side)[: len(known)]
        window = _span(rows, multiple), _span(columns, multiple)
        if level[window].size > _MAX_SHARE * level.size:
            return None
        if is_busy.size == 1:
            return window
        if sums is None:
            filters = np.concatenate([light[None], snapshot.mask - light / len(snapshot.mask)])
            sums = torch.from_numpy(np.stack([filters * residual, filters**2 * variance]))
        else:
            sums, side = functional.avg_pool2d(sums, 2, ceil_mode=True, divisor_override=1), 2 * side
        down, across = (slice(-(-span.start // side), span.stop // side) for span in window)
        sums[..., down, across] = 0
        found, expected = functional.avg_pool2d(sums, 3, 1, 1, divisor_override=1)
        is_busy = (found.square() > _DEVIATIONS**2 * expected).any(0).numpy()


def _span(is_busy: Array, multiple: int) -> slice:
    if not is_busy.any():
        return slice(0, 0)
    first, last = np.flatnonzero(is_busy)[[0, -1]].tolist()
    stop = -(-(last + 1 + _MARGIN) // multiple) * multiple
    return slice(max(first - _MARGIN, 0) // multiple * multiple, min(stop, len(is_busy)))


def _fade(span: slice, length: int) -> Array:
    places = np.arange(span.start, span.stop) + 0.5
    first, last = span.start or -_FADE, span.stop if span.stop < length else length + _FADE
    return as_floats(np.minimum(np.minimum(places - first, last - places) / _FADE, 1))
