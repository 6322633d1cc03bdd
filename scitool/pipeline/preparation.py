"""What is settled once for a whole capture: the rig's corrections, the white value and the noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from scitool.calibration import exposure_checks
from scitool.calibration.levels.estimate import estimate_levels
from scitool.calibration.mask_fit import MaskFit, check_fit
from scitool.calibration.referee import Solver
from scitool.calibration.self_calibration import Findings, self_calibrate
from scitool.camera.capture import Camera, Capture
from scitool.camera.forward import mask_gain
from scitool.core.arrays import Floats, as_floats
from scitool.core.errors import ScitoolError, warn
from scitool.methods.gap_tv.method import GapTV
from scitool.methods.method import Snapshot
from scitool.methods.own_scale import own_scale
from scitool.pipeline.stream import Flicker, Pipeline

# How far the rig is looked into: not at all, by the fit check alone, or by self-calibration too.
Scrutiny = Literal["none", "check", "usual", "harder"]
_MAY_HAVE_DRIFTED = ("shifted", "foreign")  # Any other fault that the fit check names is the user's to mend.


def scrutiny_for(align: bool | None) -> Scrutiny:
    """For a command's --align, --no-align or neither."""
    return "usual" if align is None else "harder" if align else "check"


@dataclass(frozen=True, kw_only=True)
class CaptureOptions:
    """What a user may say about a capture, whichever method solves it."""

    peak: float | None = None
    noise: float | None = None
    scrutiny: Scrutiny = "none"
    deflicker: bool = False

    def __post_init__(self) -> None:
        if self.peak is not None and not 0 < self.peak < math.inf:
            raise ScitoolError(f"peak cannot be {self.peak!r}. Give the scene's white value, above 0.")
        if self.noise is not None and not 0 <= self.noise < math.inf:
            raise ScitoolError(f"noise cannot be {self.noise!r}. Give a standard deviation, 0 or above.")


@dataclass(frozen=True)
class Examined:
    """A capture with its rig corrected, and what was found on the way."""

    capture: Capture
    fit: MaskFit | None
    rig: Findings | None
    exposure: exposure_checks.Findings
    flicker: Flicker
    scrutiny: Scrutiny

    @property
    def found_fault(self) -> bool:
        return self.exposure.is_clipped or self.exposure.is_too_dark or bool(self.fit and self.fit.advice)


@dataclass(frozen=True)
class Preparation(Examined):
    """The same, with a method's pipeline."""

    pipeline: Pipeline


def prepare(
    capture: Capture, options: CaptureOptions, models_noise: bool, left_out: Sequence[Floats] = ()
) -> Preparation:
    return with_pipeline(examine(capture, options, left_out), options, models_noise)


def with_pipeline(examined: Examined, options: CaptureOptions, models_noise: bool) -> Preparation:
    levels = estimate_levels(examined.capture, options.peak, options.noise, models_noise)
    return Preparation(**vars(examined), pipeline=Pipeline(examined.capture.camera, levels, examined.flicker))


def examine(capture: Capture, options: CaptureOptions, left_out: Sequence[Floats] = ()) -> Examined:
    """`left_out` are patterns of the mask's file that the capture is said not to have used."""
    exposure, label = exposure_checks.check_exposure(capture), capture.raw.label
    fit, rig = None if options.scrutiny == "none" else check_fit(capture, left_out), None
    if fit and options.scrutiny != "check" and (fit.verdict in _MAY_HAVE_DRIFTED or not fit.advice):
        corrected, found = self_calibrate(
            capture, _quick_solver(capture.camera), fit.shift, harder=options.scrutiny == "harder"
        )
        uncorrected_fit = fit
        if corrected is not capture:
            moved = list(found.alignment.move(np.stack(left_out))) if left_out else []
            fit = check_fit(corrected, moved)
        if fit.verdict != "foreign" and not (found.fits_weakly and fit.verdict != "fits"):
            capture, rig = corrected, found
            _warn_of(found, capture)
        elif uncorrected_fit.verdict == "foreign":
            fit = uncorrected_fit
        elif fit.verdict != "foreign":
            fit = MaskFit("foreign", advice=_WEAK_FIT)
    if fit and fit.advice and not (rig and rig.drift_px):
        warn(f"{label}: {fit.advice}")
    if fit and options.scrutiny == "harder" and not rig:
        warn(f"{label}: no shift, turn or scale makes the mask fit clearly, so it is not aligned.")
    flicker: Flicker = "taken out" if options.deflicker else "kept" if rig and rig.flickers else "ignored"
    return Examined(capture, fit, rig, exposure, flicker, options.scrutiny)


_WEAK_FIT = (
    "The mask fits the measurement only weakly, so the rig has drifted past what can be corrected, or is out of "
    "focus. Calibrate it again."
)


def _warn_of(found: Findings, capture: Capture) -> None:
    label, masks = capture.raw.label, capture.camera.masks
    if found.fits_weakly:
        warn(f"{label}: {_WEAK_FIT}")
    if found.gains:
        gains = ", ".join(f"{each:.2f}" for each in found.gains)
        warn(
            f"{label}: every snapshot's frames have the gains {gains}, which "
            "are taken for the rig's and taken out. A light that is locked to the camera looks the same: if that "
            "is what you film, reconstruct with --no-align and the mask as it was calibrated."
        )
    if found.first_frame:
        warn(
            f"{label}: the frames jump before frame {found.first_frame} of each snapshot, so the patterns look rotated "
            f"in time. Give --frames {masks.frames} --first-pattern {(masks.first + found.first_frame) % masks.frames}."
        )
    if found.drift_px:
        warn(
            f"{label}: the mask moves by {found.drift_px:g} pixels from the start of the capture to its end, and one "
            "correction cannot fit both. Split the capture into shorter files."
        )


def _quick_solver(camera: Camera) -> Solver:
    method = replace(GapTV.suited_to(camera.masks.patterns), time_share=0.0)

    def solve(meas: Floats, mask: Floats) -> Floats:
        gain = np.float32(mask_gain(mask))
        snapshot = Snapshot(as_floats(meas / gain), as_floats(mask / gain), 0.0, camera.bayer)
        scale = own_scale(snapshot)
        return scale.undone(method.solve_on_sensor(scale.applied_to(snapshot)).frames)

    return solve
