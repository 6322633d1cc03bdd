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
from scitool.pipeline.run import Pipeline
from scitool.pipeline.settings import Settings
from scitool.weights import checkpoint


@dataclass(frozen=True, kw_only=True)
class LeftOutScorer:
    """This scorer solves a capture with these settings and a few pixels hidden, and scores the prediction of those."""

    profile: Profile
    settings: Settings

    def score(self, spec: str, name: str | None = None) -> Scores:
        """Return the left-out error of the capture `spec`, under the given name or else its own."""
        with Pipeline(open_capture(spec, self.profile).capture, self.settings) as pipeline:
            error, diagnostics = left_out_error(pipeline)
        diagnostics.warn()
        return Scores(name or spec, [{"left_out_error": error}], {"method": pipeline.method.name})

    def score_result(self, result: Path, record: ReconstructionRecord) -> Scores:
        """Return the left-out error of a result's capture, solved with the settings in its record.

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
        return as_made.score(measurement, str(result))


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
