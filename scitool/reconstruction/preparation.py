"""What is settled once for a whole capture: the mask's alignment, the white value and the noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from scitool.calibration.alignment import Alignment, align
from scitool.calibration.exposure_checks import Findings, check_exposure
from scitool.calibration.mask_fit import MaskFit, check_fit
from scitool.camera.capture import Capture
from scitool.core.arrays import Floats
from scitool.core.errors import ScitoolError, warn
from scitool.reconstruction.levels.estimate import estimate_levels
from scitool.reconstruction.stream import Pipeline


@dataclass(frozen=True, kw_only=True)
class CaptureOptions:
    """What a user may say about a capture, whichever method solves it."""

    peak: float | None = None
    noise: float | None = None
    align: bool = False
    check_fit: bool = False

    def __post_init__(self) -> None:
        if self.peak is not None and not 0 < self.peak < math.inf:
            raise ScitoolError(f"peak cannot be {self.peak!r}. Give the scene's white value, above 0.")
        if self.noise is not None and not 0 <= self.noise < math.inf:
            raise ScitoolError(f"noise cannot be {self.noise!r}. Give a standard deviation, 0 or above.")


@dataclass(frozen=True)
class Preparation:
    """The pipeline for a capture, and what was found on the way."""

    pipeline: Pipeline
    fit: MaskFit | None
    alignment: Alignment | None
    exposure: Findings

    @property
    def found_fault(self) -> bool:
        return self.exposure.is_clipped or self.exposure.is_too_dark or bool(self.fit and self.fit.advice)


def prepare(
    capture: Capture, options: CaptureOptions, models_noise: bool, left_out: Sequence[Floats] = ()
) -> Preparation:
    """`left_out` are patterns of the mask's file that the capture is said not to have used."""
    exposure = check_exposure(capture)
    fit = check_fit(capture, left_out) if options.check_fit or options.align else None
    alignment = None
    if fit and options.align:
        if fit.verdict in ("fits", "shifted", "extra patterns"):
            capture, alignment = align(capture, fit.shift)
            fit = check_fit(capture, [alignment.move(pattern) for pattern in left_out])
        else:
            warn(f"{capture.raw.label}: no shift makes the mask fit clearly, so it is not aligned.")
    if fit and fit.advice:
        warn(f"{capture.raw.label}: {fit.advice}")
    levels = estimate_levels(capture, options.peak, options.noise, models_noise)
    return Preparation(Pipeline(capture.camera, levels), fit, alignment, exposure)
