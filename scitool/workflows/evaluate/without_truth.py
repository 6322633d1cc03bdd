"""Scoring a capture that has no truth, or a result of one, by solving it again with some pixels left out."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2

from scitool.analysis.scores import Metrics, Scores
from scitool.calibration.gains import gains_of_exposure, removable
from scitool.camera.bayer import to_mosaic
from scitool.camera.forward import expose
from scitool.camera.profile import Profile
from scitool.camera.stack import Stack
from scitool.core.errors import ScitoolError
from scitool.io.captures import open_capture
from scitool.io.hashes import sha256_of
from scitool.io.records import Fingerprint, ReconstructionRecord
from scitool.methods import registry
from scitool.methods.method import MethodOptions
from scitool.pipeline.left_out import left_out_error
from scitool.pipeline.run import Pipeline
from scitool.pipeline.settings import Settings
from scitool.weights import checkpoint

_SLACK, _WATCHED_SLACK = 0.02, 0.25  # Of the measurement, beyond twice the residual that a result recorded.


@dataclass(frozen=True, kw_only=True)
class LeftOutScorer:
    """This scorer solves a capture with these settings and a few pixels hidden, and scores the prediction of those."""

    profile: Profile
    settings: Settings

    def score(self, spec: str) -> Scores:
        """Return the method's left-out error on the capture `spec`."""
        with Pipeline(open_capture(spec, self.profile).capture, self.settings) as pipeline:
            return _scores(spec, pipeline, {})

    def score_result(self, result: Path, frames: Stack, record: ReconstructionRecord) -> Scores:
        """Check a result's own frames against their measurement, and add the left-out error of the recorded method.

        A record may name only scitool's own methods. A user's function runs only when --method names it.
        """
        is_own = record.method in registry.FOLDERS and "code" not in record.settings
        if not is_own and self.settings.method == "auto":
            raise ScitoolError(
                f"{result} has no truth, and came from a function of yours. Give --truth FILE, or name that function "
                "with --method for a score on left-out pixels."
            )
        specs = {
            role: str(_unchanged(each, result)) + (f":{each.name}" if each.name else "")
            for role, each in record.inputs.items()
        }
        measurement = specs.pop("measurement")
        given = self.settings.method_options
        as_made = replace(
            self,
            profile=Profile.parse({"version": 1} | record.profile, str(result)).overridden(calibration=specs),
            settings=Settings(
                method=record.method if is_own else self.settings.method,
                method_options=_options_of(record.settings, result, given.device) if is_own else given,
                peak=record.peak or None,
                noise=None if record.noise_model else record.noise,
                align=record.align,
                deflicker=record.flicker == "taken out",
            ),
        )
        with Pipeline(open_capture(measurement, as_made.profile).capture, as_made.settings) as pipeline:
            residual = _relative_residual(frames, pipeline, record)
            # `watch` corrected the rig as it went, and so not quite as is done here.
            if not residual < 2 * record.relative_residual + (_WATCHED_SLACK if record.watched else _SLACK):
                raise ScitoolError(
                    f"The frames of {result} miss {residual:.0%} of the measurement, and its record says "
                    f"{record.relative_residual:.1%}, so they have been changed or damaged. Reconstruct them again."
                )
            return _scores(str(result), pipeline, {"residual": residual})


def _scores(name: str, pipeline: Pipeline, own: Metrics) -> Scores:
    error, diagnostics = left_out_error(pipeline)
    diagnostics.warn()
    details = {"method": pipeline.method.name, "left_out_error_of": "the method, run again with pixels hidden"}
    return Scores(name, [{"left_out_error": error} | own], details)


def _relative_residual(frames: Stack, pipeline: Pipeline, record: ReconstructionRecord) -> float:
    """Return |sum(mask * frames) - meas| / |meas| over all of a result, allowing for gains that were taken out."""
    camera, numbers, count = pipeline.capture.camera, range(*record.snapshots), record.frames_per_snapshot
    if frames.shape != (len(numbers) * count, *camera.masks.size, *([3] if camera.bayer else [])):
        raise ScitoolError(f"{frames.label} no longer has the shape that its record gives. Reconstruct it again.")
    error = signal = 0.0
    for place, (meas, mask, _) in enumerate(map(pipeline.exposure, numbers)):
        own = frames.read(place * count, (place + 1) * count)
        seen, meas = to_mosaic(own, camera.bayer) if camera.bayer else own, meas * mask.any(0)
        with_gains = mask * removable(gains_of_exposure(meas, mask, camera))[:, None, None]
        error += min(cv2.norm(expose(seen, each), meas) for each in (mask, with_gains)) ** 2
        signal += cv2.norm(meas) ** 2
    return float(error / signal) ** 0.5 if signal else 0.0


def _options_of(settings: dict[str, Any], result: Path, device: str) -> MethodOptions:
    weights = Fingerprint(**settings["weights"]) if "weights" in settings else None
    is_shipped = weights and weights.sha256 in map(sha256_of, checkpoint.shipped("").parent.glob("*.safetensors"))
    return MethodOptions(
        weights=_unchanged(weights, result) if weights and not is_shipped else None,
        device=device,
        iterations=settings.get("iterations"),
        tv_weight=settings.get("tv_weight"),
        effort=settings.get("effort", "standard"),
        separate=settings.get("separate", False),
    )


def _unchanged(noted: Fingerprint, result: Path) -> Path:
    """Return where a file that a result was made from is now, provided that its content is the same."""
    for path in noted.places(result):
        if sha256_of(path) == noted.sha256:
            return path
    raise ScitoolError(
        f"{result} has no truth in its input, and there is no truth.mat. Give --truth FILE or, for a score on "
        f"left-out pixels, bring back {noted.path} as it was."
    )
