"""A caller's arrays as stacks, or a message that says what is wrong with them."""

import os
from typing import Any

import numpy as np

from scitool.camera.bayer import parse_order
from scitool.camera.capture import Camera, Capture
from scitool.camera.coding import select_masks
from scitool.camera.stack import Stack
from scitool.core import limits
from scitool.core.arrays import Array, describe_shape
from scitool.core.errors import ScitoolError, warn

PathLike = str | os.PathLike[str]


def numbers(values: Any, name: str) -> Array:
    if isinstance(values, str | os.PathLike):
        raise ScitoolError(f"{name} is a path. Give an array: scitool.load reads one from a file.")
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or not array.size:
        raise ScitoolError(f"{name} is {describe_shape(array.shape)} {array.dtype}. Give an array of real numbers.")
    return array


def stack(values: Any, name: str, colour: bool | None) -> Stack:
    """`colour` is None where either will do."""
    array = numbers(values, name)
    array = array[None] if array.ndim == 2 else array
    is_colour = array.ndim == 4 and array.shape[3] == 3
    if not (is_colour or array.ndim == 3) or colour not in (None, is_colour):
        wanted = {True: "(T, H, W, 3) for a Bayer sensor", False: "(T, H, W)", None: "(T, H, W) or (T, H, W, 3)"}[
            colour
        ]
        remedy = " Colour frames need a bayer order." if is_colour and name == "frames" else ""
        raise ScitoolError(f"{name} is {describe_shape(np.shape(values))}. Give {wanted}, time first.{remedy}")
    limits.check_stack(array.shape, name)
    if colour is None and not is_colour and 2 * array.shape[2] <= min(array.shape[:2]):
        warn(
            f"{name} is {describe_shape(array.shape)}, and is read as {len(array)} frames. "
            f"If time comes last in it, use numpy.moveaxis({name}, -1, 0)."
        )
    return Stack.of(array, name)


def patterns(mask: Any, other: Stack) -> Stack:
    given = stack(mask, "mask", colour=False)
    if given.size != other.size:
        last = [
            each.label
            for each, partner in ((given, other), (other, given))
            if each.shape[:2] in (partner.size, partner.shape[:2])
        ]
        remedy = f"Time comes first: use numpy.moveaxis({last[0]}, -1, 0)." if last else "Give images of one size."
        raise ScitoolError(
            f"mask is {describe_shape(given.shape)} and {other.label} is {describe_shape(other.shape)}. {remedy}"
        )
    return given


def capture(meas: Any, mask: Any, bayer: str | None) -> Capture:
    raw = stack(meas, "meas", colour=False)
    return Capture(raw, Camera(select_masks(patterns(mask, raw)), parse_order(bayer) if bayer else None))
