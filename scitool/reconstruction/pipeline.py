"""From a sensor's images to frames: correct, scale, solve, scale back, check."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from scitool.arrays import Array, Floats
from scitool.camera import bayer
from scitool.camera.capture import Camera
from scitool.camera.forward import expose
from scitool.errors import ScitoolError
from scitool.reconstruction.levels import Levels, brightest
from scitool.reconstruction.method import Method, Snapshot

_MAX_OVER_WHITE = 1.5  # A flash that the sample missed is solved at its own scale.

Numbered = tuple[int, Floats]


class Statistics(NamedTuple):
    """Sums, so that snapshots add up."""

    squared_residual: float
    squared_signal: float
    saturated: float

    @property
    def relative_residual(self) -> float:
        return (self.squared_residual / self.squared_signal) ** 0.5 if self.squared_signal else 0.0


class Solved(NamedTuple):
    frames: Floats
    statistics: Array


@dataclass(frozen=True)
class Pipeline:
    camera: Camera
    levels: Levels

    @property
    def snapshot_shape(self) -> tuple[int, ...]:
        masks = self.camera.masks
        return (masks.frames, *masks.size, 3) if self.camera.bayer else (masks.frames, *masks.size)

    def run(self, method: Method, images: Iterable[Numbered]) -> Generator[Solved, None, None]:
        waiting: deque[tuple[int, Snapshot, float, int]] = deque()

        def snapshots() -> Iterator[Snapshot]:
            for number, raw in images:
                waiting.append((number, *self._prepare(number, raw)))
                yield waiting[-1][1]

        for frames in method.solve_all(snapshots()):
            yield _finish(frames, *waiting.popleft())

    def _prepare(self, number: int, raw: Floats) -> tuple[Snapshot, float, int]:
        meas, mask, saturated = self.camera.correct(raw, number)
        light, peak = mask.sum(0), self.levels.peak
        if not self.levels.peak_is_given:
            peak = max(peak, brightest(meas, light, self.camera) / _MAX_OVER_WHITE)
        gain = self.camera.masks.gain_of(number)
        scale = peak * gain or 1.0
        with np.errstate(all="ignore"):  # An absurd scale shows as frames that are not finite.
            meas = meas * (light > 0) / np.float32(scale)
        noise = min(self.levels.noise / scale, 1e6)
        unit_mask = mask if gain == 1 else mask * np.float32(1 / gain)
        return Snapshot(meas, unit_mask, noise, self.camera.bayer, gain), peak, saturated


def _finish(frames: Floats, number: int, snapshot: Snapshot, peak: float, saturated: int) -> Solved:
    with np.errstate(all="ignore"):
        seen = bayer.to_mosaic(frames, snapshot.bayer) if snapshot.bayer else frames
        residual = cv2.norm(expose(seen, snapshot.mask), snapshot.meas)
        frames *= np.float32(peak)
    if not np.isfinite(frames).all():
        raise ScitoolError(
            f"Snapshot {number} gave frames that are not finite, so nothing is written. "
            "Check --peak and --weights, or try --method gap-tv."
        )
    scale = peak * snapshot.mask_gain
    squares = (residual * scale) ** 2, (cv2.norm(snapshot.meas) * scale) ** 2
    return Solved(frames, np.array(Statistics(*squares, saturated)))
