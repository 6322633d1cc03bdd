"""The part of a capture that self-calibration looks at: a few snapshots, on a grid of tiles."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scitool.calibration.alignment import Alignment, Grid
from scitool.camera.capture import Camera, Capture
from scitool.core.arrays import Array, Floats, as_floats

TILE = 64


@dataclass(frozen=True)
class View:
    """A view holds one snapshot's tiles side by side, which is a true capture of a scene with seams."""

    meas: Floats
    mask: Floats
    kept: Array  # The pixels that are not left out, never open, or past the edge of the mask.


def tile_grid(size: tuple[int, ...], per_side: int) -> Grid:
    """Choose evenly spread bands of rows and columns, or all of a small frame. Bands start on whole Bayer cells."""
    down = min(per_side, math.ceil(size[0] / TILE))
    across = min(per_side**2 // down, math.ceil(size[1] / TILE))

    def bands(side: int, count: int) -> Array:
        if count * TILE >= side:
            return np.arange(side)
        starts = (np.arange(count) + 0.5) * side / count - TILE / 2
        return (starts.astype(int)[:, None] // 2 * 2 + np.arange(TILE)).ravel()

    return bands(size[0], per_side**2 // across), bands(size[1], across)


@dataclass(frozen=True)
class Sample:
    """A sample is a few snapshots of a capture, cut down to a grid of tiles."""

    capture: Capture
    numbers: list[int]
    grid: Grid

    @property
    def camera(self) -> Camera:
        """Return the capture's camera."""
        return self.capture.camera

    @property
    def size(self) -> tuple[int, int]:
        """Return the height and width of the whole frame."""
        return self.capture.raw.size

    @cached_property
    def _measured(self) -> list[tuple[Floats, Array]]:
        cut, found = np.ix_(*self.grid), []
        for number in self.numbers:
            raw = self.capture.raw.read(number, number + 1)[0]
            left_out = self.camera.left_out(raw)
            kept = np.ones(self.size, bool) if left_out is None else ~left_out
            found.append((self.camera.correct(raw, number).meas[cut], kept[cut]))
        return found

    @cached_property
    def unit(self) -> float:
        """Return what the views' measurements are divided by."""
        return max(float(np.abs(meas).max()) for meas, _ in self._measured) or 1.0

    @cached_property
    def level(self) -> float:
        """Return the measurement's mean absolute value."""
        return float(np.mean([np.abs(meas).mean() for meas, _ in self._measured])) or 1.0

    def patterns(self, number: int) -> Floats:
        """Return a snapshot's whole mask, as it was calibrated."""
        return self.camera.masks.of(number)

    def masks(self, alignment: Alignment) -> list[Floats]:
        """Return each snapshot's mask on the grid, moved by this alignment."""
        if self.camera.masks.is_fixed:
            return [alignment.move(self.patterns(0), self.grid)] * len(self.numbers)
        return [alignment.move(self.patterns(number), self.grid) for number in self.numbers]

    def views(self, alignment: Alignment, offset: float = 0.0) -> list[View]:
        """Return each snapshot's view under this alignment, with `offset` taken off in the measurement's units."""
        known = alignment.known(self.size, self.grid)
        return [
            View(as_floats((meas - offset) / self.unit), mask, kept & known & mask.any(0))
            for (meas, kept), mask in zip(self._measured, self.masks(alignment), strict=True)
        ]
