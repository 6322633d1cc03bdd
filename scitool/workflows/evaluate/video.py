"""Finding reconstructions and their truth, and lining the two up."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from scitool.analysis.scores import Scores
from scitool.analysis.video_metrics import score_frames, usual_peak
from scitool.camera.bayer import shift_order
from scitool.camera.stack import Stack
from scitool.core.errors import ScitoolError, warn
from scitool.io import formats
from scitool.io.discovery.source import Found, Source
from scitool.io.discovery.truths import cropped, truth_beside, truth_inside
from scitool.io.formats import folders, images
from scitool.io.hashes import sha256_of
from scitool.io.photographs import is_depth_output
from scitool.io.records import ReconstructionRecord
from scitool.workflows.evaluate.without_truth import LeftOutScorer


def results_named(specs: list[str]) -> list[str]:
    """List the results to score. A folder stands for its reconstructions or else for its images, as one sequence."""
    found = []
    for spec in specs or ["."]:
        inside = _reconstructions_in(Path(spec)) if Path(spec).is_dir() else []
        if Path(spec).is_dir() and not inside and not (specs and folders.is_one_recording(Path(spec))):
            raise ScitoolError(
                f"{spec if specs else 'This folder'} holds no reconstruction. Run `scitool reconstruct` first, or name "
                "the files to score. Depth maps need --protocol."
            )
        if Path(spec).is_dir() and not inside and is_depth_output(images.pictures_in(Path(spec))[0]):
            raise ScitoolError(f"{spec} holds depth maps. Add --protocol nyu or --protocol kitti.")
        found += list(map(str, inside)) or [spec]
    return found


def _reconstructions_in(folder: Path) -> list[Path]:
    """List the files in a folder whose records say that they are reconstructions."""
    found = []
    for path in images.listing(folder):
        if path.suffix.lower() in formats.ARRAY_ENDINGS and path.is_file():
            try:
                if Source.open(str(path)).kind == "reconstruction":
                    found.append(path)
            except ScitoolError as error:
                warn(f"Passed over: {error}")
    return found


@dataclass(frozen=True, kw_only=True)
class VideoScorer:
    """This scorer finds the truth of a result, lines the two up, and takes PSNR and SSIM."""

    without_truth: LeftOutScorer
    truth: str | None = None
    peak: float | None = None
    bayer: str | None = None
    scale: float = 1.0
    bgr: bool = False

    def score(self, spec: str) -> Scores:
        """Return a result's scores against its truth or, if it has none, the error on left-out pixels."""
        source = Source.open(spec, self.without_truth.profile.sensor.model_copy(update={"select": {}}))
        if source.kind == "depth":
            raise ScitoolError(f"{spec} is a depth map. Add --protocol nyu or --protocol kitti.")
        if not self.truth and self._is_capture(source):
            return self.without_truth.score(spec)
        result = source.find("result", "truth")
        record = source.record if isinstance(source.record, ReconstructionRecord) else None
        found_truth = (
            Source.open(self.truth, self.without_truth.profile.sensor).find("truth", "result")
            if self.truth
            else _truth_for(result, record)
        )
        if not found_truth and record:
            return self.without_truth.score_result(result.path, result.stack(), record)
        if not found_truth:
            raise ScitoolError(
                f"{spec} has no truth in its input, and there is no truth.mat. Give --truth FILE or, if it is a "
                "capture, --mask FILE."
            )
        truth = found_truth.stack(result.stack().size)
        frames = result.stack(truth.size)
        if self.scale != 1:
            frames = frames.map(lambda values: values * np.float32(self.scale), frames.shape[1:])
        if self.bgr and truth.is_colour:
            truth = truth.map(lambda values: values[..., ::-1], truth.shape[1:])
        peak = self.peak or found_truth.source.white or usual_peak(truth)
        order = self.bayer or (record.bayer if record else None) or found_truth.source.bayer_order()
        if record and (roi := record.profile.get("sensor", {}).get("roi")) and truth.size != frames.size:
            truth = cropped(truth, roi)
            order = shift_order(self.bayer, roi[1], roi[0]) if self.bayer else order
        if frames.shape[1:] == truth.shape[1:]:
            frames, truth = _same_times(frames, truth, record)
        scores = score_frames(spec, frames, truth, peak, order)
        return replace(scores, details=scores.details | {"method": record.method}) if record else scores

    def _is_capture(self, source: Source) -> bool:
        roles = {source.stated_role(each) for each in ([source.named] if source.named else source.container.arrays)}
        return "result" not in roles and ("measurement" in roles or bool(self.without_truth.profile.calibration.mask))


def _truth_for(result: Found, record: ReconstructionRecord | None) -> Found | None:
    places = [result.path.parent, Path()]
    if record and (capture := _input_of(result.path, record)):
        if inside := truth_inside(capture, record.inputs["measurement"].name):
            return inside
        places.insert(0, capture.parent)
    return truth_beside(places, result.path)


def _input_of(result: Path, record: ReconstructionRecord) -> Path | None:
    """Find the capture that a result came from: where it was, or beside the result if both have moved."""
    noted = record.inputs["measurement"]
    present = noted.places(result)
    same = next((path for path in present if sha256_of(path) == noted.sha256), None)
    if present and not same:
        warn(f"{present[-1]} has changed since {result} was made from it, so its truth may have too.")
    return same or next(reversed(present), None)


def _same_times(frames: Stack, truth: Stack, record: ReconstructionRecord | None) -> tuple[Stack, Stack]:
    per_snapshot, first, whole = 1, 0, len(frames)
    if record:
        per_snapshot = record.frames_per_snapshot
        first, whole = record.snapshots[0] * per_snapshot, record.capture_snapshots * per_snapshot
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
