"""What a user may say about watching, and what can be checked before the first file."""

from dataclasses import dataclass
from pathlib import Path

from scitool.camera.profile import Profile
from scitool.core.errors import ScitoolError
from scitool.io import formats
from scitool.io.captures import check_calibration_files
from scitool.io.discovery.source import Source
from scitool.io.journal import Journal
from scitool.io.outputs import check_outputs
from scitool.io.records import ReconstructionRecord
from scitool.methods import registry
from scitool.pipeline.settings import Settings
from scitool.workflows.invocation import Invocation
from scitool.workflows.reconstruct import Destination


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

    def check(self) -> None:
        """Refuse what can be told to be wrong before the first file. A calibration file may still be to come."""
        if not self.folder.is_dir():
            raise ScitoolError(f"{self.folder} is not a folder. Name the one that the camera saves in, or make it.")
        if not self.absent_file():
            check_calibration_files(self.profile)
        registry.check_name(self.settings.method, self.settings.method_options)
        if self.destination and not self.destination.is_folder:
            self.check_outputs("", calibration_paths(self.profile_now()))

    def absent_file(self) -> str:
        """Return a message that names a calibration file that is not there yet, or nothing if all are."""
        absent = [path for path in calibration_paths(self.profile) if not path.exists()]
        return f"{absent[0]} does not exist yet. If it is not about to be saved, check its name." if absent else ""

    def profile_now(self) -> Profile:
        """Return the profile, with the mask that the folder holds by now if none was named."""
        paths = (self.folder / f"mask{ending}" for ending in formats.ARRAY_ENDINGS)
        mask = self.profile.calibration.mask or next((str(path) for path in paths if path.is_file()), None)
        return self.profile.overridden(calibration={"mask": mask})

    def outputs(self, method: str) -> list[Path]:
        """Return the paths that the named method's result will have, if it is saved."""
        return self.destination.paths(self.folder.resolve().name, method) if self.destination else []

    def check_outputs(self, method: str, inputs: list[Path]) -> None:
        """Refuse outputs that are taken. A resume may replace only the files of the result that it continues."""
        if not (outputs := self.outputs(method)):
            return
        result, force = outputs[0], self.invocation.force
        if not (self.resume or force) and (result.exists() or Journal(result, None, (1,), 0).has_progress):
            raise ScitoolError(f"{result} is already begun. Add --resume to continue it, or --force to start again.")
        record = Source.open(str(result)).record if self.resume and result.is_file() else None
        own = (record.watched or {}).get("outputs", []) if isinstance(record, ReconstructionRecord) else []
        for path in outputs:
            check_outputs([path], inputs, force or (self.resume and path == result) or str(path.resolve()) in own)


def calibration_paths(profile: Profile) -> list[Path]:
    """Return the paths of a profile's mask, dark frame and flat field."""
    return [formats.split_spec(spec)[0] for spec in profile.calibration_files().values()]
