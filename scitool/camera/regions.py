"""Named sets of pixels."""

from dataclasses import dataclass

import numpy as np

from scitool.core.arrays import Array, describe_shape
from scitool.core.errors import ScitoolError

MAX_REGIONS = 10_000


@dataclass(frozen=True)
class Region:
    """A region's `pixels` are rising indices into a flattened frame. Regions may overlap."""

    name: str
    pixels: Array


def from_labels(labels: Array, size: tuple[int, int], subject: str) -> list[Region]:
    """Make a region of each label in an image, in label order. Label 0 is none."""
    if labels.shape != size:
        raise ScitoolError(
            f"{subject} is {describe_shape(labels.shape)}, and the frames are {describe_shape(size)} (rows x columns). "
            "Give one label for each pixel."
        )
    if not np.isfinite(labels).all() or labels.min() < 0 or np.any(labels % 1):
        raise ScitoolError(
            f"{subject} holds other values than whole numbers from 0. Number the regions, and use 0 for none."
        )
    order = np.argsort(labels, axis=None, kind="stable")
    values, starts = np.unique(labels.ravel()[order], return_index=True)
    if not 0 < np.count_nonzero(values) <= MAX_REGIONS:
        raise ScitoolError(
            f"{subject} has {np.count_nonzero(values):,} regions. Give 1 to {MAX_REGIONS:,}, with 0 for none."
        )
    return [
        Region(str(int(value)), pixels)
        for value, pixels in zip(values, np.split(order, starts[1:]), strict=True)
        if value
    ]


def rectangle(box: list[int], size: tuple[int, int]) -> Region:
    """Make a region of a box that is given as x, y, width and height."""
    x, y, width, height = box
    if min(width, height) < 1 or x + width > size[1] or y + height > size[0]:
        raise ScitoolError(
            f"The region {x},{y},{width},{height} is empty or outside the frames, which are {size[1]} wide and "
            f"{size[0]} high. Give x, y, width and height inside them."
        )
    return Region(
        f"x{x}_y{y}_{width}x{height}", (np.arange(y, y + height)[:, None] * size[1] + np.arange(x, x + width)).ravel()
    )
