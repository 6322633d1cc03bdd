"""Solving each snapshot four times, mirrored in space and time. The mean is better, and the spread tells the error."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import tee

import cv2
import numpy as np

from scitool.camera import bayer
from scitool.core.arrays import Array, Floats, as_floats
from scitool.methods.method import Method, Snapshot, Solution

_FLIPS = (), (1, 2), (0, 1), (0, 2)  # The axes of time, rows and columns that each reverses.
_WINDOW = 1.5  # Pixels. Four values are too few for a pixel's own spread.


@dataclass(frozen=True)
class Flipped:
    """Without `averages`, the frames are exactly those of the method itself."""

    method: Method
    averages: bool
    error_factor: float | None  # From the flips' variance to the squared error. None for no uncertainty.

    @property
    def device(self) -> str | None:
        return self.method.device

    def solve_all(self, snapshots: Iterable[Snapshot]) -> Iterator[Solution]:
        ahead, behind = tee(snapshots)
        solutions = self.method.solve_all(_flipped(snapshot, axes) for snapshot in ahead for axes in _FLIPS)
        for first, snapshot in zip(solutions, behind, strict=False):
            # Differences from the first keep the sums small, so that float32 holds them under any offset.
            total, squares = np.zeros_like(first.frames), np.zeros_like(first.frames)
            for axes, other in zip(_FLIPS[1:], solutions, strict=False):
                difference = np.flip(other.frames, axes) - first.frames
                total += difference
                squares += difference**2
            mean = total / len(_FLIPS)
            variance = (squares - total * mean) / (len(_FLIPS) - 1)
            yield Solution(
                as_floats(first.frames + mean) if self.averages else first.frames,
                uncertainty=_deviation(self.error_factor * variance) if self.error_factor else None,
            )


def _flipped(snapshot: Snapshot, axes: tuple[int, ...]) -> Snapshot:
    height, width = snapshot.meas.shape
    in_space = snapshot.with_images(lambda images: np.flip(images, tuple(axis - 3 for axis in axes if axis)))
    order = snapshot.bayer and bayer.shift_order(snapshot.bayer, (height - 1) * (1 in axes), (width - 1) * (2 in axes))
    return replace(in_space, mask=as_floats(in_space.mask[::-1]) if 0 in axes else in_space.mask, bayer=order)


def _deviation(variance: Array) -> Floats:
    return as_floats(np.sqrt(np.clip([cv2.GaussianBlur(frame, (0, 0), _WINDOW) for frame in variance], 0, None)))
