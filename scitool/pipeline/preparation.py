"""Checking a capture and correcting its rig, once for all its snapshots and whichever method solves them."""

from dataclasses import dataclass, replace

import numpy as np

from scitool.calibration import exposure_checks
from scitool.calibration.holdout import Solver
from scitool.calibration.levels.estimate import Levels
from scitool.calibration.mask_fit import MaskFit, check_fit
from scitool.calibration.self_calibration import Findings, self_calibrate
from scitool.camera.capture import Camera, Capture
from scitool.camera.forward import mask_gain
from scitool.core.arrays import Floats
from scitool.core.errors import warn
from scitool.core.wording import for_caller
from scitool.methods.gap_tv.method import GapTV
from scitool.methods.own_scale import own_scale
from scitool.pipeline.scaling import scale_snapshot
from scitool.pipeline.settings import Settings

_MAY_HAVE_DRIFTED = ("shifted", "foreign")  # Any other fault that the fit check names is the user's to mend.
_WEAK_FIT = (
    "The mask fits the measurement only weakly, so the rig has drifted past what can be corrected, or is out of "
    "focus. Calibrate it again."
)


@dataclass(frozen=True)
class PreparedCapture:
    """A capture whose rig has been corrected comes with what was found on the way."""

    capture: Capture
    fit: MaskFit
    rig: Findings | None  # None if self-calibration did not run, or found no correction that fits.
    exposure: exposure_checks.Findings

    @property
    def corrections(self) -> list[str]:
        """Return what self-calibration corrected, in words."""
        return self.rig.describe() if self.rig else []


def prepare(capture: Capture, settings: Settings) -> PreparedCapture:
    """Check the exposure and the mask's fit, self-calibrate unless `settings.align` is False, and warn of faults."""
    exposure, label = exposure_checks.check_exposure(capture), capture.raw.label
    if exposure.white_level:
        capture = replace(capture, camera=replace(capture.camera, saturation=exposure.white_level))
    fit, rig = check_fit(capture, capture.adjacent_patterns), None
    if settings.align is not False and (fit.verdict in _MAY_HAVE_DRIFTED or not fit.advice):
        capture, fit, rig = _self_calibrated(capture, fit, harder=bool(settings.align))
    if rig:
        _warn_of(rig, capture)
    if fit.advice and not (rig and rig.drift_px):
        warn(f"{label}: {fit.advice}")
    if settings.align and not rig:
        warn(f"{label}: no shift, turn or scale makes the mask fit clearly, so it is not aligned.")
    return PreparedCapture(capture, fit, rig, exposure)


def _self_calibrated(capture: Capture, fit: MaskFit, harder: bool) -> tuple[Capture, MaskFit, Findings | None]:
    """Return the corrected capture with its fit and findings, or the capture as it was if the mask still misfits."""
    corrected, found = self_calibrate(capture, quick_solver(capture.camera), fit.shift, harder=harder)
    new_fit, adjacent = fit, capture.adjacent_patterns
    if corrected is not capture:
        new_fit = check_fit(corrected, list(found.alignment.move(np.stack(adjacent))) if adjacent else [])
    is_in_doubt = found.fits_weakly or fit.verdict == "foreign"  # Blurring any mask enough hides that it misfits.
    if new_fit.verdict != "foreign" and not (is_in_doubt and new_fit.verdict != "fits"):
        return corrected, new_fit, found
    foreign = next((each for each in (fit, new_fit) if each.verdict == "foreign"), None)
    return capture, foreign or MaskFit("foreign", advice=_WEAK_FIT), None


def _warn_of(found: Findings, capture: Capture) -> None:
    label, masks = capture.raw.label, capture.camera.masks
    if found.fits_weakly:
        warn(f"{label}: {_WEAK_FIT}")
    if found.first_frame:
        first = (masks.first + found.first_frame) % masks.frames
        remedy = for_caller(
            command=f"--frames {masks.frames} --first-pattern {first}",
            python=f"numpy.roll(mask, -{first}, 0) as the mask",
        )
        warn(
            f"{label}: the frames jump before frame {found.first_frame} of each snapshot, so the patterns look rotated "
            f"in time. Give {remedy}."
        )
    if found.drift_px:
        warn(
            f"{label}: the mask moves by {found.drift_px:g} pixels from the start of the capture to its end, and one "
            "correction cannot fit both. `reconstruct` follows such a mask, so measure in its frames."
        )


def quick_solver(camera: Camera) -> Solver:
    """Return the solver that judges corrections: GAP-TV with no smoothing in time, which favours no frame order."""
    method = replace(GapTV.suited_to(camera.masks.patterns), time_share=0.0)
    levels = Levels(peak=1.0, noise=0.0, peak_is_given=True)

    def solve(meas: Floats, mask: Floats) -> Floats:
        snapshot = scale_snapshot(meas, mask, mask_gain(mask), levels.peak, camera, levels)
        scale = own_scale(snapshot)
        return scale.undone(method.solve_on_sensor(scale.applied_to(snapshot)).frames)

    return solve
