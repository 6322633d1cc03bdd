"""A reconstruction's files: journals while it runs, then the frames, their record, and what goes with them."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

from scitool.analysis.particles import write_positions
from scitool.calibration import exposure_checks
from scitool.calibration.alignment import Alignment
from scitool.calibration.levels.estimate import Levels
from scitool.calibration.mask_fit import MaskFit, Verdict
from scitool.calibration.self_calibration import Findings
from scitool.camera.noise_model import NoiseModel
from scitool.camera.profile import Profile
from scitool.core.overlap import read_ahead
from scitool.io import formats, table_records
from scitool.io import journal as journals
from scitool.io.captures import OpenedCapture
from scitool.io.formats.stored import Spacing
from scitool.io.journal import Journal
from scitool.io.outputs import staged
from scitool.io.records import (
    SCRUTINY,
    ArrayFingerprint,
    Fingerprint,
    Recipe,
    ReconstructionRecord,
    StretchRecord,
    UncertaintyRecord,
)
from scitool.pipeline.diagnostics import Diagnostics
from scitool.pipeline.run import Pipeline
from scitool.pipeline.stream import Solved, Statistics
from scitool.pipeline.stretches import Stretch, spans
from scitool.rendering import export
from scitool.rendering.panels import Look, Panel


def fingerprints_of(opened: OpenedCapture) -> dict[str, ArrayFingerprint]:
    """Return the hashes of a capture's files, by role."""
    files = {path: Fingerprint.of(path) for path in set(opened.paths)}
    return {role: ArrayFingerprint.of_array(each, files) for role, each in opened.inputs.items()}


def recipe_of(profile: Profile, pipeline: Pipeline, numbers: range, inputs: dict[str, ArrayFingerprint]) -> Recipe:
    """Return all that decides the frames of these snapshots. `inputs` are the hashes of the files."""
    recipe = recipe_before_calibration(profile, pipeline, numbers, inputs)
    return recipe.model_copy(update=_findings(pipeline.main_stretch))


def recipe_before_calibration(
    profile: Profile, pipeline: Pipeline, numbers: range, inputs: dict[str, ArrayFingerprint]
) -> Recipe:
    """Return a recipe with no levels or corrections, which can be told without reading any snapshot."""
    camera, timing = pipeline.capture.camera, pipeline.capture.timing
    has_gaps = timing.exposure_numbers and timing.exposure_numbers[-1] >= len(timing.exposure_numbers)
    return Recipe(
        inputs=inputs,
        method=pipeline.method.name,
        settings=pipeline.executor.describe(),
        profile=profile.stated(),
        bayer=camera.bayer,
        frames_per_snapshot=camera.masks.frames,
        snapshots=(numbers.start, numbers.stop),
        capture_snapshots=len(pipeline.capture),
        exposure_numbers=list(map(timing.exposure_number, numbers)) if has_gaps else None,
        peak=0.0,
        noise=0.0,
        alignment=None,
        scrutiny=SCRUTINY[pipeline.settings.align],
        flicker="taken out" if pipeline.settings.deflicker else "kept",
    )


def _findings(stretch: Stretch) -> dict[str, Any]:
    """Return a stretch's levels and corrections, by their keys in a record."""
    levels, rig = stretch.levels, asdict(stretch.rig) if stretch.rig else {}
    return {
        "peak": levels.peak,
        "noise": levels.noise,
        "noise_model": asdict(levels.noise_model) if levels.noise_model else None,
        "alignment": rig.pop("alignment", None),
        "rig": rig or None,
    }


def stretch_from(record: StretchRecord) -> Stretch:
    """Return a recorded stretch, for reporting it again. Its bad pixels and warnings are not recorded."""
    model = NoiseModel(**record.noise_model) if record.noise_model else None
    alignment: dict[str, Any] = record.alignment or {}
    rig = Findings(alignment=Alignment(**alignment), **record.rig) if record.rig else None
    levels = Levels(record.peak, record.noise, peak_is_given=True, noise_model=model)
    fit = MaskFit(cast(Verdict, record.mask_fit))
    return Stretch(record.snapshots[0], levels, fit, rig, exposure_checks.Findings(white_level=None, is_too_dark=False))


def _stretch_records(pipeline: Pipeline, first: int, stop: int) -> list[StretchRecord]:
    """Describe the stretches that hold the snapshots from `first` to before `stop`."""
    return [
        StretchRecord(
            snapshots=(max(span.start, first), min(span.stop, stop)), mask_fit=each.fit.verdict, **_findings(each)
        )
        for each, span in spans(pipeline.stream.stretches, len(pipeline.capture)).items()
        if span.start < stop and first < span.stop
    ]


def finished_record(
    recipe: Recipe,
    pipeline: Pipeline,
    diagnostics: Diagnostics,
    gains: list[float],
    shape: tuple[int, ...],
    command: str,
    started: float,
) -> ReconstructionRecord:
    """Return the record of a finished run, with no frame times. `started` is by `time.perf_counter`."""
    gains, totals = [round(each, 4) for each in gains], diagnostics.totals
    fields: dict[str, Any] = {**dict(recipe), "settings": pipeline.executor.describe(), **diagnostics.warned_snapshots}
    return ReconstructionRecord(
        **fields,
        command=command,
        device=pipeline.executor.device,
        shape=shape,
        mask_fit=pipeline.main_stretch.fit.verdict,
        stretches=_stretch_records(pipeline, *recipe.snapshots),
        relative_residual=totals.relative_residual,
        saturated_pixels=int(totals.saturated),
        dead_pixels=pipeline.stream.camera_at(pipeline.main_stretch.start).dead_count,
        frame_gains=gains if any(each != 1 for each in gains) else None,
        seconds=round(time.perf_counter() - started, 3),
        frame_times_ms=None,
    )


class ResultFiles:
    """These files receive a run's snapshots one by one, and get their final names only when it is complete.

    The first of `outputs` is for the frames. Each other is a movie, a table of positions, or the `uncertainty`.
    """

    def __init__(
        self,
        outputs: list[Path],
        uncertainty: Path | None,
        snapshots: int | None,
        shape: tuple[int, ...],
        spacing: Spacing,
    ) -> None:
        self._outputs = outputs
        self._journals = {
            path: Journal(path, snapshots, shape, len(Statistics._fields) + shape[0], spacing)
            for path in (outputs[0], uncertainty)
            if path
        }
        self.frames = self._journals[outputs[0]]

    @contextmanager
    def opened(self, recipe: Recipe, resume: bool, force: bool) -> Iterator[None]:
        """Lock the journals for the length of the block, and start or resume them."""
        with ExitStack() as stack:
            for path, journal in self._journals.items():
                stack.enter_context(journals.opened(journal, path, recipe, resume, force))
            self.keep(min(journal.done for journal in self._journals.values()))  # A kill may have come between two.
            yield

    def keep(self, count: int) -> None:
        """Forget the frames of all snapshots after the first few."""
        for journal in self._journals.values():
            journal.keep(count)

    def set_spacing(self, spacing: Spacing) -> None:
        """Set the frames' times and pixel size, for a result whose length was not known at its start."""
        for journal in self._journals.values():
            journal.spacing = spacing

    def append(self, solved: Solved) -> None:
        """Add the next snapshot to the journals."""
        for journal, values in zip(self._journals.values(), (solved.frames, solved.uncertainty), strict=False):
            assert values is not None
            journal.append(values, (*solved.statistics, *solved.gains.tolist()))

    def record(
        self, recipe: Recipe, pipeline: Pipeline, command: str, started: float
    ) -> tuple[ReconstructionRecord, Diagnostics]:
        """Return the record and the diagnostics of the journalled snapshots. `started` is by `time.perf_counter`."""
        rows, count = self.frames.statistics, len(Statistics._fields)  # The frames' gains follow the statistics.
        diagnostics = pipeline.diagnose(range(*recipe.snapshots), [Statistics(*row[:count]) for row in rows])
        gains, shape = [gain for row in rows for gain in row[count:]], self.frames.frames().shape
        record = finished_record(recipe, pipeline, diagnostics, gains, shape, command, started)
        times_ms = self.frames.spacing.times_ms
        return record.model_copy(update={"frame_times_ms": list(times_ms) if times_ms else None}), diagnostics

    def publish(self, record: ReconstructionRecord, force: bool) -> None:
        """Write every output. The frames go last, so that their journal stays whole until nothing else can fail."""
        in_place = {path: journal.file for path, journal in self._journals.items() if journal.is_in_place}
        outputs = self._outputs[::-1]
        tables = [path for path in outputs if path.suffix.lower() == ".csv"]
        for path in tables:
            table_records.check(path, [], force)
        with staged(*outputs, force=force, made=in_place) as files:
            for output, file in zip(outputs, files, strict=True):
                journal = self._journals.get(output, self.frames)
                own = record if journal is self.frames else UncertaintyRecord(**record.model_dump(exclude={"kind"}))
                frames = journal.frames()
                if output in in_place:
                    journal.add_record(own.text())
                elif output.suffix.lower() in export.MOVIE_ENDINGS:
                    export.write(file, [Panel(frames, spacing=journal.spacing)], Look())
                elif output in tables:
                    write_positions(file, frames, record.frames_per_snapshot, record.snapshots[0], record.noise)
                else:
                    chunks = read_ahead(frames.chunks())
                    formats.write_frames(file, "frames", frames.shape, chunks, own.text(), journal.spacing)
        for path in tables:
            table_records.write(path, record.model_copy(update={"kind": "positions"}))
