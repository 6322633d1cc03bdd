"""Captures' files to result files."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tqdm import tqdm

from scitool.camera.profile import Profile
from scitool.camera.stack import Stack
from scitool.core.errors import ScitoolError, warn
from scitool.core.overlap import read_ahead, write_behind
from scitool.io import formats
from scitool.io.captures import open_capture, snapshot_range
from scitool.io.discovery.batches import captures_named
from scitool.io.formats.stored import Spacing
from scitool.io.journal import Journal, first_difference
from scitool.io.outputs import OutputCheck
from scitool.io.records import Recipe, ReconstructionRecord, record_of
from scitool.methods import registry
from scitool.methods.method import MethodOptions, MethodSettings
from scitool.pipeline.preparation import CaptureOptions, prepare
from scitool.pipeline.stream import Numbered, Pipeline, Solved
from scitool.rendering import export
from scitool.workflows.invocation import Invocation, raise_for
from scitool.workflows.results import ResultFiles, recipe_of

_LARGE_RESIDUAL, _POOR_RESIDUAL = 0.08, 0.25

Solve = Callable[[Iterable[Numbered]], Generator[Solved, None, None]]


@dataclass(frozen=True)
class Destination:
    """-o, --preview, --uncertainty and --positions, as they were typed."""

    output: str | None
    preview: bool | None
    uncertainty: Path | None = None
    positions: Path | None = None

    def __post_init__(self) -> None:
        if self.uncertainty and self.uncertainty.suffix.lower() not in formats.ARRAY_ENDINGS:
            raise ScitoolError(f"{self.uncertainty} cannot hold an uncertainty. Use .tif, .mat, .h5, .npy or .npz.")
        if self.positions and self.positions.suffix.lower() != ".csv":
            raise ScitoolError(f"{self.positions} cannot hold positions. Use a name that ends in .csv.")

    @property
    def extras(self) -> list[Path]:
        return [path for path in (self.uncertainty, self.positions) if path]

    @property
    def is_folder(self) -> bool:
        typed = self.output or "."
        return typed.endswith(("/", "\\")) or Path(typed).is_dir() or not Path(typed).suffix

    def paths(self, stem: str, method: str) -> list[Path]:
        """The result, then any others."""
        result = Path(self.output or ".")
        if self.is_folder:
            result /= f"{stem}.{method}.tif"
        if result.suffix.lower() not in (*formats.ARRAY_ENDINGS, *export.MOVIE_ENDINGS):
            raise ScitoolError(
                f"{result} has no ending that scitool writes. Use .tif, .mat, .h5, .npy, .npz, .mp4 or .gif."
            )
        wants_preview = self.is_folder if self.preview is None else self.preview
        previews = [result.with_suffix(".mp4")] if wants_preview and result.suffix.lower() != ".mp4" else []
        if self.uncertainty and self.uncertainty.resolve() == result.resolve():
            raise ScitoolError(f"The frames and their uncertainty cannot both go to {result}. Give two names.")
        return [result, *previews, *self.extras]


@dataclass(frozen=True)
class Outcome:
    """What became of one capture. Nothing is written for one that was already done."""

    spec: str
    written: list[Path]
    record: ReconstructionRecord
    corrections: Sequence[str] = ()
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
        if len(stems) > 1 and self.destination.extras:
            raise ScitoolError(f"{len(stems)} captures cannot share {self.destination.extras[0]}. Name one capture.")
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
        settings = registry.choose(self.method, self.method_options, opened.capture.camera)
        outputs = self.destination.paths(stem, settings.name)
        check.protect([*opened.paths, *settings.files])
        is_done = self.resume and not force and all(path.exists() for path in outputs)
        check(outputs, force or is_done)
        preparation = prepare(opened.capture, self.capture_options, settings.models_noise, opened.adjacent_patterns)
        pipeline, recipe = preparation.pipeline, recipe_of(opened, settings, preparation, numbers)
        if is_done:
            return Outcome(spec, [], _finished_record(outputs[0], recipe))

        shape = pipeline.snapshot_shape
        times_ms = opened.profile.coding.frame_times_ms(numbers, shape[0])
        spacing = Spacing(times_ms, opened.profile.sensor.pixel_size_um)
        files = ResultFiles(outputs, self.destination.uncertainty, len(numbers), shape, spacing)
        journal = files.frames
        with (
            self._solver(pipeline, settings) as (solve, device),  # First, so that a slip in naming it costs nothing.
            self._noting_progress(spec, journal),
            files.opened(recipe, self.resume, force),
        ):
            check(outputs, force)  # Another run may have finished meanwhile.
            self._announce(spec, settings.name, device, numbers[journal.done :], numbers)
            self._fill(files, solve, opened.capture.raw, numbers)
            record, troubles = files.record(recipe, preparation, self.invocation.command, device, started)
            files.publish(record, force)
        troubles.warn(spec, settings.name, preparation.exposure.is_clipped)
        if record.relative_residual > _POOR_RESIDUAL and not pipeline.levels.noise_model:
            warn(f"{spec}: the frames explain the measurement poorly. Check {self._suspects(opened.profile)}.")
        # Only the estimate of one level for all pixels is so easily misled.
        is_in_doubt = self.capture_options.noise is None and record.noise > 0 and not record.noise_model
        has_other_cause = preparation.found_fault or bool(troubles.implausible)
        is_large = record.relative_residual > _LARGE_RESIDUAL
        corrections = preparation.rig.describe() if preparation.rig else []
        return Outcome(spec, outputs, record, corrections, is_large and is_in_doubt and not has_other_cause)

    @contextmanager
    def _solver(self, pipeline: Pipeline, settings: MethodSettings) -> Iterator[tuple[Solve, str | None]]:
        """What solves a stream of images, and where it runs."""
        if not (self.scheduler or self.workers):
            method = settings.build()
            yield partial(pipeline.run, method), method.device
            return
        try:
            from scitool.pipeline import cluster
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

    def _fill(self, files: ResultFiles, solve: Solve, raw: Stack, numbers: range) -> None:
        """Add the snapshots that the journal lacks."""
        remaining = numbers[files.frames.done :]
        solved = solve(read_ahead(zip(remaining, raw.span(remaining.start, remaining.stop).frames(), strict=True)))
        bar = tqdm(solved, total=len(numbers), initial=files.frames.done, unit="snapshot", leave=False, disable=None)
        with closing(solved), bar:
            write_behind(bar, files.append)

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


def _finished_record(output: Path, recipe: Recipe) -> ReconstructionRecord:
    record = record_of(formats.open_container(output))
    if not isinstance(record, ReconstructionRecord) or first_difference(record, recipe):
        raise ScitoolError(f"{output} already exists, from other inputs or settings. Add --force to replace it.")
    return record
