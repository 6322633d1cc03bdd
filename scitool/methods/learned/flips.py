"""Solving each run four times, mirrored and moved. The mean is better, and the spread tells the error.

A network works on a grid of cells and blocks, and errs differently where the picture lies differently on that grid. So
each mirror image is also moved by a pixel or three, which nearly doubles what the mean gains.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from scitool.camera import bayer
from scitool.core.arrays import Floats, as_floats
from scitool.methods.learned import uncertainty
from scitool.methods.learned.runs import adjacent_groups
from scitool.methods.learned.tiling import away_from_edges
from scitool.methods.method import Method, Snapshot, Solution

# The axes of time, rows and columns that each reverses, and the rows and columns that it then adds in front.
_FLIPS = {(): (0, 0), (1, 2): (2, 1), (0, 1): (1, 3), (0, 2): (3, 2)}


class Spread(NamedTuple):
    """A snapshot's frames come with their variance among the mirrored solves."""

    snapshot: Snapshot
    frames: Floats
    variance: Floats
    blind_frames: Floats | None  # Solved with some pixels hidden, if the uncertainty is wanted.


@dataclass(frozen=True)
class Flipped:
    """A method that also solves mirror images. Without `averages`, the frames are exactly the method's own."""

    method: Method
    averages: bool
    error_factor: float | None  # From the flips' variance to the squared error. None for no uncertainty.

    @property
    def device(self) -> str | None:
        """The device of the method inside."""
        return self.method.device

    def solve_all(self, snapshots: Iterable[Snapshot]) -> Iterator[Solution]:
        """Yield each snapshot's frames in turn, with their uncertainty if that is wanted."""
        for snapshot, frames, spread, blind_frames in self.solve_with_spread(snapshots):
            if self.error_factor and blind_frames is not None:
                variance = as_floats(self.error_factor * uncertainty.smoothed(spread))
                yield Solution(frames, uncertainty=uncertainty.deviation(snapshot, frames, variance, blind_frames))
            else:
                yield Solution(frames)

    def solve_with_spread(self, snapshots: Iterable[Snapshot]) -> Iterator[Spread]:
        """Yield each snapshot's frames in turn, with all that their uncertainty is made from."""
        waiting: deque[list[Snapshot]] = deque()  # Not `itertools.tee`, which holds on to dozens of past items.

        def variants() -> Iterator[Snapshot]:
            for group in adjacent_groups(snapshots):
                waiting.append(group)
                yield from self._variants(group)

        solved = (each.frames for each in self.method.solve_all(variants()))
        for leading in solved:
            group = waiting.popleft()
            firsts = [leading, *islice(solved, len(group) - 1)]
            # Differences from the first keep the sums small, so that float32 holds them under any offset.
            totals, squares = (np.zeros((len(group), *firsts[0].shape), np.float32) for _ in range(2))
            height, width = firsts[0].shape[1:3]
            for axes in list(_FLIPS)[1:]:
                for number in range(len(group))[:: -1 if 0 in axes else 1]:
                    difference = np.flip(next(solved)[:, -height:, -width:], axes) - firsts[number]
                    totals[number] += difference
                    squares[number] += difference**2
            inside = away_from_edges(height, width).reshape(height, width, *[1] * (leading.ndim - 3))
            for snapshot, first, total, square in zip(group, firsts, totals, squares, strict=True):
                mean = total / len(_FLIPS)
                frames = first + inside * mean if self.averages else first
                variance = (square - total * mean) / (len(_FLIPS) - 1)
                yield Spread(snapshot, as_floats(frames), variance, next(solved) if self.error_factor else None)

    def _variants(self, group: list[Snapshot]) -> Iterator[Snapshot]:
        for axes in _FLIPS:
            yield from _flipped(group, axes)
        if self.error_factor:
            yield from map(uncertainty.with_pixels_hidden, _flipped(group, ()))


def _flipped(group: list[Snapshot], axes: tuple[int, ...]) -> Iterator[Snapshot]:
    """Yield adjacent snapshots as they would be if the scene and the mask were mirrored along these axes, and moved."""
    gaps = [each.gap for each in group[1:]]
    if 0 in axes:
        group, gaps = group[::-1], gaps[::-1]
    order, (height, width) = group[0].bayer, group[0].meas.shape
    top, left = (each * (2 if order else 1) for each in _FLIPS[axes])  # Whole cells keep the colours' order.
    order = order and bayer.shift_order(order, (height - 1) * (1 in axes), (width - 1) * (2 in axes))

    def mirror(images: Floats) -> Floats:
        mirrored = np.flip(images, tuple(axis - 3 for axis in axes if axis))
        return np.pad(mirrored, [(0, 0)] * (images.ndim - 2) + [(top, 0), (left, 0)])  # As dead pixels.

    for snapshot, gap in zip(group, [None, *gaps], strict=True):
        mirrored = snapshot.with_images(mirror)
        yield replace(mirrored, mask=as_floats(mirrored.mask[:: -1 if 0 in axes else 1]), bayer=order, gap=gap)
