"""From a sensor's images to frames: correct, scale, solve, scale back, check."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from scitool.calibration.exposure_checks import clipped_share
from scitool.calibration.gains import gains_of_exposure, removable
from scitool.camera import bayer
from scitool.camera.capture import Camera
from scitool.camera.forward import expose
from scitool.camera.stack import Stack
from scitool.camera.timing import Timing
from scitool.core.arrays import Floats
from scitool.core.errors import ScitoolError
from scitool.core.overlap import read_ahead
from scitool.core.wording import option
from scitool.methods.method import Method, MethodWarning, Snapshot, Solution
from scitool.pipeline.scaling import scale_snapshot, white_for
from scitool.pipeline.stretches import Stretch, stretch_at
from scitool.pipeline.windows import Windows, blend, later_shares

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


def read_windows(raw: Stack, windows: Iterable[range]) -> Iterator[list[Numbered]]:
    """Yield the raw images of each of these consecutive windows. Each is read while the one before is being solved."""
    if not (windows := list(windows)):
        return
    numbers = range(windows[0].start, windows[-1].stop)
    images: Iterator[Numbered] = zip(numbers, raw.span(numbers.start, numbers.stop).frames(), strict=True)
    images = read_ahead(images) if len(numbers) > 1 else images
    held: list[Numbered] = []
    for window in windows:
        held = [each for each in held if each[0] in window]
        held += islice(images, len(window) - len(held))
        yield held


@dataclass(frozen=True)
class Stream:
    """A stream does the same to each snapshot of a capture. It holds no images, so that it can go to a worker."""

    camera: Camera  # As it was calibrated.
    stretches: Sequence[Stretch]
    deflicker: bool  # Whether the frames' gains are taken out. The solver allows for them either way.
    warnings: tuple[MethodWarning, ...]  # Those that the method can give.
    windows: Windows
    timing: Timing
    _cameras: dict[Stretch, Camera] = field(default_factory=dict, init=False, repr=False)  # The last one in use.

    @property
    def snapshot_shape(self) -> tuple[int, ...]:
        """Return the shape of one snapshot's frames: (B, H, W), or (B, H, W, 3) in colour."""
        masks = self.camera.masks
        return (masks.frames, *masks.size, 3) if self.camera.bayer else (masks.frames, *masks.size)

    def camera_at(self, number: int) -> Camera:
        """Return the camera with the corrections that hold for this snapshot."""
        if (stretch := stretch_at(self.stretches, number)) not in self._cameras:
            self._cameras.clear()
            self._cameras[stretch] = stretch.applied_to(self.camera)
        return self._cameras[stretch]

    def solve(self, method: Method, raw: Stack, numbers: range) -> Generator[Solved, None, None]:
        """Read these snapshots from `raw`, with any that help them, and yield their frames in order."""
        images = read_windows(raw, self.windows.covering(numbers, len(raw)))
        return self.merged(self.solve_windows(method, images), numbers, len(raw))

    def solve_windows(self, method: Method, windows: Iterable[list[Numbered]]) -> Generator[Solved, None, None]:
        """Yield the frames of every snapshot in each window of images. One that two windows share comes twice."""
        waiting: deque[_Scaled] = deque()

        def snapshots() -> Iterator[Snapshot]:
            for window in windows:
                scaled = self._correct_and_scale(window)
                waiting.extend(scaled)
                yield from (each.snapshot for each in scaled)

        for solution in method.solve_all(snapshots()):
            yield _scale_back(solution, waiting.popleft(), self.warnings)

    def merged(
        self, solved: Generator[Solved, None, None], numbers: range, total: int
    ) -> Generator[Solved, None, None]:
        """Yield each of these snapshots once, given the frames of all the windows that cover them."""
        with closing(solved):
            held = None
            for window in self.windows.covering(numbers, total):
                for number in window:
                    own, held = next(solved) if held is None else self.blended(held, next(solved), number), None
                    if number in numbers and self.windows.overlap and number == window[-1] < total - 1:
                        held = own
                    elif number in numbers:
                        yield own

    def blended(self, earlier: Solved, later: Solved, number: int) -> Solved:
        """Return the frames of a snapshot that ends one window and starts the next."""
        if bool(earlier.statistics.warning) != bool(later.statistics.warning):
            return later if earlier.statistics.warning else earlier
        mask = self.camera_at(number).masks.of(number)
        if self.deflicker and later.gains is not None:
            mask = mask * removable(later.gains)[:, None, None]
        frames = blend(earlier.frames, later.frames, mask, self.camera.bayer)
        residual = (earlier.statistics.squared_residual + later.statistics.squared_residual) / 2
        uncertainty = None
        if earlier.uncertainty is not None and later.uncertainty is not None:
            uncertainty = (
                earlier.uncertainty + ((later.uncertainty - earlier.uncertainty).T * later_shares(len(frames))).T
            )
        statistics = later.statistics._replace(squared_residual=residual)
        return replace(later, frames=frames, statistics=statistics, uncertainty=uncertainty)

    def _correct_and_scale(self, window: list[Numbered]) -> list[_Scaled]:
        rigs = [(self.camera_at(number), stretch_at(self.stretches, number)) for number, _ in window]
        exposures = [camera.correct(raw, number) for (number, raw), (camera, _) in zip(window, rigs, strict=True)]
        peak = max(
            white_for(meas, mask, camera, stretch.levels)
            for (meas, mask, _), (camera, stretch) in zip(exposures, rigs, strict=True)
        )
        scaled: list[_Scaled] = []
        for (number, raw), (meas, mask, saturated), (camera, stretch) in zip(window, exposures, rigs, strict=True):
            clipped = clipped_share(raw, mask, camera)
            gains = brightness = gains_of_exposure(meas, mask, camera)
            if np.any(gains != 1):
                # With the gains in the mask, the method sees a steady scene, and cannot smooth them away.
                in_mask = gains / np.sqrt(np.square(gains).mean())
                mask = mask * in_mask[:, None, None]
                brightness = in_mask / removable(gains) if self.deflicker else in_mask
            snapshot = scale_snapshot(meas, mask, camera.masks.gain_of(number), peak, camera, stretch.levels)
            # A snapshot that lacks the mask would only mislead its neighbours.
            if scaled and not (stretch.is_foreign or stretch_at(self.stretches, number - 1).is_foreign):
                snapshot = replace(snapshot, gap=len(mask) * self.timing.dead_time_before(number))
            found = Statistics(saturated=saturated, clipped_share=clipped, highest=float(raw.max()))
            scaled.append(_Scaled(number, snapshot, peak, found, gains, brightness))
        return scaled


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
