"""Finding reconstructions and their truth, and lining the two up."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scitool.arrays import Array
from scitool.camera.bayer import shift_order
from scitool.camera.stack import Stack
from scitool.errors import ScitoolError, warn
from scitool.evaluation.scores import Scores
from scitool.evaluation.video_metrics import score_frames, usual_peak
from scitool.io import formats, images
from scitool.io.photographs import is_depth_output
from scitool.io.records import Record, fingerprint, record_of
from scitool.io.roles import Frames, Source, frames_of, open_frames


def results_named(specs: list[str]) -> list[str]:
    """A folder stands for the reconstructions in it or, if there are none, for its images as one sequence."""
    found = []
    for spec in specs or ["."]:
        inside = _reconstructions_in(Path(spec)) if Path(spec).is_dir() else []
        if Path(spec).is_dir() and not inside and not (specs and images.is_sequence(Path(spec))):
            raise ScitoolError(
                f"{spec if specs else 'This folder'} holds no reconstruction. Run `scitool reconstruct` first, or name "
                "the files to score. Depth maps need --protocol."
            )
        if Path(spec).is_dir() and not inside and is_depth_output(images.pictures_in(Path(spec))[0]):
            raise ScitoolError(f"{spec} holds depth maps. Add --protocol nyu or --protocol kitti.")
        found += list(map(str, inside)) or [spec]
    return found


def _reconstructions_in(folder: Path) -> list[Path]:
    """Known by their records."""
    found = []
    for path in images.listing(folder):
        if path.suffix.lower() in formats.ARRAY_ENDINGS and path.is_file():
            try:
                found += [path] * (record_of(formats.open_container(path)).get("kind") == "reconstruction")
            except ScitoolError as error:
                warn(f"Passed over: {error}")
    return found


@dataclass(frozen=True)
class Scorer:
    truth: str | None = None
    peak: float | None = None
    bayer: str | None = None
    scale: float = 1.0
    bgr: bool = False

    def score(self, spec: str) -> Scores:
        result = open_frames(spec, ("result", "truth"))
        record = result.source.record if result.source.record.get("kind") == "reconstruction" else {}
        if result.source.record.get("kind") == "depth":
            raise ScitoolError(f"{spec} is a depth map. Add --protocol nyu or --protocol kitti.")
        truth = self._truth_for(result, record)
        frames, true = result.stack, truth.stack
        if frames.size != true.size and not record:
            frames = frames_of(result.source, result.stored, true.size)
        if self.scale != 1:
            frames = frames.map(lambda values: values * np.float32(self.scale), frames.shape[1:])
        if self.bgr and true.is_colour:
            true = true.map(lambda values: values[..., ::-1], true.shape[1:])
        peak = self.peak or usual_peak(true)
        order = self.bayer or record.get("bayer") or truth.source.bayer_order()
        if (roi := record.get("profile", {}).get("sensor", {}).get("roi")) and true.size != frames.size:
            true = _cropped(true, roi)
            order = shift_order(self.bayer, roi[1], roi[0]) if self.bayer else order
        if frames.shape[1:] == true.shape[1:]:
            frames, true = _same_times(frames, true, record)
        return score_frames(spec, frames, true, peak, order)

    def _truth_for(self, result: Frames, record: Record) -> Frames:
        size = result.stack.size
        if self.truth:
            return open_frames(self.truth, size=size)
        folders = [result.stored.path.parent, Path()]
        if record and (capture := _input_of(result, record)):
            source = Source.open(str(capture)) if capture.suffix.lower() in formats.ARRAY_ENDINGS else None
            # A file's one unnamed array can play any role, but this one is the measurement.
            measured = record["inputs"]["measurement"]["name"]
            if source and any(each.name != measured for each in source.candidates("truth")):
                stored = source.pick("truth")
                return Frames(source, stored, frames_of(source, stored, size))
            folders.insert(0, capture.parent)
        for folder in folders:
            for path in (folder / f"truth{ending}" for ending in (".mat", *formats.ARRAY_ENDINGS)):
                if path.is_file() and not path.samefile(result.stored.path):
                    return open_frames(str(path), size=size)
        raise ScitoolError(
            f"{result.stack.label} has no truth in its input, and there is no truth.mat. Give --truth FILE."
        )


def _input_of(result: Frames, record: Record) -> Path | None:
    """The capture that a result came from: where it was, or beside the result if both have moved."""
    noted = record["inputs"]["measurement"]
    name = noted["path"].replace("\\", "/").rpartition("/")[2]
    present = [path for path in (result.stored.path.with_name(name), Path(noted["path"])) if path.exists()]
    same = next((path for path in present if fingerprint(path)["sha256"] == noted["sha256"]), None)
    if present and not same:
        warn(f"{present[-1]} has changed since {result.stack.label} was made from it, so its truth may have too.")
    return same or next(reversed(present), None)


def _cropped(truth: Stack, roi: list[int]) -> Stack:
    x, y, width, height = roi

    def crop(frames: Array) -> Array:
        return frames[:, y : y + height, x : x + width]

    fits = y + height <= truth.size[0] and x + width <= truth.size[1]
    return truth.map(crop, (height, width, *truth.shape[3:])) if fits else truth


def _same_times(frames: Stack, truth: Stack, record: Record) -> tuple[Stack, Stack]:
    per_snapshot = record.get("frames_per_snapshot", 1)
    first = record.get("snapshots", [0])[0] * per_snapshot
    whole = record["capture_snapshots"] * per_snapshot if record else len(frames)
    if len(truth) >= whole + per_snapshot:
        return frames, truth  # More than left-over frames: another capture's truth, which scoring refuses.
    count = min(len(frames), len(truth) - first)
    if count < 1:
        raise ScitoolError(
            f"{truth.label} has {len(truth)} frames, and {frames.label} starts at frame {first}. "
            "Reconstruct the snapshots that have truth."
        )
    if count < len(frames):
        warn(
            f"{truth.label} covers only the first {count} of the {len(frames)} frames of {frames.label}: scoring those."
        )
    return frames.span(0, count), truth.span(first, first + count)
