"""Pictures, videos and reconstructions to depth files."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from tqdm import tqdm

from scitool.camera.profile import Sensor
from scitool.core.allocator import reusing_memory
from scitool.core.arrays import Array
from scitool.core.errors import ScitoolError, first_few, warn
from scitool.core.overlap import read_ahead
from scitool.depth.predictor import (
    Estimate,
    Picture,
    Predictor,
    check_focal_length,
    pictures_of,
    resized,
    warn_of_unfamiliar,
    white_of,
)
from scitool.io import depth_maps, formats
from scitool.io.discovery.batches import distinct_stems
from scitool.io.discovery.source import Source, open_frames
from scitool.io.formats import images
from scitool.io.formats.stored import Spacing
from scitool.io.outputs import check_outputs, staged
from scitool.io.photographs import MOVIE_NAME, Photographs, open_photographs, photographs_named
from scitool.io.records import DepthRecord, Fingerprint
from scitool.rendering.depth_previews import Range, depth_range, preview
from scitool.rendering.overlays import stamp_time
from scitool.rendering.panels import Look
from scitool.workflows.invocation import Invocation

_MOST_NAMED = 10  # Inputs, in one warning.


@dataclass(frozen=True, kw_only=True)
class Outputs:
    """These say where the maps go, and which other files go with them."""

    folder: Path
    png: bool = False
    ply: bool = False
    movie: Look | None = None

    def of(self, stem: str) -> list[Path]:
        """Return the paths of an input's map and its preview. A sequence's preview shows its first frame."""
        return [self.folder / f"{stem}.tif", self.folder / f"{stem}{depth_maps.PREVIEW_SUFFIX}"]

    def extras(self, stem: str, is_sequence: bool) -> dict[str, Path]:
        """Return the paths of an input's PNG and PLY outputs by ending. For a sequence, each is a folder."""
        wanted = {depth_maps.MILLIMETRE_SUFFIX: self.png, ".ply": self.ply}
        endings = [ending for ending, is_wanted in wanted.items() if is_wanted]
        return {
            ending: self.folder / (stem + (ending.replace(".", "-") if is_sequence else ending)) for ending in endings
        }

    def all_possible(self, stem: str) -> list[Path]:
        """Return every path that an input may be written to, before it is known to be a picture or a sequence."""
        return [*self.of(stem), *self.extras(stem, False).values(), *self.extras(stem, True).values()]


@dataclass(frozen=True, kw_only=True)
class DepthOptions:
    """These are the user's choices for the network and the camera."""

    weights: str
    encoder: Path | None
    device: str
    precision: str
    focal_px: float | None
    sensor: Sensor
    scenery: str | None
    steady: bool


@dataclass(frozen=True)
class _Opened:
    """This is an input that has been read through once."""

    spec: str
    stem: str
    photographs: Photographs
    white: float
    focal_px: float | None
    record: DepthRecord
    force: bool

    def pictures(self) -> Iterator[Picture]:
        return pictures_of(self.photographs.stack, self.white, self.focal_px, self.record.steadied)


@dataclass(frozen=True)
class Outcome:
    """The outcome lists the maps that were written, and the inputs that failed."""

    maps: list[Path]
    already_done: int
    movie: Path | None
    failed: list[str]
    sceneries: Counter[str]  # How many inputs were taken for each.
    steadied: int


def estimate_depths(
    specs: list[str], outputs: Outputs, invocation: Invocation, options: DepthOptions, *, resume: bool
) -> Outcome:
    """Write the depth of each input. One that cannot be read is reported, and the others go on.

    With `resume`, inputs whose maps came from the same file, weights and settings are skipped.
    """
    stems = distinct_stems(photographs_named(specs))
    planned = [path for stem in stems.values() for path in outputs.all_possible(stem)]
    if outputs.movie:
        planned.append(outputs.folder / MOVIE_NAME)
    check_outputs(planned, [formats.split_spec(spec)[0] for spec in stems], invocation.force or resume)
    predictor = Predictor(options.weights, options.encoder, options.device, options.precision)
    job = _Job(predictor, outputs, options, invocation, resume)
    invocation.say(f"{options.weights} on {predictor.device}.")
    job.run(stems)
    if unfamiliar := [spec for spec, written in job.done.items() if written.is_unfamiliar]:
        subject = first_few(unfamiliar, _MOST_NAMED)
        warn_of_unfamiliar(f"{subject} are" if len(unfamiliar) > 1 else f"{subject} is")
    if job.guessed:
        warn(
            f"The metres are a guess for {job.guessed} of {len(job.done)} inputs, whose focal length "
            "is unknown. Give --focal-length in pixels, or a --profile with it."
        )
    movie = outputs.folder / MOVIE_NAME
    is_movie_done = resume and movie.exists() and len(job.skipped) == len(job.done) and not invocation.force
    if job.done and outputs.movie and not is_movie_done:
        job.write_movie([job.done[spec] for spec in stems if spec in job.done], movie, outputs.movie)
    return Outcome(
        maps=[written.path for spec, written in job.done.items() if spec not in job.skipped],
        already_done=len(job.skipped),
        movie=movie if job.done and outputs.movie and not is_movie_done else None,
        failed=job.failed,
        sceneries=Counter(written.record.sceneries[0] for written in job.done.values() if written.record.sceneries),
        steadied=sum(written.record.steadied for written in job.done.values()),
    )


@dataclass(frozen=True)
class _Written:
    """These are an input's maps on disk."""

    path: Path
    record: DepthRecord

    @property
    def is_unfamiliar(self) -> bool:
        return 2 * self.record.unfamiliar_frames >= self.record.shape[0]


@dataclass
class _Job:
    """A job is a run over several inputs, with what has come of it so far."""

    predictor: Predictor
    outputs: Outputs
    options: DepthOptions
    invocation: Invocation
    resume: bool
    done: dict[str, _Written] = field(default_factory=dict)
    skipped: set[str] = field(default_factory=set)
    failed: list[str] = field(default_factory=list)
    guessed: int = 0

    @reusing_memory()
    def run(self, stems: dict[str, str]) -> None:
        readable = self._open_each(stems)
        with tqdm(total=len(stems), unit="image", leave=False, disable=None) as bar:
            # Several inputs are open at once, so that single pictures can share a batch.
            while group := list(islice(readable, self.predictor.batch_size)):
                bar.total += sum(len(each.photographs.stack) - 1 for each in group)
                self._run_group(group, bar.update)

    def _open_each(self, stems: dict[str, str]) -> Iterator[_Opened]:
        for spec, stem in stems.items():
            try:
                photographs = open_photographs(spec, self.options.sensor)
                record = self._record(spec, photographs)
                paths = [*self.outputs.of(stem), *self.outputs.extras(stem, len(photographs.stack) > 1).values()]
                begun = _record_like(record, paths[0]) if self.resume else None
                if begun and all(path.exists() for path in paths):
                    self._note(spec, paths[0], begun)
                    self.skipped.add(spec)
                    continue
                force = self.invocation.force or bool(begun)
                if self.resume and not force and (other := next(filter(Path.exists, paths), None)):
                    raise ScitoolError(
                        f"{other} already exists, from other inputs or settings. Add --force to replace it."
                    )
                # Reading it all now also finds any fault before its frames join a batch.
                white = white_of(photographs.stack.frames())
                yield _Opened(spec, stem, photographs, white, record.focal_length_px or None, record, force)
            except ScitoolError as error:
                if len(stems) == 1:
                    raise
                self.invocation.complain(error)
                self.failed.append(spec)

    def _run_group(self, group: list[_Opened], advance: Callable[[], object]) -> None:
        waiting: deque[Picture] = deque()

        def pictures() -> Iterator[Picture]:
            for picture in read_ahead(chain.from_iterable(each.pictures() for each in group)):
                waiting.append(picture)
                yield picture

        def results() -> Iterator[tuple[Picture, Estimate]]:
            for estimate in self.predictor.predict(pictures(), self.options.scenery):
                advance()
                yield waiting.popleft(), estimate

        stream = results()
        for opened in group:
            self._write(opened, islice(stream, len(opened.photographs.stack)))

    def _record(self, spec: str, photographs: Photographs) -> DepthRecord:
        """Return an input's record as far as it is known before the work. An unknown focal length is 0."""
        stack, known_focal_px = photographs.stack, self.options.focal_px or photographs.focal_px
        if known_focal_px:
            check_focal_length(known_focal_px, stack.size, spec)
        return DepthRecord(
            command=self.invocation.command,
            inputs={"image": Fingerprint.of(formats.split_spec(spec)[0])},
            weights=Fingerprint(**self.predictor.weights.fingerprint),
            device=self.predictor.device,
            focal_length_px=known_focal_px or 0,
            precision=self.predictor.precision,
            steadied=self.options.steady and len(stack) > 1,
            scenery_given=self.options.scenery,
            focal_length_is_a_guess=not known_focal_px,
            shape=(len(stack), *stack.size),
            frame_times_ms=photographs.times_ms,
        )

    def _note(self, spec: str, path: Path, record: DepthRecord) -> None:
        self.done[spec] = _Written(path, record)
        self.guessed += record.focal_length_is_a_guess

    def _write(self, opened: _Opened, results: Iterator[tuple[Picture, Estimate]]) -> None:
        stack, record, sceneries = opened.photographs.stack, opened.record, Counter[str]()
        paths, extras = self.outputs.of(opened.stem), self.outputs.extras(opened.stem, len(stack) > 1)
        with staged(*paths, *extras.values(), force=opened.force) as (tiff, picture_path, *extra_paths):
            start, unfamiliar = formats.reserve_frames(tiff, "depth", record.shape, Spacing(record.frame_times_ms)), 0
            with tiff.open("rb+") as maps:
                maps.seek(start)
                for number, (picture, estimate) in enumerate(results):
                    maps.write(estimate.metres.data)
                    sceneries[estimate.scenery] += 1
                    unfamiliar += estimate.is_unfamiliar
                    if number == 0:
                        record = record.model_copy(update={"focal_length_px": estimate.focal_px})
                        shown = preview(estimate.metres, depth_range([estimate.metres]))
                        images.write_picture(picture_path, shown, "depth preview")
                    for ending, path in zip(extras, extra_paths, strict=True):
                        _write_extra(path / f"{number:04}{ending}" if len(stack) > 1 else path, picture, estimate)
            found = {
                "sceneries": [name for name, _ in sceneries.most_common() if name],
                "unfamiliar_frames": unfamiliar,
            }
            record = record.model_copy(update=found)
            formats.add_record(tiff, record.text())
        self._note(opened.spec, paths[0], record)

    def write_movie(self, maps: list[_Written], movie: Path, look: Look) -> None:
        """Write all maps in order as a movie, at the first one's size."""
        from scitool.io.formats.video import write_mp4

        ends: Range = depth_range(metres for written in maps for metres in open_frames(str(written.path)).frames())
        size = open_frames(str(maps[0].path)).size

        def pictures() -> Iterator[Array]:
            for written in maps:
                for number, metres in enumerate(open_frames(str(written.path)).frames()):
                    picture = preview(resized(metres, size), ends)
                    if written.record.frame_times_ms:
                        stamp_time(picture[: size[0]], written.record.frame_times_ms, number)
                    yield picture

        with staged(movie, force=self.invocation.force) as (scratch,):
            write_mp4(scratch, pictures(), look.fps)


def _write_extra(path: Path, picture: Picture, estimate: Estimate) -> None:
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".ply":
        depth_maps.write_point_cloud(path, estimate.metres, picture.rgb(), estimate.focal_px)
    else:
        depth_maps.write_millimetres(path, estimate.metres)


def _record_like(wanted: DepthRecord, path: Path) -> DepthRecord | None:
    """Return a file's record if it has the maps of this input, from these weights and settings."""
    try:
        found = Source.open(str(path)).record
    except ScitoolError:
        return None

    def deciding(record: DepthRecord) -> tuple[object, ...]:
        focal_px = None if record.focal_length_is_a_guess else record.focal_length_px
        settings = focal_px, record.steadied, record.scenery_given
        return record.inputs["image"].sha256, record.weights.sha256, record.shape, settings

    return found if isinstance(found, DepthRecord) and deciding(found) == deciding(wanted) else None
