"""One capture's files to a result file."""

import time
from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from scitool import __version__
from scitool.camera.profile import Profile
from scitool.camera.stack import Stack
from scitool.errors import ScitoolError, warn
from scitool.io import formats, records
from scitool.io.captures import OpenedCapture, open_capture
from scitool.io.journal import Journal, first_difference, open_journal
from scitool.io.outputs import check_outputs, staged
from scitool.overlap import read_ahead, write_behind
from scitool.reconstruction.choice import Choice
from scitool.reconstruction.pipeline import Numbered, Pipeline, Solved, Statistics
from scitool.reconstruction.preparation import Settings, prepare
from scitool.rendering import export

_POOR_RESIDUAL = 0.25

Runner = Callable[[Pipeline, Choice, Iterable[Numbered]], Generator[Solved, None, None]]


@dataclass(frozen=True)
class Destination:
    file: Path | None  # Without one, the name comes from the capture and the method.
    folder: Path
    preview: bool
    resume: bool
    force: bool

    def paths(self, stem: str, method: str) -> list[Path]:
        """The result, then any preview."""
        result = self.file or self.folder / f"{stem}.{method}.tif"
        if result.suffix.lower() not in (*formats.ARRAY_ENDINGS, *export.MOVIE_ENDINGS):
            raise ScitoolError(
                f"{result} has no ending that scitool writes. Use .tif, .mat, .h5, .npy, .npz, .mp4 or .gif."
            )
        wants_preview = self.preview and result.suffix.lower() != ".mp4"
        return [result, result.with_suffix(".mp4")] if wants_preview else [result]


@dataclass(frozen=True)
class Job:
    profile: Profile
    settings: Settings
    snapshots: slice
    destination: Destination
    command: str
    say: Callable[[str], None]
    cluster: Callable[[], AbstractContextManager[Runner | None]] = nullcontext

    def run(self, spec: str, stem: str, taken: Iterable[Path] = ()) -> tuple[list[Path], records.Record]:
        """The files written and their record. `taken` are other files that must not be replaced."""
        started, where = time.perf_counter(), self.destination
        opened = open_capture(spec, self.profile)
        numbers = snapshot_range(self.snapshots, len(opened.capture), spec)
        choice = self.settings.choose(opened.capture.camera)
        outputs = where.paths(stem, choice.name)
        inputs = [*opened.paths, *taken, *([choice.weights.path] if choice.weights else [])]
        is_done = where.resume and not where.force and all(path.exists() for path in outputs)
        check_outputs(outputs, inputs, where.force or is_done)
        pipeline, fit, alignment = prepare(opened.capture, self.settings, True, opened.adjacent_patterns)
        if fit and fit.advice:
            warn(f"{spec}: {fit.advice}")
        job = self._identity(opened, choice, pipeline, numbers) | {"alignment": alignment and asdict(alignment)}
        if is_done:
            return [], _finished_record(outputs[0], job)

        shape = pipeline.snapshot_shape
        with open_journal(outputs[0], job, shape, len(Statistics._fields), where.resume, where.force) as journal:
            check_outputs(outputs, inputs, where.force)  # Another run may have finished meanwhile.
            device = self._solve(spec, opened.capture.raw, numbers, pipeline, choice, journal)
            frames, totals = journal.frames(), Statistics(*journal.totals)
            record: records.Record = job | {
                "command": self.command,
                "device": device,
                "shape": frames.shape,
                "mask_fit": fit and fit.verdict,
                "relative_residual": totals.relative_residual,
                "saturated_pixels": int(totals.saturated),
                "dead_pixels": pipeline.camera.dead_count,
                "seconds": round(time.perf_counter() - started, 3),
                "frame_times_ms": opened.profile.coding.frame_times_ms(numbers, shape[0]),
            }
            with staged(*outputs, within=journal.folder) as scratches:
                for scratch in scratches:
                    if scratch.suffix.lower() in export.MOVIE_ENDINGS:
                        export.write(scratch, [export.Panel(frames, times_ms=record["frame_times_ms"])], export.Look())
                    else:
                        text = records.encode("reconstruction", record)
                        formats.write_frames(scratch, "frames", frames.shape, read_ahead(frames.chunks()), text)
        if totals.relative_residual > _POOR_RESIDUAL:
            suspects = "the profile's pixel_format, " * bool(opened.profile.sensor.pixel_format) + "the mask, --dark"
            suspects += ", --weights" * bool(self.settings.weights)
            warn(f"{spec}: the frames explain the measurement poorly. Check {suspects}, --peak and --noise.")
        return outputs, record

    def _solve(
        self, spec: str, raw: Stack, numbers: range, pipeline: Pipeline, choice: Choice, journal: Journal
    ) -> str:
        """Add the snapshots that the journal lacks, and return the device."""
        remaining = numbers[journal.done :]
        images = read_ahead(zip(remaining, raw.span(remaining.start, remaining.stop).frames(), strict=True))
        with self.cluster() as runner:
            if runner:
                device, solved = "a Dask cluster", runner(pipeline, choice, images)
            else:
                method = choice.build()
                device, solved = method.device, pipeline.run(method, images)
            self.say(f"{spec}: {choice.name} on {device}" + f", from snapshot {remaining.start}" * bool(journal.done))
            bar = tqdm(solved, total=len(numbers), initial=journal.done, unit="snapshot", leave=False, disable=None)
            try:
                with closing(solved), bar:
                    write_behind(bar, lambda each: journal.append(*each))
            except KeyboardInterrupt:
                advice = " Repeat the command with --resume to go on." * bool(journal.done)
                self.say(f"{spec}: stopped after {journal.done} snapshots.{advice}")
                raise
        return device

    def _identity(self, opened: OpenedCapture, choice: Choice, pipeline: Pipeline, numbers: range) -> dict[str, Any]:
        """All that decides the frames."""
        hashes = {path: records.fingerprint(path) for path in set(opened.paths)}
        return {
            "scitool_version": __version__,
            "inputs": {role: hashes[each.path] | {"name": each.name} for role, each in opened.inputs.items()},
            "method": choice.name,
            "settings": choice.settings(),
            "profile": opened.profile.model_dump(exclude_defaults=True, exclude={"calibration"}),
            "bayer": pipeline.camera.bayer,
            "frames_per_snapshot": pipeline.camera.masks.frames,
            "snapshots": [numbers.start, numbers.stop],
            "capture_snapshots": len(opened.capture),
            "peak": pipeline.levels.peak,
            "noise": pipeline.levels.noise,
        }


def snapshot_range(wanted: slice, count: int, subject: str) -> range:
    numbers = range(count)[wanted]
    if not numbers:
        raise ScitoolError(
            f"{subject} has {count} snapshots, and --snapshots selects none. Give a range within 0:{count}."
        )
    return numbers


def _finished_record(output: Path, job: records.Record) -> records.Record:
    record = records.record_of(formats.open_container(output))
    if not record or first_difference(record, job):
        raise ScitoolError(f"{output} already exists, from other inputs or settings. Add --force to replace it.")
    return record
