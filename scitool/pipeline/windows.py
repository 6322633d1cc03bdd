"""Which adjacent snapshots are solved together.

A capture is cut into windows at fixed places, so a snapshot's frames do not depend on the range that was asked for, on
a resume, or on which worker solved it. Neighbouring windows share one snapshot. Its first frames come mostly from the
earlier window and its last from the later one, so that every boundary between snapshots lies inside some window.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from scitool.camera import bayer
from scitool.camera.forward import expose
from scitool.core.arrays import Floats, as_floats

_LENGTH = 5  # Sharing one snapshot in five costs a quarter more time.
_MAX_FRAMES = 50  # Memory grows with a window's frames.
_MAX_VALUES = 2**23  # Snapshots with more values than this are held only three at a time.
_LEAST_ENERGY = 1e-3  # This keeps the blend finite at dead pixels.


@dataclass(frozen=True)
class Windows:
    """The windows of a capture. By default, each snapshot is alone in its own."""

    length: int = 1  # In snapshots.
    overlap: int = 0  # 0 or 1.

    @classmethod
    def for_snapshots(cls, shape: tuple[int, ...]) -> "Windows":
        """Return the longest windows that time and memory allow, for snapshots whose frames have this shape."""
        length = min(_LENGTH if math.prod(shape) <= _MAX_VALUES else 3, max(_MAX_FRAMES // shape[0], 2))
        return cls(length, overlap=int(length == _LENGTH))

    @property
    def stride(self) -> int:
        """The number of snapshots from the start of one window to the start of the next."""
        return self.length - self.overlap

    def covering(self, numbers: range, total: int) -> Iterator[range]:
        """Yield every window that holds any of these snapshots, in a capture of `total` snapshots."""
        first = max(numbers.start - self.overlap, 0) // self.stride * self.stride
        for start in range(first, numbers.stop if numbers else 0, self.stride):
            if start == 0 or start + self.overlap < total:  # Otherwise it would hold nothing new.
                yield range(start, min(start + self.length, total))


def later_shares(frames: int) -> Floats:
    """Return how much each frame of a shared snapshot takes from the later window."""
    return as_floats((np.arange(frames) + 0.5) / frames)


def blend(earlier: Floats, later: Floats, mask: Floats, order: str | None) -> Floats:
    """Return frames that pass from the earlier window's to the later one's, and fit the measurement as those do."""
    tilt = later - earlier
    tilt *= (later_shares(len(tilt)) - 0.5).reshape(-1, *[1] * (tilt.ndim - 1))
    seen = expose(bayer.to_mosaic(tilt, order) if order else tilt, mask)
    excess = mask * (seen / (expose(mask, mask) + _LEAST_ENERGY))
    if order:
        for site, channel in zip(bayer.sites(order), (0, 1, 1, 2), strict=True):
            tilt[(..., *site, channel)] -= excess[(..., *site)]
    else:
        tilt -= excess
    return as_floats((earlier + later) / 2 + tilt)
