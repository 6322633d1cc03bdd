"""From a sensor's images to frames: correct, scale, solve, scale back, check."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from scitool.calibration.exposure_checks import clipped_share
from scitool.calibration.gains import gains_of_exposure, removable
from scitool.calibration.levels.estimate import Levels
from scitool.camera import bayer
from scitool.camera.capture import Camera
from scitool.camera.forward import expose
from scitool.camera.stack import Stack
from scitool.core.arrays import Floats
from scitool.core.errors import ScitoolError
from scitool.core.overlap import read_ahead
from scitool.core.wording import option
from scitool.methods.method import Method, MethodWarning, Snapshot, Solution
from scitool.pipeline.scaling import scale_snapshot

Numbered = tuple[int, Floats]  # A snapshot's number in its capture, and its raw image.


class Statistics(NamedTuple):
    """These numbers describe one solved snapshot, and are journalled with its frames. The first three add up."""

    squared_residual: float = 0.0
    squared_signal: float = 0.0
    saturated: float = 0.0
    clipped_share: float = 0.0  # Of pixels that look saturated, and were not left out.
    highest: float = 0.0
    warning: float = 0.0  # Which of the method's warnings it got, counted from 1, or 0 for none.

    @classmethod
    def total(cls, parts: Iterable["Statistics"]) -> "Statistics":
        """Return the sum of several snapshots' statistics."""
        return cls(*map(sum, zip(*parts, strict=True)))

    @property
    def relative_residual(self) -> float:
        """Return |sum(mask * frames) - meas| / |meas|."""
        return (self.squared_residual / self.squared_signal) ** 0.5 if self.squared_signal else 0.0


@dataclass(frozen=True)
class Solved:
    """A solved snapshot has its frames, and perhaps their uncertainty, in the corrected measurement's units."""

    frames: Floats
    statistics: Statistics
    gains: Floats  # Each frame's brightness over the median frame's, where that holds all over the picture.
    uncertainty: Floats | None = None


@dataclass(frozen=True)
class _Scaled:
    """A snapshot at the solvers' scale, and what leads back from there."""

    number: int
    snapshot: Snapshot
    peak: float
    statistics: Statistics  # Those of the measurement.
    gains: Floats
    brightness: Floats  # Each frame is multiplied by this, and by the peak.


def read_images(raw: Stack, numbers: range) -> Iterator[Numbered]:
    """Yield the raw images with these numbers. Each is read while the one before it is being solved."""
    images = zip(numbers, raw.span(numbers.start, numbers.stop).frames(), strict=True)
    return read_ahead(images) if len(numbers) > 1 else images


@dataclass(frozen=True)
class Stream:
    """A stream does the same to each snapshot of a capture. It holds no images, so that it can go to a worker."""

    camera: Camera
    levels: Levels
    deflicker: bool  # Whether the frames' gains are taken out. The solver allows for them either way.
    warnings: tuple[MethodWarning, ...]  # Those that the method can give.

    @property
    def snapshot_shape(self) -> tuple[int, ...]:
        """Return the shape of one snapshot's frames: (B, H, W), or (B, H, W, 3) in colour."""
        masks = self.camera.masks
        return (masks.frames, *masks.size, 3) if self.camera.bayer else (masks.frames, *masks.size)

    def solve(self, method: Method, raw: Stack, numbers: range) -> Generator[Solved, None, None]:
        """Read the snapshots with these numbers from `raw`, and yield their frames in order."""
        return self.solve_images(method, read_images(raw, numbers))

    def solve_images(self, method: Method, images: Iterable[Numbered]) -> Generator[Solved, None, None]:
        """Yield the frames of snapshots that have already been read."""
        waiting: deque[_Scaled] = deque()

        def snapshots() -> Iterator[Snapshot]:
            for number, raw in images:
                waiting.append(self._correct_and_scale(number, raw))
                yield waiting[-1].snapshot

        for solution in method.solve_all(snapshots()):
            yield _scale_back(solution, waiting.popleft(), self.warnings)

    def _correct_and_scale(self, number: int, raw: Floats) -> _Scaled:
        meas, mask, saturated = self.camera.correct(raw, number)
        clipped = clipped_share(raw, mask.sum(0), self.camera)
        gains = brightness = gains_of_exposure(meas, mask, self.camera)
        if np.any(gains != 1):
            # With the gains in the mask, the method sees a steady scene, and cannot smooth them away.
            in_mask = gains / np.sqrt(np.square(gains).mean())
            mask = mask * in_mask[:, None, None]
            brightness = in_mask / removable(gains) if self.deflicker else in_mask
        snapshot, peak = scale_snapshot(meas, mask, self.camera.masks.gain_of(number), self.camera, self.levels)
        found = Statistics(saturated=saturated, clipped_share=clipped, highest=float(raw.max()))
        return _Scaled(number, snapshot, peak, found, gains, brightness)


def _scale_back(solution: Solution, scaled: _Scaled, warnings: tuple[MethodWarning, ...]) -> Solved:
    frames, snapshot = solution.frames, scaled.snapshot
    with np.errstate(all="ignore"):
        seen = bayer.to_mosaic(frames, snapshot.bayer) if snapshot.bayer else frames
        residual = cv2.norm(expose(seen, snapshot.mask), snapshot.meas)
        factors = (np.float32(scaled.peak) * scaled.brightness).reshape(-1, *[1] * (frames.ndim - 1))
        frames *= factors
    if not np.isfinite(frames).all():
        raise ScitoolError(
            f"Snapshot {scaled.number} gave frames that are not finite, so nothing is written. "
            f"Check {option('peak')} and {option('weights')}, or try {option('method', 'gap-tv')}."
        )
    scale = scaled.peak * snapshot.mask_gain
    statistics = scaled.statistics._replace(
        squared_residual=(residual * scale) ** 2,
        squared_signal=(cv2.norm(snapshot.meas) * scale) ** 2,
        warning=warnings.index(solution.warning) + 1 if solution.warning else 0,
    )
    uncertainty = None if solution.uncertainty is None else solution.uncertainty * factors
    return Solved(frames, statistics, scaled.gains, uncertainty)
