"""Finding time, rows, columns and colour among a stored array's axes."""

from typing import Any

import numpy as np

from scitool.camera.stack import Stack
from scitool.core import limits
from scitool.core.arrays import Array, describe_shape
from scitool.core.errors import ScitoolError
from scitool.core.wording import for_caller, option
from scitool.io.discovery import selection
from scitool.io.discovery.contents import is_modulated_by
from scitool.io.formats.stored import Stored

# The stored axes of time (None for one image), rows, columns and, for colour, channels.
Reading = tuple[Any, ...]

_MAX_USUAL_ASPECT = 4
_MAX_USUAL_PATTERNS = 16
_MIN_PIXELS_TO_TELL = 400


def readings(stored: Stored, colour: bool) -> list[Stack]:
    """Return each way to see an array as a time-first stack, the likeliest first.

    Without `colour`, as for a measurement or a mask, a third axis is time even when its length is 3.
    """
    if _is_hyperstack(stored, colour):
        raise selection.needs_selecting(stored)
    if stored.layout == "pictures":
        stored = _without_single_time_point(stored)
        is_single = stored.axes.startswith("Y") or len(stored.shape) == 2  # As after --select T=N.
        stack = as_stack(stored, ((None,) if is_single else ()) + tuple(range(len(stored.shape))))
        return [stack if colour or not stack.is_colour else _without_colour(stack)]
    axes = [axis for axis, side in enumerate(stored.shape) if side > 1]
    options: list[Reading] = []
    if len(axes) == 2:
        options = [(None, *axes)]
    elif len(axes) == 3:
        first, middle, last = axes
        options = [(first, middle, last), (last, first, middle)]
        if colour and len(stored.shape) == 4 and stored.shape[last] == 3:
            options = [(None, *axes)]
    elif len(axes) == 4 and colour:
        a, b, c, d = axes
        options = [each for each in ((a, b, c, d), (a, c, d, b), (d, a, b, c), (c, a, b, d)) if _is_rgb(stored, each)]
    if not options:
        expected = "gray or RGB frames" if colour else "rows, columns and at most a time axis, with no colour axis"
        select = for_caller(command="--select AXIS=N", python="select={AXIS: N}")
        remedy = f"Save it as {expected}, or pick one entry of an axis with {select}, both counted from 0."
        raise ScitoolError(f"{stored.label} is {describe_shape(stored.shape)}. {remedy}")
    return [as_stack(stored, each) for each in _ranked(stored, options)]


def _without_single_time_point(stored: Stored) -> Stored:
    """A folder that counts only channels or slices has a time axis of length 1 before them."""
    return stored.at(0, 0) if stored.shape[0] == 1 and stored.axes[:2] in ("TC", "TP", "TZ") else stored


def _is_hyperstack(stored: Stored, colour: bool) -> bool:
    others = selection.other_axes(stored)
    if len(others) < 2:
        return False
    is_named = any(not letter.isdecimal() for letter in others)
    may_be_colour = others.get("C") == 3 if is_named else bool({3, 4} & set(stored.shape))
    return len(others) > 2 or stored.layout == "pictures" or not (may_be_colour and (colour or not is_named))


def _is_rgb(stored: Stored, reading: Reading) -> bool:
    return stored.shape[reading[3]] in (3, 4) and stored.axes[reading[3] :][:1] not in ("T", "Z")


def _ranked(stored: Stored, options: list[Reading]) -> list[Reading]:
    """The format's convention leads, unless it makes a sliver of a frame or another reading makes a square.

    Strips are common on high-speed cameras, so a few thin frames are never traded for many small ones.
    """

    def aspect(reading: Reading) -> float:
        rows, columns = stored.shape[reading[1]], stored.shape[reading[2]]
        return max(rows / columns, columns / rows)

    def count(reading: Reading) -> int:
        return 1 if reading[0] is None else stored.shape[reading[0]]

    options = sorted(options, key=lambda each: each[0] or 0, reverse=stored.layout == "time last")
    usual, squarest = options[0], min(options, key=aspect)
    if "T" in stored.axes or stored.has_true_channels:
        return options
    is_square = aspect(squarest) == 1
    if count(squarest) <= count(usual):
        is_better = is_square or aspect(usual) > _MAX_USUAL_ASPECT
    else:
        is_better = is_square and count(usual) > _MAX_USUAL_PATTERNS
    return sorted(options, key=lambda each: each != squarest) if is_better else options


def as_stack(stored: Stored, reading: Reading) -> Stack:
    """Return an array as a time-first stack, with its axes taken as the `reading` says."""
    time, *rest = reading
    shape = (1 if time is None else stored.shape[time], *(stored.shape[axis] for axis in rest))
    order = [axis for axis in reading if axis is not None]
    order += [axis for axis in range(len(stored.shape)) if axis not in order]

    def fetch(start: int, stop: int) -> Array:
        limits.check_stack(shape, stored.label)
        values = stored.read() if time is None else stored.read(time, start, stop)
        if values.dtype.kind not in "biuf":
            raise ScitoolError(f"{stored.label} holds {values.dtype} values. Save it as real numbers.")
        values = values.transpose(order).reshape(-1, *shape[1:])
        return values[..., :3] if len(shape) == 4 else values

    return Stack(stored.label, (*shape[:3], 3) if len(shape) == 4 else shape, fetch)


def _without_colour(stack: Stack) -> Stack:
    """Gray pictures are often saved as RGB."""

    def one_channel(pictures: Array) -> Array:
        if np.any(pictures != pictures[..., :1]):
            raise ScitoolError(
                f"{stack.label} is in colour, but a measurement, a mask or a label image has one value a pixel. "
                f"Save a capture's values before demosaicing, and give {option('bayer')}. If its channels are frames, "
                "save "
                "them as a stack, time first."
            )
        return pictures[..., 0]

    return stack.map(one_channel, stack.size)


def likeliest(options: list[Stack], size: tuple[int, int] | None = None) -> Stack:
    """Return the first reading with frames of this size, or else the first of all."""
    stack = next((each for each in options if each.size == size), options[0])
    limits.check_stack(stack.shape, stack.label)
    return stack


def agree(measurement: list[Stack], mask: list[Stack]) -> tuple[Stack, Stack]:
    """Return the likeliest readings of a measurement and a mask whose frames have one size, if any do.

    Where several pairs do, the measurement's fine detail shows which one the mask coded.
    """
    pairs = [(one, other) for one in measurement for other in mask if one.size == other.size]
    one, other = pairs[0] if pairs else (measurement[0], mask[0])
    limits.check_stack(one.shape, one.label)
    limits.check_stack(other.shape, other.label)
    if len(pairs) > 1 and not is_modulated_by(one, other):
        return next((pair for pair in pairs[1:] if _is_clearly_coded(*pair)), pairs[0])
    return one, other


def _is_clearly_coded(measurement: Stack, mask: Stack) -> bool:
    """Frames of a few pixels may agree by chance."""
    return measurement.size[0] * measurement.size[1] >= _MIN_PIXELS_TO_TELL and is_modulated_by(measurement, mask)


def as_written(stored: Stored, shape: tuple[int, ...]) -> Stack | None:
    """Return the reading of an array that scitool wrote with this time-first shape, if it still has that shape."""
    count = len(stored.shape)
    if shape[0] == 1 and stored.shape == shape[1:]:
        return as_stack(stored, (None, *range(count)))
    reading = (count - 1, *range(count - 1)) if stored.layout == "time last" else (0, *range(1, count))
    return as_stack(stored, reading) if tuple(stored.shape[axis] for axis in reading) == shape else None
