"""Which patterns of a mask file each exposure used."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from scitool.camera.forward import mask_gain
from scitool.camera.stack import Stack
from scitool.core import limits
from scitool.core.arrays import Floats, as_floats
from scitool.core.errors import ScitoolError, warn

MAX_TRANSMISSION = 1.5
_HOT_SHARE = 1e-3


@dataclass(frozen=True)
class Masks:
    """Snapshot k takes `frames` patterns from number `first + k * frames`, wrapping round."""

    patterns: Floats  # (P, H, W), transmissions
    frames: int
    first: int = 0
    exposure_numbers: Sequence[int] | None = None  # The k of each snapshot, where a file lacks some exposures.

    @property
    def size(self) -> tuple[int, int]:
        """Return a pattern's height and width."""
        return self.patterns.shape[1], self.patterns.shape[2]

    @property
    def is_fixed(self) -> bool:
        """Tell whether every snapshot uses the same patterns."""
        return self.frames % len(self.patterns) == 0

    @property
    def period(self) -> int:
        """Return the number of snapshots after which the same patterns come again."""
        return len(self.patterns) // math.gcd(len(self.patterns), self.frames)

    def of(self, snapshot: int) -> Floats:
        """Return the mask of one snapshot, (B, H, W)."""
        exposure = self.exposure_numbers[snapshot] if self.exposure_numbers else snapshot
        start = (self.first + exposure * self.frames) % len(self.patterns)
        if start + self.frames <= len(self.patterns):
            return self.patterns[start : start + self.frames]
        return self.patterns.take(range(start, start + self.frames), axis=0, mode="wrap")

    def gain_of(self, snapshot: int) -> float:
        """Return the divisor that brings one snapshot's mask to the scale that the solvers assume."""
        return self._fixed_gain if self.is_fixed else mask_gain(self.of(snapshot))

    @cached_property
    def _fixed_gain(self) -> float:
        return mask_gain(self.of(0))

    def with_patterns(self, patterns: Floats) -> "Masks":
        """Return the same sequence with other patterns."""
        return replace(self, patterns=as_floats(patterns))


def pattern_change(patterns: Floats) -> float:
    """Return the mean square difference of the first two patterns, which is 1 for half-open binary ones.

    Each is divided by its own size first, so that a pattern's gain does not count.
    """
    first, second = patterns[0], patterns[1 % len(patterns)]
    sizes = cv2.norm(first), cv2.norm(second)
    if not all(sizes):
        return 2.0 if any(sizes) else 0.0
    return (cv2.norm(first, second) ** 2 - (sizes[0] - sizes[1]) ** 2) / (sizes[0] * sizes[1])


def select_masks(stored: Stack, frames: int | None = None, first: int = 0, sequence: int | None = None) -> Masks:
    """Read a file's patterns. Every snapshot uses `frames` of them from `first`, or steps on through a `sequence`."""
    if frames == len(stored) and first and not sequence:
        sequence = frames  # All patterns, wrapping round.
    if sequence and not frames:
        raise ScitoolError("A sequence length needs the frames per snapshot too. Give --frames.")
    if sequence and (sequence > len(stored) or first >= sequence):
        raise ScitoolError(
            f"{stored.label} has {len(stored)} patterns, which does not allow a sequence of {sequence} that starts at "
            f"pattern {first} (they count from 0). Lower --sequence-length or --first-pattern."
        )
    count = len(stored) - first if frames is None else frames
    start, stop = (0, sequence) if sequence else (first, first + count)
    if count < 1 or stop > len(stored):
        wanted = f"{frames} frames from pattern {first}" if frames else f"a first pattern of {first}"
        raise ScitoolError(
            f"{stored.label} has {len(stored)} patterns, too few for {wanted} (they count from 0). "
            "Lower --frames or --first-pattern."
        )
    limits.check_mask((count, *stored.size), stored.label)
    limits.check_values((stop - start, *stored.size), stored.label)
    return Masks(_transmission(stored, start, stop), count, first if sequence else 0)


def _transmission(stored: Stack, start: int, stop: int) -> Floats:
    """Read patterns as shares of the light. A file in other units is divided by the maximum of all its patterns."""
    patterns = stored.read(start, stop)
    low, high = float(patterns.min()), float(patterns.max())
    if low < -0.5 * max(high, 0):
        raise ScitoolError(
            f"{stored.label} goes down to {low:g}, but a mask is the share of light that passes. "
            "If its patterns are -1 and +1, save (mask + 1) / 2."
        )
    if high <= 0:
        raise ScitoolError(f"{stored.label} is all zero, so no light would pass. Use the capture's own mask.")
    if len(patterns) < len(stored):
        high = max(float(chunk.max()) for chunk in stored.chunks())
    if high <= MAX_TRANSMISSION:
        return patterns
    whole = stored.chunks() if len(patterns) < len(stored) else [patterns]
    if sum(np.count_nonzero(each > high / MAX_TRANSMISSION) for each in whole) < _HOT_SHARE * np.prod(stored.shape):
        warn(
            f"{stored.label} is divided by its maximum, {high:g}, which few pixels come near, so the frames will be "
            "too bright. Clip the mask's hot pixels, or save it as a transmission from 0 to 1."
        )
    return as_floats(patterns / np.float32(high))
