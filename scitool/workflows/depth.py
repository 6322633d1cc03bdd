"""Pictures, videos and reconstructions to depth files."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from tqdm import tqdm

from scitool.core.allocator import reusing_memory
from scitool.core.arrays import Array, Floats
from scitool.core.errors import ScitoolError, warn
from scitool.core.overlap import read_ahead
from scitool.depth.predictor import Picture, Predictor, resized, white_of
from scitool.depth.sidert import SHIPPED
from scitool.io import depth_maps, formats
from scitool.io.discovery.batches import distinct_stems
from scitool.io.discovery.source import Source, open_frames
from scitool.io.formats import images
from scitool.io.outputs import check_outputs, staged
from scitool.io.photographs import Photographs, open_photographs, photographs_named
from scitool.io.records import DepthRecord, Fingerprint
from scitool.rendering.depth_previews import Range, depth_range, preview
from scitool.rendering.export import Look
from scitool.rendering.overlays import stamp_time
from scitool.workflows.invocation import Invocation

MOVIE_NAME = "depth.mp4"


@dataclass(frozen=True, kw_only=True)
class Outputs:
    """Where the maps go, and what goes with them."""

    folder: Path
    png: bool = False
    ply: bool = False
    movie: Look | None = None

    def of(self, stem: str) -> list[Path]:
        """For a sequence, the preview shows the first frame, and the PNG and PLY files go in a folder each."""
        return [self.folder / f"{stem}.tif", self.folder / f"{stem}{depth_maps.PREVIEW_SUFFIX}"]

    def extras(self, stem: str, is_sequence: bool) -> dict[str, Path]:
        wanted = {depth_maps.MILLIMETRE_SUFFIX: self.png, ".ply": self.ply}
        endings = [ending for ending, is_wanted in wanted.items() if is_wanted]
        return {
            ending: self.folder / (stem + (ending.replace(".", "-") if is_sequence else ending)) for ending in endings
        }

    def all_possible(self, stem: str) -> list[Path]:
        return [*self.of(stem), *self.extras(stem, False).values(), *self.extras(stem, True).values()]


@dataclass(frozen=True)
class _Opened:
    """An input that has been read through once."""

    spec: str
    stem: str
    photographs: Photographs
    white: float
    focal_px: float | None
    record: DepthRecord
    force: bool

    def pictures(self) -> Iterator[Picture]:
        return (Picture(frame, self.white, self.focal_px) for frame in self.photographs.stack.frames())


@dataclass(frozen=True)
class Outcome:
    """The maps that were written, and the inputs that failed."""

    maps: list[Path]
    already_done: int
    movie: Path | None
    failed: list[str]


def estimate_depths(
    specs: list[str],
    outputs: Outputs,
    invocation: Invocation,
    *,
    weights: str,
    encoder: Path | None,
    device: str,
    focal_px: float | None,
    resume: bool,
) -> Outcome:
    stems = distinct_stems(photographs_named(specs))
    planned = [path for stem in stems.values() for path in outputs.all_possible(stem)]
    if outputs.movie:
        planned.append(outputs.folder / MOVIE_NAME)
    check_outputs(planned, [formats.split_spec(spec)[0] for spec in stems], invocation.force or resume)
    job = _Job(Predictor(weights, encoder, device), outputs, focal_px, invocation, resume)
    known = " These weights know indoor scenes up to 10 m." if weights.lower() in SHIPPED else ""
    invocation.say(f"{weights} on {job.predictor.device}.{known}")
    job.run(stems)
    if job.guessed:
        warn(
            f"The metres are a guess for {job.guessed} of {len(job.done)} inputs, whose focal length "
            "is unknown. Give --focal-length in pixels, or a --profile with it."
        )
    movie = outputs.folder / MOVIE_NAME
    is_movie_done = resume and movie.exists() and len(job.passed_over) == len(job.done) and not invocation.force
    if job.done and outputs.movie and not is_movie_done:
        job.write_movie([job.done[spec] for spec in stems if spec in job.done], movie, outputs.movie)
    return Outcome(
        maps=[made.path for spec, made in job.done.items() if spec not in job.passed_over],
        already_done=len(job.passed_over),
        movie=movie if job.done and outputs.movie and not is_movie_done else None,
        failed=job.failed,
    )


@dataclass(frozen=True)
class _Made:
    """An input's maps on disk."""

    path: Path
    times_ms: list[float] | None


@dataclass
class _Job:
    """A run over several inputs, and what has come of it so far."""

    predictor: Predictor
    outputs: Outputs
    focal_px: float | None
    invocation: Invocation
    resume: bool
    done: dict[str, _Made] = field(default_factory=dict)
    passed_over: set[str] = field(default_factory=set)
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
                photographs = open_photographs(spec)
                record = self._record(spec, photographs)
                paths = [*self.outputs.of(stem), *self.outputs.extras(stem, len(photographs.stack) > 1).values()]
                is_begun = self.resume and _holds(paths[0], record)
                if is_begun and all(path.exists() for path in paths):
                    self._note(spec, paths[0], record)
                    self.passed_over.add(spec)
                    continue
                force = self.invocation.force or is_begun
                if self.resume and not force and (other := next(filter(Path.exists, paths), None)):
                    raise ScitoolError(
                        f"{other} already exists, from other inputs or settings. Add --force to replace it."
                    )
                # Reading it all now also finds any fault before its frames join a batch.
                white = white_of(photographs.stack.frames())
                yield _Opened(spec, stem, photographs, white, self.focal_px or photographs.focal_px, record, force)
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

        def results() -> Iterator[tuple[Picture, Floats]]:
            for metres in self.predictor.predict(pictures()):
                advance()
                yield waiting.popleft(), metres

        stream = results()
        for opened in group:
            self._write(opened, islice(stream, len(opened.photographs.stack)))

    def _record(self, spec: str, photographs: Photographs) -> DepthRecord:
        stack, known_focal_px = photographs.stack, self.focal_px or photographs.focal_px
        return DepthRecord(
            command=self.invocation.command,
            inputs={"image": Fingerprint.of(formats.split_spec(spec)[0])},
            weights=Fingerprint(**self.predictor.weights.fingerprint),
            device=self.predictor.device,
            focal_length_px=known_focal_px or self.predictor.assumed_focal_px(stack.size),
            focal_length_is_a_guess=not known_focal_px,
            shape=(len(stack), *stack.size),
            frame_times_ms=photographs.times_ms,
        )

    def _note(self, spec: str, path: Path, record: DepthRecord) -> None:
        self.done[spec] = _Made(path, record.frame_times_ms)
        self.guessed += record.focal_length_is_a_guess

    def _write(self, opened: _Opened, results: Iterator[tuple[Picture, Floats]]) -> None:
        stack, record = opened.photographs.stack, opened.record
        paths, extras = self.outputs.of(opened.stem), self.outputs.extras(opened.stem, len(stack) > 1)
        with staged(*paths, *extras.values(), force=opened.force) as (tiff, picture_path, *extra_paths):

            def maps() -> Iterator[Array]:
                for number, (picture, metres) in enumerate(results):
                    if number == 0:
                        images.write_picture(picture_path, preview(metres, depth_range([metres])), "depth preview")
                    for ending, path in zip(extras, extra_paths, strict=True):
                        if len(stack) > 1:
                            path.mkdir(exist_ok=True)
                        file = path / f"{number:04}{ending}" if len(stack) > 1 else path
                        if ending == ".ply":
                            depth_maps.write_point_cloud(file, metres, picture.rgb(), record.focal_length_px)
                        else:
                            depth_maps.write_millimetres(file, metres)
                    yield metres[None]

            formats.write_frames(tiff, "depth", record.shape, maps(), record.text())
        self._note(opened.spec, paths[0], record)

    def write_movie(self, maps: list[_Made], movie: Path, look: Look) -> None:
        """All maps in order, at the first one's size."""
        from scitool.io.formats.video import write_mp4

        ends: Range = depth_range(metres for made in maps for metres in open_frames(str(made.path)).frames())
        size = open_frames(str(maps[0].path)).size

        def pictures() -> Iterator[Array]:
            for made in maps:
                for number, metres in enumerate(open_frames(str(made.path)).frames()):
                    picture = preview(resized(metres, size), ends)
                    if made.times_ms:
                        stamp_time(picture[: size[0]], made.times_ms, number)
                    yield picture

        with staged(movie, force=self.invocation.force) as (scratch,):
            write_mp4(scratch, pictures(), look.fps)


def _holds(path: Path, wanted: DepthRecord) -> bool:
    """Whether a file has the maps of this input, from these weights and this focal length."""
    try:
        found = Source.open(str(path)).record
    except ScitoolError:
        return False

    def essence(record: DepthRecord) -> tuple[object, ...]:
        return record.inputs["image"].sha256, record.weights.sha256, record.focal_length_px, record.shape

    return isinstance(found, DepthRecord) and essence(found) == essence(wanted)
