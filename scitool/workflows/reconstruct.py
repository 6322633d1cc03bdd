"""The workflow of `reconstruct`: open each capture, run the pipeline on it, and write the result files."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from scitool.camera.profile import Profile
from scitool.core.errors import ScitoolError
from scitool.core.overlap import write_behind
from scitool.io import formats
from scitool.io.captures import open_capture, snapshot_range
from scitool.io.discovery.batches import captures_named
from scitool.io.formats.stored import Spacing
from scitool.io.journal import Journal, first_difference
from scitool.io.outputs import OutputCheck
from scitool.io.records import Recipe, ReconstructionRecord, record_of
from scitool.pipeline.run import Pipeline
from scitool.pipeline.settings import Settings
from scitool.rendering import export
from scitool.workflows.invocation import Invocation, raise_for
from scitool.workflows.results import ResultFiles, fingerprints_of, recipe_of


@dataclass(frozen=True)
class Destination:
    """A destination holds -o, --preview, --uncertainty and --positions as typed, and turns them into paths."""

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
        """Return the files that were asked for besides the frames and their preview."""
        return [path for path in (self.uncertainty, self.positions) if path]

    @property
    def is_folder(self) -> bool:
        """Tell whether -o names a folder, in which the result gets its default name."""
        typed = self.output or "."
        return typed.endswith(("/", "\\")) or Path(typed).is_dir() or not Path(typed).suffix

    def paths(self, stem: str, method: str) -> list[Path]:
        """Return the paths to write for one capture, with that of the frames first."""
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
    """An outcome says what became of one capture. Nothing is written for one that was already done."""

    spec: str
    written: list[Path]
    record: ReconstructionRecord
    corrections: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Reconstruction:
    """A reconstruction job solves any number of captures with the same profile and settings."""

    invocation: Invocation
    profile: Profile
    settings: Settings
    destination: Destination
    snapshots: slice
    resume: bool

    def run(self, specs: list[str], finished: Callable[[Outcome], None]) -> None:
        """Reconstruct each capture in turn, and pass its outcome to `finished`."""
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
        pipeline = Pipeline(opened.capture, self.settings)
        outputs = self.destination.paths(stem, pipeline.method.name)
        check.protect([*opened.paths, *pipeline.method.files])
        is_done = self.resume and not force and all(path.exists() for path in outputs)
        check(outputs, force or is_done)
        with pipeline:  # First, so that a slip in naming a device or a cluster costs no progress.
            recipe = recipe_of(opened.profile, pipeline, numbers, fingerprints_of(opened))
            if is_done:
                return Outcome(spec, [], _finished_record(outputs[0], recipe))
            shape = pipeline.stream.snapshot_shape
            times_ms = opened.capture.timing.frame_times_ms(numbers, shape[0])
            spacing = Spacing(times_ms, opened.profile.sensor.pixel_size_um)
            files = ResultFiles(outputs, self.destination.uncertainty, len(numbers), shape, spacing)
            with self._noting_progress(spec, files.frames), files.opened(recipe, self.resume, force):
                check(outputs, force)  # Another run may have finished meanwhile.
                self._solve_remaining(spec, pipeline, files, numbers)
                record, diagnostics = files.record(recipe, pipeline, self.invocation.command, started)
                files.publish(record, force)
        diagnostics.warn(spec)
        return Outcome(spec, outputs, record, pipeline.corrections)

    def _solve_remaining(self, spec: str, pipeline: Pipeline, files: ResultFiles, numbers: range) -> None:
        """Solve the snapshots that the journal lacks, and add them to it."""
        done = files.frames.done
        place = "a Dask cluster" if self.settings.workers or self.settings.scheduler else pipeline.executor.device
        message = f"{spec}: {pipeline.method.name}" + (f" on {place}" if place else "")
        self.invocation.say(f"{message}, from snapshot {numbers.start + done}" if done else message)
        solved = pipeline.solve(numbers[done:])
        with (
            closing(solved),
            tqdm(solved, total=len(numbers), initial=done, unit="snapshot", leave=False, disable=None) as bar,
        ):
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


def _finished_record(output: Path, recipe: Recipe) -> ReconstructionRecord:
    record = record_of(formats.open_container(output))
    if not isinstance(record, ReconstructionRecord) or first_difference(record, recipe):
        raise ScitoolError(f"{output} already exists, from other inputs or settings. Add --force to replace it.")
    return record
