"""Hyperstacks: naming their axes, and picking one position, channel or slice."""

from collections.abc import Mapping

from scitool.core.arrays import AXIS_NAMES
from scitool.core.errors import ScitoolError
from scitool.core.wording import for_caller, option
from scitool.io.formats.stored import Stored

_PICTURE_AXES = "YXS"


def _letters(stored: Stored) -> list[str]:
    """An axis that the file does not name goes by its number. tifffile calls a position R."""
    named = stored.axes.replace("R", "P").ljust(len(stored.shape))
    return [each if each in (*AXIS_NAMES, *_PICTURE_AXES) else str(axis) for axis, each in enumerate(named)]


def other_axes(stored: Stored) -> dict[str, int]:
    """Return the length of each axis besides the picture's, by letter.

    Where the file does not name its axes, the picture is where the format usually has it.
    """
    axes = list(zip(_letters(stored), stored.shape, strict=True))
    if not stored.axes:
        axes = axes[2:] if stored.layout == "time last" else axes[:1] if stored.layout == "pictures" else axes[:-2]
    return {letter: length for letter, length in axes if letter not in _PICTURE_AXES and length > 1}


def describe_axes(stored: Stored) -> str:
    """Return a list of an array's axes besides the picture, for a message."""
    axes = other_axes(stored).items()
    return ", ".join(f"{letter} ({AXIS_NAMES.get(letter, 'unnamed')}, {length})" for letter, length in axes)


def as_typed(entries: dict[str, int]) -> str:
    """Return a selection as the caller would type it, for a message."""
    return for_caller(
        command=" ".join(f"--select {letter}={number}" for letter, number in entries.items()),
        python=f"select={entries}",
    )


def needs_selecting(stored: Stored) -> ScitoolError:
    """Return the error that asks the user to pick one entry of each axis but time."""
    axes = list(other_axes(stored))
    if len(axes) > 1:
        axes.remove("T" if "T" in axes else axes[-1 if stored.layout == "time last" else 0])
    example = as_typed(dict.fromkeys(axes, 0))
    return ScitoolError(
        f"{stored.label} has these axes besides the picture: {describe_axes(stored)}. "
        f"Pick one entry, counted from 0, of all but time, as in {example}."
    )


def check_has_time(stored: Stored) -> None:
    """Raise an error if an array's only axis besides the picture is known to count channels or positions."""
    axes = list(other_axes(stored))
    if axes == ["P"] or (axes == ["C"] and stored.has_true_channels):
        raise needs_selecting(stored)


def selected(stored: Stored, wanted: Mapping[str, int], keep_one_axis: bool) -> Stored:
    """Return an array with the `wanted` entry of each axis picked.

    A mask's only axis is time whatever a TIFF calls it, so `keep_one_axis` leaves that alone.
    """
    letters, lengths = _letters(stored), other_axes(stored)
    for letter, number in wanted.items():
        if letter not in lengths or (keep_one_axis and len(other_axes(stored)) < 2):
            continue
        if number >= lengths[letter]:
            raise ScitoolError(
                f"{stored.label} has {lengths[letter]} entries along {letter}. "
                f"In {option('select')}, give {letter} a number from 0 to {lengths[letter] - 1}."
            )
        stored = stored.at(letters.index(letter), number)
        letters.remove(letter)
    return stored


def check_used(stored: Stored, wanted: Mapping[str, int]) -> None:
    """Raise an error if `wanted` picks from an axis that the array lacks.

    An axis of length 1 is not stored, so picking its entry 0 is no mistake.
    """
    for letter, number in wanted.items():
        if number and letter not in other_axes(stored) and not (letter == "P" and stored.name.startswith("series")):
            raise ScitoolError(
                f"{stored.label} has no axis {letter}, only {describe_axes(stored) or 'the picture'}. Correct "
                f"{option('select')}."
            )
