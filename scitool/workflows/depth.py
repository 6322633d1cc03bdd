"""Pictures, videos and reconstructions to depth files."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

import numpy as np
from tqdm import tqdm

from scitool.camera.profile import Sensor
from scitool.core.allocator import reusing_memory
from scitool.core.arrays import Array
from scitool.core.errors import ScitoolError, warn
from scitool.core.overlap import read_ahead
from scitool.depth.distances import Distance
from scitool.depth.findings import Tally, warn_of
from scitool.depth.pictures import Footage, Picture, check_focal_length, resized
from scitool.depth.predictor import Estimate, Predictor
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
    distances: tuple[Distance, ...]


@dataclass(frozen=True)
class _Opened:
    """This is an input that has been read through once."""

    spec: str
    stem: str
    footage: Footage
    record: DepthRecord
    force: bool


@dataclass(frozen=True)
class Outcome:
    """The outcome lists the maps that were written, and the inputs that failed."""

    maps: list[Path]
    already_done: int
    movie: Path | None
    failed: list[str]
    records: dict[str, DepthRecord]  # Of each input that has maps.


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
    records = {spec: written.record for spec, written in job.done.items()}
    warn_of({spec: (each, each.shape[0]) for spec, each in records.items()}, predictor.network, options.distances)
    _warn_of_focal_length(list(records.values()), outputs)
    movie = outputs.folder / MOVIE_NAME
    is_movie_done = resume and movie.exists() and len(job.skipped) == len(job.done) and not invocation.force
    if job.done and outputs.movie and not is_movie_done:
        job.write_movie([job.done[spec] for spec in stems if spec in job.done], movie, outputs.movie)
    return Outcome(
        maps=[written.path for spec, written in job.done.items() if spec not in job.skipped],
        already_done=len(job.skipped),
        movie=movie if job.done and outputs.movie and not is_movie_done else None,
        failed=job.failed,
        records=records,
    )


def _warn_of_focal_length(records: list[DepthRecord], outputs: Outputs) -> None:
    """Name what rests on a guessed focal length: SideRT's metres unless fitted or relative, and any point cloud."""
    guessed = [each for each in records if each.focal_length_is_a_guess]
    unfitted = [each for each in guessed if not each.distance_fit and each.relative_frames != [(0, each.shape[0])]]
    if in_metres := [each for each in unfitted if not each.published_model]:
        subject, count = "The metres are", len(in_metres)
    elif guessed and outputs.ply:
        subject, count = "A point cloud's width and height are", len(guessed)
    else:
        return
    warn(
        f"{subject} a guess for {count} of {len(records)} inputs, whose focal length is unknown. "
        "Give --focal-length in pixels, or a --profile with it."
    )


@dataclass(frozen=True)
class _Written:
    """These are an input's maps on disk."""

    path: Path
    record: DepthRecord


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

    @reusing_memory()
    def run(self, stems: dict[str, str]) -> None:
        readable = self._open_each(stems)
        with tqdm(total=len(stems), unit="image", leave=False, disable=None) as bar:
            # Several inputs are open at once, so that single pictures can share a batch.
            while group := list(islice(readable, self.predictor.network.batch_size)):
                bar.total += sum(len(each.footage.stack) - 1 for each in group)
                self._run_group(group, bar.update)

    def _open_each(self, stems: dict[str, str]) -> Iterator[_Opened]:
        for spec, stem in stems.items():
            try:
                photographs = open_photographs(spec, self.options.sensor)
                record = self._record(spec, photographs)
                paths = [*self.outputs.of(stem), *self.outputs.extras(stem, len(photographs.stack) > 1).values()]
                begun = _record_like(record, paths[0]) if self.resume else None
                if begun and all(path.exists() for path in paths):
                    self.done[spec] = _Written(paths[0], begun)
                    self.skipped.add(spec)
                    continue
                force = self.invocation.force or bool(begun)
                if self.resume and not force and (other := next(filter(Path.exists, paths), None)):
                    raise ScitoolError(
                        f"{other} already exists, from other inputs or settings. Add --force to replace it."
                    )
                # Reading it all now also finds any fault before its frames join a batch.
                footage = Footage.of(photographs.stack, record.focal_length_px or None, self.options.distances)
                yield _Opened(spec, stem, footage, record, force)
            except ScitoolError as error:
                if len(stems) == 1:
                    raise
                self.invocation.complain(error)
                self.failed.append(spec)

    def _run_group(self, group: list[_Opened], advance: Callable[[], object]) -> None:
        waiting: deque[Picture] = deque()

        def pictures() -> Iterator[Picture]:
            for picture in read_ahead(chain.from_iterable(each.footage.pictures() for each in group)):
                waiting.append(picture)
                yield picture

        def results() -> Iterator[tuple[Picture, Estimate]]:
            options = self.options
            for estimate in self.predictor.predict(pictures(), options.scenery, options.steady, options.distances):
                advance()
                yield waiting.popleft(), estimate

        stream = results()
        for opened in group:
            self._write(opened, islice(stream, len(opened.footage.stack)))

    def _record(self, spec: str, photographs: Photographs) -> DepthRecord:
        """Return an input's record as far as it is known before the work. An unknown focal length is 0."""
        stack, known_focal_px = photographs.stack, self.options.focal_px or photographs.focal_px
        if known_focal_px:
            check_focal_length(known_focal_px, stack.size, spec)
        return DepthRecord(
            command=self.invocation.command,
            inputs={"image": Fingerprint.of(formats.split_spec(spec)[0])},
            weights=Fingerprint(**self.predictor.network.fingerprint),
            published_model=self.predictor.network.published_name,
            model_output=self.predictor.network.output,
            device=self.predictor.device,
            focal_length_px=known_focal_px or 0,
            precision=self.predictor.network.precision,
            steadied=self.options.steady and len(stack) > 1,
            scenery_given=self.options.scenery,
            distances=list(self.options.distances),
            focal_length_is_a_guess=not known_focal_px,
            shape=(len(stack), *stack.size),
            frame_times_ms=photographs.times_ms,
        )

    def _write(self, opened: _Opened, results: Iterator[tuple[Picture, Estimate]]) -> None:
        record, tally, is_sequence = opened.record, Tally(), len(opened.footage.stack) > 1
        paths, extras = self.outputs.of(opened.stem), self.outputs.extras(opened.stem, is_sequence)
        with staged(*paths, *extras.values(), force=opened.force) as (tiff, picture_path, *extra_paths):
            start = formats.reserve_frames(tiff, "depth", record.shape, Spacing(record.frame_times_ms))
            with tiff.open("rb+") as maps:
                maps.seek(start)
                for number, (picture, estimate) in enumerate(results):
                    maps.write(estimate.depth.data)
                    tally.add(estimate)
                    if number == 0:
                        record = record.model_copy(update={"focal_length_px": estimate.focal_px})
                        shown = preview(estimate.depth, depth_range([estimate.depth]), estimate.is_relative)
                        images.write_picture(picture_path, shown, "depth preview")
                    for ending, path in zip(extras, extra_paths, strict=True):
                        _write_extra(path / f"{number:04}{ending}" if is_sequence else path, picture, estimate)
            record = record.model_copy(update={**dict(tally.findings()), "scene": opened.footage.scene})
            formats.add_record(tiff, record.text())
        self.done[opened.spec] = _Written(paths[0], record)

    def write_movie(self, maps: list[_Written], movie: Path, look: Look) -> None:
        """Write all maps in order as a movie, at the first one's size."""
        from scitool.io.formats.video import write_mp4

        ends: Range = depth_range(depth for written in maps for depth in depth_maps.read_maps(written.path))
        size = open_frames(str(maps[0].path)).size

        def pictures() -> Iterator[Array]:
            for written in maps:
                for number, depth in enumerate(depth_maps.read_maps(written.path)):
                    picture = preview(resized(depth, size), ends, written.record.is_relative(number))
                    if written.record.frame_times_ms:
                        stamp_time(picture[: size[0]], written.record.frame_times_ms, number)
                    yield picture

        with staged(movie, force=self.invocation.force) as (scratch,):
            write_mp4(scratch, pictures(), look.fps)


def _write_extra(path: Path, picture: Picture, estimate: Estimate) -> None:
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".ply":
        scene = picture.scene.slices if picture.scene else np.s_[:, :]
        depth, rgb = estimate.depth[scene], picture.rgb()[scene]
        depth_maps.write_point_cloud(path, depth, rgb, estimate.focal_px, estimate.is_relative)
    else:
        depth_maps.write_millimetres(path, estimate.depth, estimate.is_relative)


def _record_like(wanted: DepthRecord, path: Path) -> DepthRecord | None:
    """Return a file's record if it has the maps of this input, from this version, weights and settings."""
    try:
        found = Source.open(str(path)).record
    except ScitoolError:
        return None

    def deciding(record: DepthRecord) -> tuple[object, ...]:
        focal_px = None if record.focal_length_is_a_guess else record.focal_length_px
        settings = focal_px, record.steadied, record.scenery_given, record.distances
        return record.scitool_version, record.inputs["image"].sha256, record.weights.sha256, record.shape, settings

    return found if isinstance(found, DepthRecord) and deciding(found) == deciding(wanted) else None
