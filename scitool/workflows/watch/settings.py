"""What a user may say about watching, and what can be checked before the first file."""

from dataclasses import dataclass, replace
from pathlib import Path

from scitool.camera.profile import Profile
from scitool.core.errors import ScitoolError
from scitool.io import formats
from scitool.io.captures import check_calibration_files
from scitool.io.outputs import check_outputs
from scitool.methods import registry
from scitool.pipeline.settings import Settings
from scitool.workflows.invocation import Invocation
from scitool.workflows.reconstruct import Destination
from scitool.workflows.watch.saving import has_progress


@dataclass(frozen=True, kw_only=True)
class Watch:
    """A watch job says which folder to follow and how to solve it. With no `destination`, nothing is saved."""

    invocation: Invocation
    folder: Path
    profile: Profile
    settings: Settings
    destination: Destination | None
    resume: bool
    stop_after: int | None

    def checked(self) -> "Watch":
        """Check what can be checked now, and return the job with the folder's own mask if none was named."""
        if not self.folder.is_dir():
            raise ScitoolError(f"{self.folder} is not a folder. Name the one that the camera saves in, or make it.")
        profile = self.profile.overridden(calibration={"mask": self.profile.calibration.mask or self._mask_inside()})
        check_calibration_files(profile)
        registry.check_name(self.settings.method, self.settings.method_options)
        self._check_output(profile)
        return replace(self, profile=profile)

    def _mask_inside(self) -> str | None:
        paths = (self.folder / f"mask{ending}" for ending in formats.ARRAY_ENDINGS)
        return next((str(path) for path in paths if path.is_file()), None)

    def outputs(self, method: str) -> list[Path]:
        """Return the paths that the named method's result will have, if it is saved."""
        return self.destination.paths(self.folder.resolve().name, method) if self.destination else []

    def _check_output(self, profile: Profile) -> None:
        """Refuse an output that is taken, as far as that can be told before the first file."""
        if not self.destination or self.destination.is_folder:
            return
        outputs, is_free = self.outputs(""), self.resume or self.invocation.force
        if not is_free and (outputs[0].exists() or has_progress(outputs[0])):
            raise ScitoolError(
                f"{outputs[0]} is already begun. Add --resume to continue it, or --force to start again."
            )
        check_outputs(outputs, calibration_paths(profile), is_free)


def calibration_paths(profile: Profile) -> list[Path]:
    """Return the paths of a profile's mask, dark frame and flat field."""
    return [formats.split_spec(spec)[0] for spec in profile.calibration_files().values()]
