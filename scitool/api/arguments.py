"""Checking a caller's arguments. Each function returns the value as scitool needs it, or says what is wrong."""

import math
import os
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from scitool.camera.bayer import parse_order
from scitool.camera.capture import Camera, Capture
from scitool.camera.coding import MAX_TRANSMISSION, select_masks
from scitool.camera.stack import Stack
from scitool.core import limits
from scitool.core.arrays import Array, as_floats, describe_shape, is_tensor
from scitool.core.errors import ScitoolError, warn
from scitool.io.discovery.contents import is_mask_like

PathLike = str | os.PathLike[str]


_LEFT_OUT = float(np.finfo(np.float32).max)  # Masked pixels take this value, and go the way of saturated ones.


def number(value: Any, name: str, meaning: str, allow_zero: bool = False) -> float:
    """Return the argument `name` as a finite float above zero. `meaning` tells the user what to give."""
    scalar = value.item() if getattr(value, "shape", None) is not None and math.prod(value.shape) == 1 else value
    if (
        isinstance(scalar, bool)
        or not isinstance(scalar, int | float)
        or not (0 < scalar < math.inf or (allow_zero and scalar == 0))
    ):
        raise ScitoolError(f"{name} cannot be {value!r}. Give {meaning}, {'0 or above' if allow_zero else 'above 0'}.")
    return float(scalar)


def optional_number(value: Any, name: str, meaning: str, allow_zero: bool = False) -> float | None:
    """Return None for None, and otherwise the argument as a finite float above zero."""
    return None if value is None else number(value, name, meaning, allow_zero)


def optional_switch(value: Any) -> bool | None:
    """Return a switch that has three states: on, off, and None for the default."""
    return None if value is None else bool(value)


def text(value: Any, name: str) -> str:
    """Return the argument `name`, which must be a string."""
    if not isinstance(value, str):
        raise ScitoolError(f"{name} cannot be {value!r}. Give it as text.")
    return value


def order(bayer: Any) -> str | None:
    """Return a Bayer order in its standard spelling, or None for a gray sensor."""
    return parse_order(text(bayer, "bayer")) if bayer else None


def path(value: Any, name: str) -> str:
    """Return the argument `name`, which must be a path, as a string."""
    if not isinstance(value, str | os.PathLike):
        raise ScitoolError(f"{name} cannot be a value of type {type(value).__name__}. Give a path.")
    return os.fspath(value)


def optional_path(value: Any, name: str) -> Path | None:
    """Return the argument `name` as a path, or None if it is None or empty."""
    return None if value is None or (isinstance(value, str) and not value) else Path(path(value, name))


def selection(select: Any) -> dict[str, int]:
    """Return the entries to pick from a hyperstack, by the letters of their axes."""
    from scitool.camera.profile import axis_letter

    if not isinstance(select, Mapping) or not all(isinstance(n, Integral) and int(n) >= 0 for n in select.values()):
        raise ScitoolError(f"select cannot be {select!r}. Give an entry, from 0, of each axis, as in {{'C': 1}}.")
    return {axis_letter(str(axis)): int(number) for axis, number in select.items()}


def distances(distance: Any) -> list[tuple[int, int, float]]:
    """Return the known depths of pixels as (x, y, metres)."""
    given = {} if distance is None else distance
    if not isinstance(given, Mapping) or not all(
        isinstance(pixel, tuple) and len(pixel) == 2 and all(isinstance(n, Integral) for n in pixel) for pixel in given
    ):
        raise ScitoolError(
            f"distance cannot be {distance!r}. Give metres by a pixel's column and row, as in {{(320, 240): 0.85}}."
        )
    return [(int(x), int(y), number(metres, "distance", "it in metres")) for (x, y), metres in given.items()]


def generator(seed: Any) -> np.random.Generator:
    """Return a random generator with this seed."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise ScitoolError(f"seed cannot be {seed!r}. Give a whole number, 0 or above.") from None


def _array(values: Any, name: str) -> Array:
    """Return the argument as an array of real numbers. It is a masked array only if some value is masked."""
    if isinstance(values, str | os.PathLike):
        raise ScitoolError(f"{name} is a path. Give an array: scitool.load reads one from a file.")
    if is_tensor(values):
        values = (values.float() if values.is_floating_point() else values).detach().cpu().numpy()
    try:
        array = np.ma.asarray(values) if isinstance(values, np.ma.MaskedArray | list | tuple) else np.asarray(values)
    except (TypeError, ValueError, RuntimeError):
        raise ScitoolError(f"{name} is not one array. Give numbers, with all images of one size.") from None
    if array.dtype.kind not in "biuf" or not array.size:
        raise ScitoolError(f"{name} is {describe_shape(array.shape)} {array.dtype}. Give an array of real numbers.")
    return array if np.ma.is_masked(array) else np.asarray(array)


def numbers(values: Any, name: str) -> Array:
    """Return the argument as an array of real numbers, none of which may be masked."""
    array = _array(values, name)
    if np.ma.is_masked(array):
        raise ScitoolError(f"{name} has masked values, which cannot be left out here. Give {name}.filled(...).")
    return array


def stack(values: Any, name: str, colour: bool | None) -> Stack:
    """Return the argument as a time-first stack, in colour or in gray. With `colour=None`, either will do."""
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
    """Return the mask as a stack of the size of `other`. A pixel that is masked in any pattern is closed in all."""
    array = _array(mask, "mask")
    if np.ma.is_masked(array):
        unknown = np.ma.getmaskarray(array)
        array = np.where(unknown.any(0) if array.ndim == 3 else unknown, 0, np.asarray(array))
    given = stack(array, "mask", colour=False)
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


def capture(meas: Any, mask: Any, bayer: Any) -> Capture:
    """Return the capture that these arguments describe. Masked pixels of `meas` are left out."""
    array, saturation = _array(meas, "meas"), None
    if np.ma.is_masked(array):
        if np.ma.getmaskarray(array).all():
            raise ScitoolError("meas is masked at every pixel. In a masked array, True marks a pixel to leave out.")
        array, saturation = np.where(np.ma.getmaskarray(array), _LEFT_OUT, as_floats(array)), _LEFT_OUT
    raw = stack(array, "meas", colour=False)
    given = patterns(mask, raw)
    if (
        raw.read(0, 1).max() <= MAX_TRANSMISSION < given.read(0, 1).max()
        and is_mask_like(raw)
        and not is_mask_like(given)
    ):
        warn("meas looks like a mask, and mask like a measurement. Check that the two are not swapped.")
    return Capture(raw, Camera(masks=select_masks(given), bayer=order(bayer), saturation=saturation))
