"""From a sensor's images to frames: correct, scale, solve, scale back, check."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import cv2
import numpy as np

from scitool.calibration.exposure_checks import clipped_share
from scitool.calibration.gains import gains_of_exposure
from scitool.calibration.levels.estimate import Levels, brightest
from scitool.camera import bayer
from scitool.camera.capture import Camera
from scitool.camera.forward import expose
from scitool.core.arrays import Floats
from scitool.core.errors import ScitoolError
from scitool.methods.method import Method, Snapshot, Solution, Trouble

_MAX_OVER_WHITE = 1.5  # A flash that the sample missed is solved at its own scale.
_MAX_NOISE = 1e6  # Times white. Its square must fit float32.

Numbered = tuple[int, Floats]
# What becomes of the gains of a snapshot's frames. Unless they are ignored, the solver allows for them.
Flicker = Literal["ignored", "kept", "taken out"]


class Statistics(NamedTuple):
    """What was found in one snapshot. The first three add up."""

    squared_residual: float = 0.0
    squared_signal: float = 0.0
    saturated: float = 0.0
    clipped_share: float = 0.0  # Of pixels that look saturated, and were not left out.
    highest: float = 0.0
    implausible: float = 0.0  # Whether the frames failed the check, and were kept.
    solved_by_gap_tv: float = 0.0
    not_sparse: float = 0.0

    @classmethod
    def total(cls, parts: Iterable["Statistics"]) -> "Statistics":
        return cls(*map(sum, zip(*parts, strict=True)))

    @property
    def relative_residual(self) -> float:
        return (self.squared_residual / self.squared_signal) ** 0.5 if self.squared_signal else 0.0


@dataclass(frozen=True)
class Solved:
    """One snapshot's frames, in the corrected measurement's units."""

    frames: Floats
    statistics: Statistics
    uncertainty: Floats | None = None


@dataclass(frozen=True)
class _Prepared:
    """A snapshot at the solvers' scale, and what leads back from there."""

    number: int
    snapshot: Snapshot
    peak: float
    statistics: Statistics  # Those of the measurement.
    brightness: Floats  # Each frame is multiplied by this, and by the peak.


@dataclass(frozen=True)
class Pipeline:
    """What is done to each snapshot of a capture. It knows nothing of where the frames go."""

    camera: Camera
    levels: Levels
    flicker: Flicker = "ignored"

    @property
    def snapshot_shape(self) -> tuple[int, ...]:
        masks = self.camera.masks
        return (masks.frames, *masks.size, 3) if self.camera.bayer else (masks.frames, *masks.size)

    def run(self, method: Method, images: Iterable[Numbered]) -> Generator[Solved, None, None]:
        waiting: deque[_Prepared] = deque()

        def snapshots() -> Iterator[Snapshot]:
            for number, raw in images:
                waiting.append(self._prepare(number, raw))
                yield waiting[-1].snapshot

        for solution in method.solve_all(snapshots()):
            yield _finish(solution, waiting.popleft())

    def _prepare(self, number: int, raw: Floats) -> _Prepared:
        meas, mask, saturated = self.camera.correct(raw, number)
        brightness = np.ones(len(mask), np.float32)
        if self.flicker != "ignored":
            gains = gains_of_exposure(meas, mask, self.camera)
            mask, brightness = mask * gains[:, None, None], gains if self.flicker == "kept" else brightness
        light, peak = mask.sum(0), self.levels.peak
        if not self.levels.peak_is_given:
            peak = max(peak, brightest(meas, light, self.camera) / _MAX_OVER_WHITE)
        gain = self.camera.masks.gain_of(number)
        scale = peak * gain or 1.0
        with np.errstate(all="ignore"):  # An absurd scale shows as frames that are not finite.
            meas = meas * (light != 0) / np.float32(scale)
        noise = min(self.levels.noise / scale, _MAX_NOISE)
        unit_mask = mask if gain == 1 else mask * np.float32(1 / gain)
        variance = None
        if model := self.levels.noise_model:
            flat = self.camera.flat if self.levels.noise_is_sensors else None
            variance = model.in_units_of(scale).variance(meas, light / np.float32(gain), self.camera.bayer, flat)
            noise = float(variance.mean()) ** 0.5
        snapshot = Snapshot(
            meas=meas, mask=unit_mask, noise=noise, bayer=self.camera.bayer, mask_gain=gain, variance=variance
        )
        found = Statistics(
            saturated=saturated, clipped_share=clipped_share(raw, light, self.camera), highest=float(raw.max())
        )
        return _Prepared(number, snapshot, peak, found, brightness)


def _finish(solution: Solution, prepared: _Prepared) -> Solved:
    frames, snapshot = solution.frames, prepared.snapshot
    with np.errstate(all="ignore"):
        seen = bayer.to_mosaic(frames, snapshot.bayer) if snapshot.bayer else frames
        residual = cv2.norm(expose(seen, snapshot.mask), snapshot.meas)
        factors = (np.float32(prepared.peak) * prepared.brightness).reshape(-1, *[1] * (frames.ndim - 1))
        frames *= factors
    if not np.isfinite(frames).all():
        raise ScitoolError(
            f"Snapshot {prepared.number} gave frames that are not finite, so nothing is written. "
            "Check --peak and --weights, or try --method gap-tv."
        )
    scale = prepared.peak * snapshot.mask_gain
    statistics = prepared.statistics._replace(
        squared_residual=(residual * scale) ** 2,
        squared_signal=(cv2.norm(snapshot.meas) * scale) ** 2,
        implausible=solution.trouble == Trouble.KEPT,
        solved_by_gap_tv=solution.trouble == Trouble.SOLVED_BY_GAP_TV,
        not_sparse=solution.trouble == Trouble.NOT_SPARSE,
    )
    return Solved(frames, statistics, None if solution.uncertainty is None else solution.uncertainty * factors)
