"""Blank surroundings need no network. Where a smooth, still image explains a gray snapshot, that image is the frames.

The test is each frame's matched filter and that of a still detail, at sizes from a pixel to the whole picture.
"""

from collections.abc import Callable
from operator import itemgetter

import cv2
import numpy as np

from scitool.core.arrays import Array, Floats, as_floats
from scitool.methods.learned.tiling import Window
from scitool.methods.method import Snapshot

_SIGMA = 4  # Pixels, of the smooth image's window.
# Of the noise. The network keeps little of what is fainter, and a false alarm only costs time.
_DEVIATIONS, _PIXEL_DEVIATIONS = 5, 6
_LEAST_NOISE = 2e-4  # Of white, so that rounding is not taken for detail.
_MARGIN, _FADE = 8, 4  # Pixels around what is busy, and those at their edge where the network's frames fade out.
_BOX_COST = 64**2  # Solving a box takes as long as this many more pixels would.
_LEAST_ENERGY = 0.1  # Of sum(M)^2. An area with less is unseen and not blank, so the network fills it.
_LEAST_SIDE = 96


def solve_busy_parts(solve: Callable[[Snapshot], Floats], snapshot: Snapshot, multiple: int) -> Floats:
    """`solve` gets boxes that hold all but what is blank. Their sides are of this `multiple`, like the snapshot's."""
    if min(snapshot.meas.shape) < _LEAST_SIDE:
        return solve(snapshot)
    light = snapshot.mask.sum(0)
    energy = _smoothed(light * light)
    level = _smoothed(light * snapshot.meas) / np.maximum(energy, _LEAST_ENERGY)
    boxes = _busy_boxes(snapshot, light, level, energy < _LEAST_ENERGY, multiple)
    if boxes is None:
        return solve(snapshot)
    frames = np.repeat(level[None], len(snapshot.mask), 0)
    for box in boxes:
        share = np.outer(*(_fade(span, length) for span, length in zip(box, level.shape, strict=True)))
        frames[:, *box] += share * (solve(snapshot.with_images(itemgetter((..., *box)))) - level[box])
    return as_floats(frames)


def level_variance(snapshot: Snapshot) -> Array:
    """The error that noise leaves in the smooth image."""
    energy = _smoothed(snapshot.mask.sum(0) ** 2) * (4 * np.pi * _SIGMA**2)
    return _smoothed(snapshot.variance_map()) / (energy + 1)


def _smoothed(image: Array) -> Array:
    return cv2.GaussianBlur(image, (6 * _SIGMA + 1,) * 2, _SIGMA)


def _busy_boxes(snapshot: Snapshot, light: Array, level: Array, known: Array, multiple: int) -> list[Window] | None:
    """None if they would save no time. From fine to coarse, and each size looks only outside what has been found."""
    residual, variance = snapshot.meas - light * level, snapshot.variance_map() + np.float32(_LEAST_NOISE**2)
    is_busy, side, sums = residual**2 > _PIXEL_DEVIATIONS**2 * variance, 1, None
    height, width = level.shape
    while True:
        known |= is_busy.repeat(side, 0).repeat(side, 1)[:height, :width]
        boxes = _boxes_around(known, multiple)
        if sum(level[box].size + _BOX_COST for box in boxes) > level.size:
            return None
        if is_busy.size == 1:
            return boxes
        if sums is None:
            filters = np.concatenate([light[None], snapshot.mask - light / len(snapshot.mask)])
            sums = np.stack([filters * residual, filters**2 * variance])
        else:
            sums, side = _halved(sums), 2 * side
        for box in boxes:
            down, across = (slice(-(-span.start // side), span.stop // side) for span in box)
            sums[..., down, across] = 0
        pairs = zip(*sums, strict=True)
        is_busy = np.any([_nine(found) ** 2 > _DEVIATIONS**2 * _nine(expected) for found, expected in pairs], 0)


def _nine(image: Array) -> Array:
    """The sum of each 3x3."""
    return cv2.sepFilter2D(image, -1, np.ones(3), np.ones(3), borderType=cv2.BORDER_CONSTANT)


def _halved(sums: Array) -> Array:
    """The sum of each 2x2."""
    even = np.pad(sums, [(0, 0), (0, 0), *((0, length % 2) for length in sums.shape[2:])])
    rows = even[..., ::2, :] + even[..., 1::2, :]
    return rows[..., ::2] + rows[..., 1::2]


def _boxes_around(is_busy: Array, multiple: int) -> list[Window]:
    """With the margin, and merged until none touches another."""
    kernel = np.ones((2 * _MARGIN + multiple,) * 2, np.uint8)
    cells = np.array(cv2.dilate(is_busy.view(np.uint8), kernel, anchor=(_MARGIN, _MARGIN))[::multiple, ::multiple])
    while True:
        found = cv2.connectedComponentsWithStats(cells)[2][1:].tolist()
        if all(width * height == area for _, _, width, height, area in found):
            break
        for left, top, width, height, _ in found:
            cells[top : top + height, left : left + width] = 1
    return [
        (slice(multiple * top, multiple * (top + height)), slice(multiple * left, multiple * (left + width)))
        for left, top, width, height, _ in found
    ]


def _fade(span: slice, length: int) -> Array:
    places = np.arange(span.start, span.stop) + 0.5
    first, last = span.start or -_FADE, span.stop if span.stop < length else length + _FADE
    return as_floats(np.minimum(np.minimum(places - first, last - places) / _FADE, 1))
