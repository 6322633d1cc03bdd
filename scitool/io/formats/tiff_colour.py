"""What a TIFF's samples and palette mean: one gray picture, a colour one, or frames that were saved as channels."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from scitool.core import limits
from scitool.core.arrays import Array
from scitool.io.formats.stored import Index, Stored


def as_pictures(stored: Stored, page: Any, is_result: bool = False) -> Stored:
    """Return the array as gray or RGB pictures, going by its first `page`.

    A colour result in OME-TIFF has a page for each colour, which `is_result` says.
    """
    axes = stored.axes.replace("C", "S") if is_result else stored.axes
    if page.photometric == PHOTOMETRIC.PALETTE and not page.parent.is_imagej:  # ImageJ's palette only shows values.
        return _through_palette(stored, page.colormap)
    if "S" not in axes:
        return stored
    if page.extrasamples in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,)) and page.samplesperpixel == 2:
        return stored.at(axes.index("S"), 0)
    if page.photometric not in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) and not is_result:
        return stored
    if sum(side > 1 for side in stored.shape) == 3 and not is_result:
        if _has_equal_channels(stored, axes.index("S")):
            return stored.at(axes.index("S"), 0)
        if not axes.endswith("S"):
            return stored  # That is how tifffile saves a stack of 3 or 4 frames.
    return _colour_last(stored, axes.index("S"))


def _has_equal_channels(stored: Stored, axis: int) -> bool:
    limits.check_values(stored.shape, stored.label)
    first, *others = np.moveaxis(stored.read(), axis, 0)
    is_opaque = len(others) == 3 and others[2].min() == others[2].max()
    return all(np.array_equal(first, each) for each in others[: 2 if is_opaque else None])


def _colour_last(stored: Stored, axis: int) -> Stored:
    def fetch(index: Index) -> Array:
        whole = stored.fetch((*index[:axis], slice(3), *index[axis:-1]))
        return np.moveaxis(whole, axis, -1)[..., index[-1]]

    shape = (*stored.shape[:axis], *stored.shape[axis + 1 :], 3)
    return _rgb(stored, shape, stored.axes[:axis] + stored.axes[axis + 1 :], fetch)


def _through_palette(stored: Stored, colormap: Array) -> Stored:
    colours = (colormap >> 8 if colormap.max() > 255 else colormap).astype(np.uint8).T
    stored = replace(stored, dtype=colours.dtype)
    if np.all(colours == colours[:, :1]):
        return replace(stored, fetch=lambda index: colours[stored.fetch(index).astype(int), 0])
    shape = (*stored.shape, 3)
    return _rgb(stored, shape, stored.axes, lambda index: colours[stored.fetch(index[:-1]).astype(int), index[-1]])


def _rgb(stored: Stored, shape: tuple[int, ...], axes: str, fetch: Callable[[Index], Array]) -> Stored:
    if len(shape) == 3:
        one = (1, *shape)
        return replace(stored, shape=one, axes="TYXS", layout="pictures", fetch=lambda index: fetch(index[1:])[None])
    return replace(stored, shape=shape, axes=f"{axes}S", layout="pictures", fetch=fetch)
