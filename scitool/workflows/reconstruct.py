"""Captures' files to result files."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from tqdm import tqdm

from scitool.camera.profile import Profile
from scitool.camera.stack import Stack
from scitool.core.errors import ScitoolError, warn
from scitool.core.overlap import read_ahead, write_behind
from scitool.io import formats
from scitool.io import journal as journals
from scitool.io.captures import OpenedCapture, open_capture
from scitool.io.discovery.batches import captures_named
from scitool.io.formats.stored import Spacing
from scitool.io.journal import Journal, first_difference
from scitool.io.outputs import OutputCheck, staged
from scitool.io.records import ArrayFingerprint, Fingerprint, Recipe, ReconstructionRecord, record_of
from scitool.reconstruction import methods
from scitool.reconstruction.method import MethodOptions, MethodSettings
from scitool.reconstruction.preparation import CaptureOptions, Preparation, prepare
from scitool.reconstruction.stream import Numbered, Pipeline, Solved, Statistics
from scitool.reconstruction.troubles import Troubles
from scitool.rendering import export
from scitool.workflows.invocation import Invocation, raise_for

_LARGE_RESIDUAL, _POOR_RESIDUAL = 0.08, 0.25

Solve = Callable[[Iterable[Numbered]], Generator[Solved, None, None]]


@dataclass(frozen=True)
class Destination:
    """-o and --preview, as they were typed."""

    output: str | None
    preview: bool | None

    @property
    def is_folder(self) -> bool:
        typed = self.output or "."
        return typed.endswith(("/", "\\")) or Path(typed).is_dir() or not Path(typed).suffix

    def paths(self, stem: str, method: str) -> list[Path]:
        """The result, then any preview."""
        result = Path(self.output or ".")
        if self.is_folder:
            result /= f"{stem}.{method}.tif"
        if result.suffix.lower() not in (*formats.ARRAY_ENDINGS, *export.MOVIE_ENDINGS):
            raise ScitoolError(
                f"{result} has no ending that scitool writes. Use .tif, .mat, .h5, .npy, .npz, .mp4 or .gif."
            )
        wants_preview = self.is_folder if self.preview is None else self.preview
        return [result, result.with_suffix(".mp4")] if wants_preview and result.suffix.lower() != ".mp4" else [result]


@dataclass(frozen=True)
class Outcome:
    """What became of one capture. Nothing is written for one that was already done."""

    spec: str
    written: list[Path]
    record: ReconstructionRecord
    may_be_oversmoothed: bool = False  # Texture seems to have been taken for noise.


@dataclass(frozen=True, kw_only=True)
class Reconstruction:
    """The settings that a command's captures share."""

    invocation: Invocation
    profile: Profile
    method: str
    method_options: MethodOptions
    capture_options: CaptureOptions
    destination: Destination
    snapshots: slice
    resume: bool
    workers: int | None
    scheduler: str | None

    def run(self, specs: list[str], finished: Callable[[Outcome], None]) -> None:
        if self.workers and self.scheduler:
            raise ScitoolError("--workers starts a cluster, and --scheduler joins one. Give one of them.")
        stems = captures_named(specs, self.profile)
        if len(stems) > 1 and not self.destination.is_folder:
            raise ScitoolError(f"{len(stems)} captures cannot all go to {self.destination.output}. Give -o a folder.")
        check = OutputCheck(formats.split_spec(spec)[0] for spec in stems)

        def reconstruct(spec: str) -> None:
            outcome = self._run_one(spec, stems[spec], check)
            check.protect(outcome.written)
            finished(outcome)

        raise_for(self.invocation.for_each(list(stems), reconstruct), len(stems), "captures")

    def _run_one(self, spec: str, stem: str, check: OutputCheck) -> Outcome:
        started, force = time.perf_counter(), self.invocation.force
        opened = open_capture(spec, self.profile)
        numbers = snapshot_range(self.snapshots, len(opened.capture), spec)
        settings = methods.choose(self.method, self.method_options, opened.capture.camera)
        outputs = self.destination.paths(stem, settings.name)
        check.protect([*opened.paths, *settings.files])
        is_done = self.resume and not force and all(path.exists() for path in outputs)
        check(outputs, force or is_done)
        preparation = prepare(opened.capture, self.capture_options, settings.models_noise, opened.adjacent_patterns)
        pipeline, recipe = preparation.pipeline, _recipe(opened, settings, preparation, numbers)
        if is_done:
            return Outcome(spec, [], _finished_record(outputs[0], recipe))

        shape = pipeline.snapshot_shape
        times_ms = opened.profile.coding.frame_times_ms(numbers, shape[0])
        spacing = Spacing(times_ms, opened.profile.sensor.pixel_size_um)
        journal = Journal(outputs[0], len(numbers), shape, len(Statistics._fields), spacing)
        with (
            self._solver(pipeline, settings) as (solve, device),  # First, so that a slip in naming it costs nothing.
            self._noting_progress(spec, journal),
            journals.opened(journal, outputs[0], recipe, self.resume, force),
        ):
            check(outputs, force)  # Another run may have finished meanwhile.
            self._announce(spec, settings.name, device, numbers[journal.done :], numbers)
            self._fill(journal, solve, opened.capture.raw, numbers)
            frames, statistics = journal.frames(), [Statistics(*each) for each in journal.statistics]
            totals, troubles = Statistics.total(statistics), Troubles.among(numbers, statistics)
            record = ReconstructionRecord(
                **dict(recipe),
                command=self.invocation.command,
                device=device,
                shape=frames.shape,
                mask_fit=preparation.fit.verdict if preparation.fit else None,
                relative_residual=totals.relative_residual,
                saturated_pixels=int(totals.saturated),
                dead_pixels=pipeline.camera.dead_count,
                solved_by_gap_tv=troubles.solved_by_gap_tv,
                implausible_snapshots=troubles.implausible,
                seconds=round(time.perf_counter() - started, 3),
                frame_times_ms=times_ms,
            )
            _write(outputs, journal, record, force)
        troubles.warn(spec, settings.name, preparation.exposure.is_clipped)
        if totals.relative_residual > _POOR_RESIDUAL and not pipeline.levels.noise_model:
            warn(f"{spec}: the frames explain the measurement poorly. Check {self._suspects(opened.profile)}.")
        # Only the estimate of one level for all pixels is so easily misled.
        is_in_doubt = self.capture_options.noise is None and record.noise > 0 and not record.noise_model
        has_other_cause = preparation.found_fault or bool(troubles.implausible)
        is_large = totals.relative_residual > _LARGE_RESIDUAL
        return Outcome(spec, outputs, record, is_large and is_in_doubt and not has_other_cause)

    @contextmanager
    def _solver(self, pipeline: Pipeline, settings: MethodSettings) -> Iterator[tuple[Solve, str | None]]:
        """What solves a stream of images, and where it runs."""
        if not (self.scheduler or self.workers):
            method = settings.build()
            yield partial(pipeline.run, method), method.device
            return
        try:
            from scitool.reconstruction import cluster
        except ImportError:
            raise ScitoolError(
                '--workers and --scheduler need Dask. Install it with: pip install "dask[distributed]"'
            ) from None
        with cluster.connect(self.scheduler, self.workers) as client:
            yield partial(cluster.run_on, client, pipeline, settings), "a Dask cluster"

    def _announce(self, spec: str, method: str, device: str | None, remaining: range, numbers: range) -> None:
        message = f"{spec}: {method} on {device}" if device else f"{spec}: {method}"
        if remaining != numbers:
            message += f", from snapshot {remaining.start}"
        self.invocation.say(message)

    def _fill(self, journal: Journal, solve: Solve, raw: Stack, numbers: range) -> None:
        """Add the snapshots that the journal lacks."""
        remaining = numbers[journal.done :]
        solved = solve(read_ahead(zip(remaining, raw.span(remaining.start, remaining.stop).frames(), strict=True)))
        bar = tqdm(solved, total=len(numbers), initial=journal.done, unit="snapshot", leave=False, disable=None)
        with closing(solved), bar:
            write_behind(bar, lambda each: journal.append(each.frames, each.statistics))

    @contextmanager
    def _noting_progress(self, spec: str, journal: Journal) -> Iterator[None]:
        try:
            yield
        except BaseException:
            if journal.done:
                self.invocation.say(
                    f"{spec}: stopped after {journal.done} snapshots. Repeat the command with --resume to go on."
                )
            raise

    def _suspects(self, profile: Profile) -> str:
        suspects = ["the mask", "--dark", "--peak"]
        if profile.sensor.pixel_format:
            suspects.insert(0, "the profile's pixel_format")
        if self.method_options.weights:
            suspects.append("--weights")
        return f"{', '.join(suspects)} and --noise"


def snapshot_range(wanted: slice, count: int, subject: str) -> range:
    numbers = range(count)[wanted]
    if not numbers:
        raise ScitoolError(
            f"{subject} has {count} snapshots, and --snapshots selects none. Give a range within 0:{count}."
        )
    if any(end is not None and abs(end) > count for end in (wanted.start, wanted.stop)):
        warn(f"{subject} has only {count} snapshots, so --snapshots selects {numbers.start}:{numbers.stop}.")
    return numbers


def _recipe(opened: OpenedCapture, settings: MethodSettings, preparation: Preparation, numbers: range) -> Recipe:
    files = {path: Fingerprint.of(path) for path in set(opened.paths)}
    camera, levels = preparation.pipeline.camera, preparation.pipeline.levels
    return Recipe(
        inputs={
            role: ArrayFingerprint(**dict(files[each.path]), name=each.name) for role, each in opened.inputs.items()
        },
        method=settings.name,
        settings=settings.describe(),
        profile=opened.profile.stated(),
        bayer=camera.bayer,
        frames_per_snapshot=camera.masks.frames,
        snapshots=(numbers.start, numbers.stop),
        capture_snapshots=len(opened.capture),
        peak=levels.peak,
        noise=levels.noise,
        noise_model=asdict(levels.noise_model) if levels.noise_model else None,
        alignment=asdict(preparation.alignment) if preparation.alignment else None,
    )


def _write(outputs: list[Path], journal: Journal, record: ReconstructionRecord, force: bool) -> None:
    """The result is published last, so the journal stays whole until nothing else can fail."""
    frames = journal.frames()
    with staged(
        *reversed(outputs), force=force, made={outputs[0]: journal.file} if journal.is_in_place else {}
    ) as files:
        for file in files:
            if file == journal.file:
                journal.add_record(record.text())
            elif file.suffix.lower() in export.MOVIE_ENDINGS:
                export.write(file, [export.Panel(frames, spacing=journal.spacing)], export.Look())
            else:
                formats.write_frames(
                    file, "frames", frames.shape, read_ahead(frames.chunks()), record.text(), journal.spacing
                )


def _finished_record(output: Path, recipe: Recipe) -> ReconstructionRecord:
    record = record_of(formats.open_container(output))
    if not isinstance(record, ReconstructionRecord) or first_difference(record, recipe):
        raise ScitoolError(f"{output} already exists, from other inputs or settings. Add --force to replace it.")
    return record
