"""What is settled once for a whole capture: the method, the mask's alignment, the white value and the noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from scitool.arrays import Floats
from scitool.camera.alignment import Alignment, align
from scitool.camera.capture import Camera, Capture
from scitool.camera.mask_fit import MaskFit, check_fit
from scitool.errors import ScitoolError, warn
from scitool.reconstruction.choice import Choice, choose
from scitool.reconstruction.levels import estimate_levels
from scitool.reconstruction.pipeline import Pipeline


@dataclass(frozen=True)
class Settings:
    method: str = "auto"
    weights: Path | None = None
    device: str = "auto"
    iterations: int | None = None
    tv_weight: float | None = None
    peak: float | None = None
    noise: float | None = None
    align: bool = False

    def __post_init__(self) -> None:
        if self.peak is not None and not 0 < self.peak < math.inf:
            raise ScitoolError(f"peak cannot be {self.peak!r}. Give the scene's white value, above 0.")
        if self.noise is not None and not 0 <= self.noise < math.inf:
            raise ScitoolError(f"noise cannot be {self.noise!r}. Give a standard deviation, 0 or above.")

    def choose(self, camera: Camera) -> Choice:
        return choose(self.method, self.weights, self.device, self.iterations, self.tv_weight, camera)


def prepare(
    capture: Capture, settings: Settings, check: bool, left_out: Sequence[Floats] = ()
) -> tuple[Pipeline, MaskFit | None, Alignment | None]:
    fit = check_fit(capture, left_out) if check or settings.align else None
    alignment = None
    if fit and settings.align:
        if fit.verdict in ("fits", "shifted", "extra patterns"):
            capture, alignment = align(capture, fit.shift)
            fit = check_fit(capture, [alignment.move(pattern) for pattern in left_out])
        else:
            warn(
                f"{capture.raw.label}: no shift makes the mask fit clearly, so it is not aligned. {fit.advice}".strip()
            )
    return Pipeline(capture.camera, estimate_levels(capture, settings.peak, settings.noise)), fit, alignment
