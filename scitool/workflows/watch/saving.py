"""A result that grows for as long as the folder does, and that can be taken up again, finished or not."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import astuple, replace
from itertools import groupby
from pathlib import Path

from scitool.camera.capture import Capture
from scitool.core.arrays import Floats, as_floats
from scitool.core.errors import ScitoolError, collected_warnings, warn
from scitool.io.discovery.source import Source, open_frames
from scitool.io.formats.folders import members
from scitool.io.formats.stored import Spacing
from scitool.io.hashes import sha256_of_files
from scitool.io.journal import first_difference
from scitool.io.outputs import writing
from scitool.io.records import Recipe, ReconstructionRecord
from scitool.pipeline.live import SAMPLE, LiveSolver
from scitool.pipeline.run import LocalExecutor, Pipeline
from scitool.pipeline.stream import Solved, Statistics
from scitool.pipeline.stretches import Stretch, warnings_of
from scitool.workflows.reconstruct import Outcome
from scitool.workflows.results import ResultFiles, recipe_before_calibration, recipe_of, stretch_from
from scitool.workflows.watch.reading import opened
from scitool.workflows.watch.rig import Rig
from scitool.workflows.watch.settings import Watch
from scitool.workflows.watch.shots import Shot, digest_of
from scitool.workflows.watch.spool import Spool, shot_from

_START_AGAIN = "Choose another output, or give --force in place of --resume."
# These follow the snapshots, so they are no reason to refuse a resume.
_CHANGING = {"snapshots", "capture_snapshots", "exposure_numbers", "peak", "noise", "noise_model", "alignment", "rig"}


class Saving:
    """This class keeps a watched folder's snapshots, solves them in the order of the rig's timeline, and saves them."""

    spool: Spool  # Set on opening.

    def __init__(self, watch: Watch, rig: Rig, pipeline: Pipeline, executor: LocalExecutor) -> None:
        assert watch.destination
        self._watch, self._rig, self._pipeline, self._executor = watch, rig, pipeline, executor
        self._outputs, self._uncertainty = watch.outputs(pipeline.method.name), watch.destination.uncertainty
        stream = pipeline.stream_for(rig.capture, [])
        self._files = ResultFiles(self._outputs, self._uncertainty, None, stream.snapshot_shape, Spacing())
        # A snapshot can change the frames of those in its window, and of a stretch whose sample it is in.
        self._reach = SAMPLE + stream.windows.length
        self._recipe = recipe_before_calibration(rig.profile, pipeline, range(0), rig.inputs)
        self._placed_file = self._files.frames.folder / "placed"
        self._placed = -1  # The last row that came out of turn, and that the journal allows for.
        self._earlier: list[Stretch] = []
        self._solver: LiveSolver | None = None
        self._started = time.perf_counter()

    @property
    def done(self) -> int:
        """Return how many snapshots have their frames in the journal."""
        return self._files.frames.done

    @property
    def stretches(self) -> list[Stretch]:
        """Return the stretches that have been calibrated so far."""
        return self._solver.stretches if self._solver else []

    @property
    def capture(self) -> Capture:
        """Return the snapshots that have been placed, as one capture."""
        capture = self._rig.capture
        return replace(capture, raw=self.spool.stack(self._rig.timeline.rows, capture.raw.label))

    @contextmanager
    def open(self) -> Iterator[None]:
        """Start or resume the result, and keep it locked for the length of the block."""
        watch, journal = self._watch, self._files.frames
        with self._files.opened(self._recipe, watch.resume, watch.invocation.force):
            self.spool = Spool(journal.arrivals, self._rig.capture.raw.size)
            if self.spool.shots and (stored := journal.stored_recipe()):
                self._are_unchanged(self.spool.shots, stored)
            if watch.resume and self._outputs[0].exists():
                self._take_up_finished()
            if self.spool.absent and not self._earlier:
                raise ScitoolError(f"{self._outputs[0]}, which this run adds to, is gone. Bring it back.")
            with suppress(OSError, ValueError):
                self._placed = int(self._placed_file.read_text())
            yield

    def keep(self, shot: Shot, image: Floats) -> None:
        """Put an arrival into the spool. Any thread may call this."""
        with writing(self._outputs[0]):
            self.spool.append(shot, image)

    def place(self, shot: Shot, row: int) -> None:
        """Put a kept shot on the timeline. If it belongs before others, the frames that it changes are dropped."""
        timeline, count = self._rig.timeline, len(self._rig.timeline)
        timeline.fixed = min(self.spool.absent, row)
        if (place := timeline.add(shot, row)) < count and row > self._placed:
            if not self._solver or place < max(self._solver.seen, SAMPLE):
                self._files.keep(min(max(place - self._reach, timeline.fixed), self.done))
                self._solver = None
            self._placed = row
            self._placed_file.write_text(str(row))

    def advance(self, is_complete: bool) -> list[Solved]:
        """Solve and save the next few snapshots, if their frames can be final by now, and return them."""
        if len(self._rig.timeline) < SAMPLE and not is_complete:  # Their numbers may still change.
            return []
        self._solver = self._solver or LiveSolver(
            self._pipeline, self._executor, self.done, self.spool.absent, self._earlier
        )
        solved = self._solver.advance(self.capture, is_complete)
        for each in solved:
            self._files.append(each)
        return solved

    def _images_now(self, shots: list[Shot]) -> Iterator[Floats | None]:
        """Yield what the folder now holds in the place of each shot, or None where that cannot be read."""
        for name, group in groupby(shots, lambda each: each.file):
            left = list(group)[::-1]
            path, sensor = self._watch.folder / name, self._watch.profile.sensor
            with (
                suppress(ScitoolError),
                collected_warnings(),
                opened(path, sensor, self._rig.stored_size, self._rig.picked) as images,
            ):
                while left and left[-1].index < len(images.stack):
                    image = images.image(left[-1].index)
                    left.pop()
                    yield image
            yield from [None] * len(left)

    def _are_unchanged(self, shots: list[Shot], recipe: Recipe) -> bool:
        """Tell whether the folder still holds all these shots, and refuse one with other pixels under their names."""
        is_ring = any(each.version for each in shots)
        may_differ = is_ring and recipe.inputs["measurement"].path == self._recipe.inputs["measurement"].path
        digests = {(each.file, each.index): each.digest for each in shots}
        are_all_there = not is_ring
        for shot, image in zip(shots, self._images_now(shots), strict=True):
            if image is not None and not may_differ and digest_of(image) != digests[shot.file, shot.index]:
                raise ScitoolError(
                    f"{self._watch.folder / shot.file} is not the file of that name that {self._outputs[0]} was begun "
                    f"with, so resuming would mix two captures. {_START_AGAIN}"
                )
            are_all_there &= image is not None
        return are_all_there

    def _take_up_finished(self) -> None:
        """Copy a finished result into the journal, or go on with that copy. The result stays until it is replaced."""
        output = self._outputs[0]
        record = Source.open(str(output)).record
        if not isinstance(record, ReconstructionRecord) or "shots" not in (record.watched or {}):
            raise ScitoolError(f"{output} was not made by this version of `scitool watch`. {_START_AGAIN}")
        assert record.watched
        shots, spool = list(map(shot_from, record.watched["shots"])), self.spool
        if any(each.digest != other.digest for each, other in zip(spool.shots, shots, strict=False)):
            return  # The unfinished run was started with --force, to replace this result.
        if len(spool.shots) < len(shots):
            lasting = record.model_copy(update={key: getattr(self._recipe, key) for key in _CHANGING})
            lasting.inputs["measurement"] = lasting.inputs["measurement"].model_copy(update={"sha256": ""})
            if difference := first_difference(lasting, self._recipe):
                raise ScitoolError(f"{output} had other settings: {difference}. {_START_AGAIN}")
            # The last snapshots were solved without those that follow. If their files are there, they are solved again.
            can_redo = self._are_unchanged(shots, record) and not spool.absent
            self._copy_frames(record, len(shots) - self._reach * can_redo)
            left = shots[len(spool.shots) :]
            for shot, image in zip(left, self._images_now(left) if can_redo else [None] * len(left), strict=True):
                if can_redo and image is None:
                    raise ScitoolError(
                        f"{self._watch.folder / shot.file} went away while it was being read. Bring it back."
                    )
                spool.append(shot, None if image is None else self._rig.cropped(image))
        self._earlier = [stretch_from(each) for each in record.stretches if each.snapshots[0] < spool.absent]

    def _copy_frames(self, record: ReconstructionRecord, stop: int) -> None:
        assert record.watched
        stacks = [open_frames(str(path)) for path in (self._outputs[0], self._uncertainty) if path]
        count, gains = record.frames_per_snapshot, record.frame_gains or [1.0] * record.shape[0]
        for number in range(self.done, stop):
            frames, *errors = (each.read(number * count, (number + 1) * count) for each in stacks)
            own_gains = as_floats(gains[number * count : (number + 1) * count])
            self._files.append(Solved(frames, Statistics(*record.watched["statistics"][number]), own_gains, *errors))

    def publish(self, renamed: dict[tuple[str, int], str], unread: dict[str, str]) -> Outcome:
        """Write the result's files, once all is solved, and give the run's warnings."""
        watch, rig, numbers = self._watch, self._rig, range(self.done)
        shots = [
            replace(each, file=renamed[key], version=0) if (key := (each.file, each.version)) in renamed else each
            for each in rig.timeline.shots
        ]
        files = Counter(each.file for each in shots)
        pipeline = self._pipeline.moved_to(self.capture, self.stretches)
        folder = rig.inputs["measurement"].model_copy(update={"sha256": _hash_of(watch.folder, list(files))})
        recipe = recipe_of(rig.profile, pipeline, numbers, rig.inputs | {"measurement": folder})
        times_ms = rig.capture.timing.frame_times_ms(numbers, recipe.frames_per_snapshot)
        self._files.set_spacing(Spacing(times_ms, rig.profile.sensor.pixel_size_um))
        record, diagnostics = self._files.record(recipe, pipeline, watch.invocation.command, self._started)
        watched = {
            "files": dict(files),
            "missing": sum(rig.timeline.gaps().values()),
            "unread": unread,
            "outputs": [str(path.resolve()) for path in self._outputs],
            "shots": list(map(astuple, shots)),
            "statistics": [list(map(float, each)) for each in diagnostics.statistics.values()],
        }
        record = record.model_copy(update={"watched": watched})
        self._files.publish(record, watch.resume or watch.invocation.force)
        for text in warnings_of(self.stretches, self.done):
            warn(text)
        diagnostics.warn()
        return Outcome(str(watch.folder), self._outputs, record, pipeline.corrections)


def _hash_of(folder: Path, names: list[str]) -> str:
    """Return the hash of these files' bytes, in order. A folder of images gets the one that `reconstruct` gives it."""
    paths = [folder / name for name in names if (folder / name).is_file()]
    with suppress(ScitoolError):  # The camera's software may be moving them away.
        images = members(folder)
        return sha256_of_files(images if set(paths) <= set(images) else paths) if paths else ""
    return ""
