"""Scoring a capture that has no truth, or a result of one, by solving it again with some pixels left out."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from scitool.analysis.scores import Scores
from scitool.camera.profile import Profile
from scitool.core.errors import ScitoolError
from scitool.io.captures import open_capture
from scitool.io.hashes import sha256_of
from scitool.io.records import Fingerprint, ReconstructionRecord
from scitool.methods import registry
from scitool.methods.method import MethodOptions
from scitool.pipeline.left_out import left_out_error
from scitool.pipeline.preparation import CaptureOptions, prepare
from scitool.weights import checkpoint


@dataclass(frozen=True, kw_only=True)
class LeftOutScorer:
    """How a capture is to be solved."""

    profile: Profile
    method: str
    method_options: MethodOptions
    capture_options: CaptureOptions

    def score(self, spec: str, name: str | None = None) -> Scores:
        opened = open_capture(spec, self.profile)
        settings = registry.choose(self.method, self.method_options, opened.capture.camera)
        preparation = prepare(opened.capture, self.capture_options, settings.models_noise, opened.adjacent_patterns)
        error = left_out_error(preparation, settings.build())
        return Scores(name or spec, [{"left_out_error": error}], {"method": settings.name})

    def score_result(self, result: Path, record: ReconstructionRecord) -> Scores:
        """A record may name only scitool's own methods. A user's function runs only when --method names it."""
        is_own = record.method in registry.FOLDERS and "code" not in record.settings
        if not is_own and self.method == "auto":
            raise ScitoolError(
                f"{result} has no truth, and came from a function of yours. Give --truth FILE, or name that function "
                "with --method for a score on left-out pixels."
            )
        specs = {
            role: str(_unchanged(each, result)) + (f":{each.name}" if each.name else "")
            for role, each in record.inputs.items()
        }
        measurement = specs.pop("measurement")
        as_made = replace(
            self,
            profile=Profile.parse({"version": 1} | record.profile, str(result)).overridden(calibration=specs),
            method=record.method if is_own else self.method,
            method_options=_options_of(record.settings, result) if is_own else self.method_options,
            capture_options=CaptureOptions(
                peak=record.peak or None,
                noise=None if record.noise_model else record.noise,
                scrutiny=record.scrutiny or ("harder" if record.alignment else "check"),
                deflicker=record.flicker == "taken out",
            ),
        )
        return as_made.score(measurement, str(result))


def _options_of(settings: dict[str, Any], result: Path) -> MethodOptions:
    weights = Fingerprint(**settings["weights"]) if "weights" in settings else None
    is_shipped = weights and weights.sha256 in map(sha256_of, checkpoint.shipped("").parent.glob("*.safetensors"))
    return MethodOptions(
        weights=_unchanged(weights, result) if weights and not is_shipped else None,
        iterations=settings.get("iterations"),
        tv_weight=settings.get("tv_weight"),
        effort=settings.get("effort", "standard"),
    )


def _unchanged(noted: Fingerprint, result: Path) -> Path:
    for path in noted.places(result):
        if sha256_of(path) == noted.sha256:
            return path
    raise ScitoolError(
        f"{result} has no truth in its input, and there is no truth.mat. Give --truth FILE or, for a score on "
        f"left-out pixels, bring back {noted.path} as it was."
    )
