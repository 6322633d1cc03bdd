"""Solving each run four times, mirrored in space and time. The mean is better, and the spread tells the error."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, tee

import cv2
import numpy as np

from scitool.camera import bayer
from scitool.core.arrays import Array, Floats, as_floats
from scitool.methods.learned.runs import adjacent_groups
from scitool.methods.method import Method, Snapshot, Solution

_FLIPS = (), (1, 2), (0, 1), (0, 2)  # The axes of time, rows and columns that each reverses.
_WINDOW = 1.5  # In pixels. Four values are too few for a pixel's own spread.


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
        ahead, behind = tee(adjacent_groups(snapshots))
        solutions = self.method.solve_all(each for group in ahead for axes in _FLIPS for each in _flipped(group, axes))
        for group in behind:
            firsts = [each.frames for each in islice(solutions, len(group))]
            # Differences from the first keep the sums small, so that float32 holds them under any offset.
            totals, squares = (np.zeros((len(group), *firsts[0].shape), np.float32) for _ in range(2))
            for axes in _FLIPS[1:]:
                for number in range(len(group))[:: -1 if 0 in axes else 1]:
                    difference = np.flip(next(solutions).frames, axes) - firsts[number]
                    totals[number] += difference
                    squares[number] += difference**2
            yield from map(self._combined, firsts, totals, squares)

    def _combined(self, first: Floats, total: Floats, squares: Floats) -> Solution:
        mean = total / len(_FLIPS)
        variance = (squares - total * mean) / (len(_FLIPS) - 1)
        return Solution(
            as_floats(first + mean) if self.averages else first,
            uncertainty=_deviation(self.error_factor * variance) if self.error_factor else None,
        )


def _flipped(group: list[Snapshot], axes: tuple[int, ...]) -> Iterator[Snapshot]:
    """Yield adjacent snapshots as they would be if the scene and the mask were mirrored along these axes."""
    gaps = [each.gap for each in group[1:]]
    if 0 in axes:
        group, gaps = group[::-1], gaps[::-1]
    for snapshot, gap in zip(group, [None, *gaps], strict=True):
        height, width = snapshot.meas.shape
        mirrored = snapshot.with_images(lambda images: np.flip(images, tuple(axis - 3 for axis in axes if axis)))
        shift = (height - 1) * (1 in axes), (width - 1) * (2 in axes)
        order = snapshot.bayer and bayer.shift_order(snapshot.bayer, *shift)
        yield replace(mirrored, mask=as_floats(mirrored.mask[:: -1 if 0 in axes else 1]), bayer=order, gap=gap)


def _deviation(variance: Array) -> Floats:
    return as_floats(np.sqrt(np.clip([cv2.GaussianBlur(frame, (0, 0), _WINDOW) for frame in variance], 0, None)))
