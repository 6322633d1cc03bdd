"""Limits on input size, checked from a file's header before anything is allocated."""

import math

from scitool.core.arrays import describe_shape
from scitool.core.errors import ScitoolError
from scitool.core.wording import for_caller

MAX_SIDE = 16_384
MAX_FRAMES_PER_SNAPSHOT = 1_024
MAX_FRAMES = 10_000_000
MAX_VALUES_IN_MEMORY = 2**31  # An array that is held whole: a mask, a snapshot's frames, a MAT v5 variable.
MAX_VALUES = 2**38  # An array that is read in parts.


def check_values(shape: tuple[int, ...], subject: str, limit: int = MAX_VALUES_IN_MEMORY) -> None:
    """Refuse an array that has more than `limit` values."""
    if math.prod(shape) > limit:
        raise ScitoolError(
            f"{subject} is {describe_shape(shape)}, past the limit of {limit:,} values. "
            "Crop it, or split it into several files."
        )


def check_stack(shape: tuple[int, ...], subject: str) -> None:
    """Refuse a time-first array that has too many frames, too long a side or too many values."""
    if max(shape[1:3]) > MAX_SIDE or shape[0] > MAX_FRAMES:
        raise ScitoolError(
            f"{subject} has {shape[0]:,} frames of {describe_shape(shape[1:3])}, past the limit of {MAX_FRAMES:,} "
            f"frames of {MAX_SIDE:,} pixels a side. Crop it, or split it into several files."
        )
    check_values(shape, subject, MAX_VALUES)


def check_mask(shape: tuple[int, ...], subject: str) -> None:
    """Refuse a mask that has too many patterns, or is too large to hold in memory."""
    check_stack(shape, subject)
    check_values(shape, subject)
    if shape[0] > MAX_FRAMES_PER_SNAPSHOT:
        raise ScitoolError(
            f"{subject} has {shape[0]:,} patterns, past the limit of {MAX_FRAMES_PER_SNAPSHOT:,} frames per snapshot. "
            + for_caller(
                command="Give --frames, the number that one exposure used.",
                python="Give a mask of the patterns that one exposure used.",
            )
        )
