"""The record inside each stored result: JSON that says how it was made.

A field that is added after a release needs a default, so that the results of that release still open.
"""

import functools
import json
import platform
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

import cv2
from pydantic import BaseModel, ConfigDict, Field

from scitool import __version__
from scitool.camera.profile import Coding
from scitool.core.errors import ScitoolError
from scitool.io.formats.stored import RECORD_NAME, Container, Stored, reading
from scitool.io.hashes import sha256_of

FORMAT_VERSION = 1
# How a record spells the `align` setting.
SCRUTINY: dict[bool | None, Literal["check", "usual", "harder"]] = {False: "check", None: "usual", True: "harder"}


@functools.cache
def library_versions() -> dict[str, str]:
    """Return the versions of Python and of the libraries that do the arithmetic."""
    libraries = {name: metadata.version(name) for name in ("numpy", "scipy", "numba", "torch")}
    return {"python": platform.python_version(), **libraries, "opencv": cv2.__version__}


class _Model(BaseModel):
    # A later release's fields are kept. Older pydantic would warn of any field whose name starts with `model_`.
    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True, protected_namespaces=())


class Fingerprint(_Model):
    """A fingerprint says where a file or a folder of images was, and gives a hash of its bytes."""

    path: str
    sha256: str

    @classmethod
    def of(cls, path: Path) -> "Fingerprint":
        """Return the fingerprint that a file or folder has now."""
        return cls(path=str(path.resolve()), sha256=sha256_of(path))

    def places(self, result: Path) -> list[Path]:
        """Return where the file may be now: beside a result that names it, in case both have moved, or where it was."""
        name = self.path.replace("\\", "/").rpartition("/")[2]
        return [path for path in (result.with_name(name), Path(self.path)) if path.exists()]


class ArrayFingerprint(Fingerprint):
    """This fingerprint also names one array in the file."""

    name: str
    parts: dict[str, str] = {}  # The SHA-256 hash of each other file that holds some of its values, by name.

    @classmethod
    def of_array(cls, stored: Stored, files: dict[Path, Fingerprint]) -> "ArrayFingerprint":
        """Return an array's fingerprint, given that of each file that it is in."""
        parts = {part.name: files[part].sha256 for part in stored.parts}
        return cls(**dict(files[stored.path]), name=stored.name, parts=parts)


class Record(_Model):
    """A record says how a file was made. Every kind has these fields."""

    format_version: int = FORMAT_VERSION
    kind: str
    scitool_version: str = __version__
    created: str = Field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    command: str
    shape: tuple[int, ...]  # Time first.
    versions: dict[str, str] = {}  # Of Python and the numeric libraries. They are filled in as the record is stored.

    def text(self) -> str:
        """Return the record as the JSON that is stored."""
        return json.dumps(self.model_dump(mode="json") | {"versions": self.versions or library_versions()})


class SimulationRecord(Record):
    """This is the record of one file of a simulated capture."""

    kind: Literal["simulation"] = "simulation"
    role: str
    inputs: dict[str, Fingerprint]
    profile: dict[str, Any]
    seed: int
    noise: float
    bayer: str | None
    frames_per_snapshot: int
    white: float | None = None  # The scene's white in the truth's units, where the simulation set the scale.
    density: float | None = None  # This and the next two are as they were asked for.
    feature: int | None = None
    photons: float | None = None


class CalibrationRecord(Record):
    """This is the record of a mask, dark frame or flat field that was made from calibration shots."""

    kind: Literal["calibration"] = "calibration"
    role: str
    inputs: list[Fingerprint]
    contrast: float


class DistanceFit(_Model):
    """This says how depth was fitted to known distances. Both errors are the largest share of any of them."""

    scale: float
    offset: float | None  # None where only the scale was fitted.
    disagreement: float  # With a scale alone.
    miss: float  # With this fit.
    frames: int  # How many it holds for. The others are marked as relative.


class DepthFindings(_Model):
    """These are known only once all of an input's depth maps are made."""

    unit: Literal["metres", "relative"] = "metres"  # Relative if any frame is.
    relative_frames: list[tuple[int, int]] = []  # As ranges, with the end left out.
    sceneries: list[str] = []  # Of the heads that were used, the commonest first.
    unfamiliar_frames: int = 0  # How many were unlike the training data.
    distance_fit: DistanceFit | None = None


class DepthRecord(Record, DepthFindings):
    """This is the record of depth maps."""

    kind: Literal["depth"] = "depth"
    inputs: dict[str, Fingerprint]
    weights: Fingerprint
    device: str
    published_model: str | None = None
    model_output: Literal["metres", "relative depth", "disparity"] = "metres"
    focal_length_px: float
    focal_length_is_a_guess: bool
    precision: str = "float32"
    steadied: bool = False
    scenery_given: str | None = None
    distances: list[tuple[int, int, float]] = []  # X, Y and metres.
    scene: tuple[int, int, int, int] | None = None  # X, Y, width and height of the part inside any bars.
    frame_times_ms: list[float] | None

    def is_relative(self, frame: int) -> bool:
        """Return whether a frame's values are relative depth, and not metres."""
        return any(start <= frame < stop for start, stop in self.relative_frames)


class Recipe(_Model):
    """A recipe holds all that decides a reconstruction's frames. A run resumes only under the same one."""

    scitool_version: str = __version__
    inputs: dict[str, ArrayFingerprint]  # By role.
    method: str
    settings: dict[str, Any]  # The method's own.
    profile: dict[str, Any]  # What was stated, as in a profile's file.
    bayer: str | None
    frames_per_snapshot: int
    snapshots: tuple[int, int]
    capture_snapshots: int
    exposure_numbers: list[int] | None = None  # Of these snapshots, where the capture lacks some exposures.
    peak: float
    noise: float
    noise_model: dict[str, float] | None = None  # variance = floor + slope * signal
    alignment: dict[str, float] | None
    rig: dict[str, Any] | None = None  # What else self-calibration found. None where it did not look.
    scrutiny: Literal["none", "check", "usual", "harder"] | None = None  # The `align` setting, by SCRUTINY.
    flicker: str = (
        "ignored"  # What became of the frames' gains: kept, or taken out. Earlier releases could ignore them.
    )

    @property
    def align(self) -> bool | None:
        """Return the `align` setting that gives this calibration. The first release's records have no `scrutiny`."""
        return None if self.scrutiny == "usual" else self.scrutiny == "harder" or bool(self.alignment)


class StretchRecord(_Model):
    """These corrections and levels were used for a run of snapshots. The keys mean what a recipe's do."""

    snapshots: tuple[int, int]
    mask_fit: str
    peak: float
    noise: float
    noise_model: dict[str, float] | None
    alignment: dict[str, float] | None
    rig: dict[str, Any] | None


class ReconstructionRecord(Recipe, Record):
    """This is the record of reconstructed frames: their recipe, and how well the solve went."""

    kind: Literal["reconstruction"] = "reconstruction"
    device: str | None
    mask_fit: str | None
    stretches: list[StretchRecord] = []  # The recipe's own levels and corrections are those of the capture's longest.
    relative_residual: float
    saturated_pixels: int
    dead_pixels: int
    frame_gains: list[float] | None = None  # Each frame's brightness over its snapshot's median, unless all are 1.
    solved_by_gap_tv: list[int] = []  # The snapshots on which the method diverged...
    implausible_snapshots: list[int] = []  # ...or seems to have, where its frames were kept.
    # A method's own warnings add further keys of this kind, each with a list of snapshots.
    watched: dict[str, Any] | None = None  # From `watch`: where each snapshot came from, and what was missed.
    seconds: float
    frame_times_ms: list[float] | None


class UncertaintyRecord(ReconstructionRecord):
    """This is the record of the standard deviations that go with reconstructed frames."""

    kind: Literal["uncertainty"] = "uncertainty"  # type: ignore[assignment]


class PositionsRecord(ReconstructionRecord):
    """This is the record of a table of spots, and of the frames in which they were found."""

    kind: Literal["positions"] = "positions"  # type: ignore[assignment]


class TraceRecord(Record):
    """This is the record of a table of traces, or of their spectra."""

    kind: Literal["traces", "spectrum"] = "traces"
    inputs: dict[str, Fingerprint]  # By role.
    quantity: Literal["brightness", "dF/F", "displacement"]
    unit: str
    regions: list[str]
    profile: dict[str, Any]
    bayer: str | None
    frames_per_snapshot: int
    snapshots: tuple[int, int]
    alignment: dict[str, float] | None
    rig: dict[str, Any] | None
    scrutiny: str
    flicker: str
    mask_fit: str
    corrections: list[str]  # In words, for each stretch of the capture. `alignment` and `rig` are the longest one's.
    times_from: Literal["stamps", "period", "assumed"] | None = None  # Assumed: that there is no dead time.
    peaks: list[dict[str, Any]] | None = None  # None if no spectrum was asked for.


class ExportRecord(Record):
    """This is the record of an exported stack. It does not say what the values are, since any array can be exported."""

    kind: Literal["export"] = "export"
    sources: list[dict[str, Any]] = []  # The records of the results that it shows.


_KINDS: dict[str, type[Record]] = {
    "simulation": SimulationRecord,
    "calibration": CalibrationRecord,
    "depth": DepthRecord,
    "reconstruction": ReconstructionRecord,
    "uncertainty": UncertaintyRecord,
    "positions": PositionsRecord,
    "traces": TraceRecord,
    "spectrum": TraceRecord,
    "export": ExportRecord,
}


def record_of(container: Container) -> Record | None:
    """Return a file's record, or None if scitool did not write the file."""
    if RECORD_NAME not in container.texts:
        return None
    with reading(container.path):
        return parse_record(json.loads(container.texts[RECORD_NAME]), container.path)


def parse_record(fields: dict[str, Any], path: Path) -> Record:
    """Return the record with these fields, which were stored in `path`."""
    if fields["format_version"] > FORMAT_VERSION:
        raise ScitoolError(f"{path} has result format {fields['format_version']}. Upgrade scitool to open it.")
    return _KINDS.get(fields["kind"], Record).model_validate(fields)


def frame_times_ms(record: Record | None) -> list[float] | None:
    """Return the time of each frame that a record describes, if it gives any."""
    if isinstance(record, SimulationRecord) and record.role == "truth":
        snapshots, coding = record.shape[0] // record.frames_per_snapshot, record.profile.get("coding", {})
        return Coding.model_construct(**coding).frame_times_ms(range(snapshots), record.frames_per_snapshot)
    return record.frame_times_ms if isinstance(record, ReconstructionRecord | DepthRecord) else None
