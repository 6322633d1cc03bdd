"""Pictures, videos and reconstructions to depth files."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from tqdm import tqdm

from scitool.camera.stack import Stack
from scitool.core.allocator import reusing_memory
from scitool.core.arrays import Array, Floats
from scitool.core.errors import ScitoolError, warn
from scitool.core.overlap import read_ahead
from scitool.depth.predictor import Picture, Predictor, resized, white_of
from scitool.depth.sidert import SHIPPED
from scitool.io import depth_maps, formats
from scitool.io.discovery.batches import distinct_stems
from scitool.io.discovery.source import open_frames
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

    def pictures(self) -> Iterator[Picture]:
        return (Picture(frame, self.white, self.focal_px) for frame in self.photographs.stack.frames())


@dataclass(frozen=True)
class Outcome:
    """The maps that were written, and the inputs that failed."""

    maps: list[Path]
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
) -> Outcome:
    stems = distinct_stems(photographs_named(specs))
    planned = [path for stem in stems.values() for path in outputs.all_possible(stem)]
    if outputs.movie:
        planned.append(outputs.folder / MOVIE_NAME)
    check_outputs(planned, [formats.split_spec(spec)[0] for spec in stems], invocation.force)
    job = _Job(Predictor(weights, encoder, device), outputs, focal_px, invocation)
    known = " These weights know indoor scenes up to 10 m." if weights.lower() in SHIPPED else ""
    invocation.say(f"{weights} on {job.predictor.device}.{known}")
    job.run(stems)
    if job.guessed:
        warn(
            f"The metres are a guess for {job.guessed} of {len(job.done)} inputs, whose focal length "
            "is unknown. Give --focal-length in pixels, or a --profile with it."
        )
    movie = job.write_movie(outputs.movie) if job.done and outputs.movie else None
    return Outcome([path for path, _ in job.done], movie, job.failed)


@dataclass
class _Job:
    """A run over several inputs, and what has come of it so far."""

    predictor: Predictor
    outputs: Outputs
    focal_px: float | None
    invocation: Invocation
    done: list[tuple[Path, list[float] | None]] = field(default_factory=list)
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
                # Reading it all now also finds any fault before its frames join a batch.
                white = white_of(photographs.stack.frames())
                yield _Opened(spec, stem, photographs, white, self.focal_px or photographs.focal_px)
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

    def _write(self, opened: _Opened, results: Iterator[tuple[Picture, Floats]]) -> None:
        stack = opened.photographs.stack
        focal_px = opened.focal_px or self.predictor.assumed_focal_px(stack.size)
        paths, extras = self.outputs.of(opened.stem), self.outputs.extras(opened.stem, len(stack) > 1)
        record = DepthRecord(
            command=self.invocation.command,
            inputs={"image": Fingerprint.of(formats.split_spec(opened.spec)[0])},
            weights=Fingerprint(**self.predictor.weights.fingerprint),
            device=self.predictor.device,
            focal_length_px=focal_px,
            focal_length_is_a_guess=not opened.focal_px,
            shape=(len(stack), *stack.size),
            frame_times_ms=opened.photographs.times_ms,
        )
        with staged(*paths, *extras.values()) as (tiff, picture_path, *extra_paths):

            def maps() -> Iterator[Array]:
                for number, (picture, metres) in enumerate(results):
                    if number == 0:
                        images.write_picture(picture_path, preview(metres, depth_range([metres])), "depth preview")
                    for ending, path in zip(extras, extra_paths, strict=True):
                        if len(stack) > 1:
                            path.mkdir(exist_ok=True)
                        file = path / f"{number:04}{ending}" if len(stack) > 1 else path
                        if ending == ".ply":
                            depth_maps.write_point_cloud(file, metres, picture.rgb(), focal_px)
                        else:
                            depth_maps.write_millimetres(file, metres)
                    yield metres[None]

            formats.write_frames(tiff, "depth", record.shape, maps(), record.text())
        self.done.append((paths[0], opened.photographs.times_ms))
        self.guessed += not opened.focal_px

    def write_movie(self, look: Look) -> Path:
        """All maps in order, at the first one's size."""
        from scitool.io.formats.video import write_mp4

        def stack_of(path: Path) -> Stack:
            return open_frames(str(path))

        ends: Range = depth_range(metres for path, _ in self.done for metres in stack_of(path).frames())
        size = stack_of(self.done[0][0]).size

        def pictures() -> Iterator[Array]:
            for path, times in self.done:
                for number, metres in enumerate(stack_of(path).frames()):
                    picture = preview(resized(metres, size), ends)
                    if times:
                        stamp_time(picture[: size[0]], times, number)
                    yield picture

        with staged(self.outputs.folder / MOVIE_NAME) as (scratch,):
            write_mp4(scratch, pictures(), look.fps)
        return self.outputs.folder / MOVIE_NAME
