"""An unfinished result: a hidden folder beside the output that holds each snapshot's frames as they are solved.

Where the output's format allows, the frames go straight into a file of that format, which at the end only needs its
record and its name. Each snapshot also gets an entry with a checksum, so that one that was cut off is recognised.
"""

import json
import math
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from scitool.camera.stack import Stack
from scitool.core.arrays import Array, Floats, as_floats
from scitool.core.errors import ScitoolError
from scitool.io import formats, scratch
from scitool.io.formats import images
from scitool.io.formats.stored import UNSPACED, Spacing
from scitool.io.outputs import writing
from scitool.io.records import Recipe


class Journal:
    """A journal holds the frames and statistics of the snapshots that are done. Their total may be unknown."""

    def __init__(
        self,
        output: Path,
        snapshots: int | None,
        snapshot_shape: tuple[int, ...],
        statistics: int,
        spacing: Spacing = UNSPACED,
    ) -> None:
        self.folder = output.with_name(f".{output.name[:50]}.{scratch.short_name(output)}.unfinished")
        self.is_in_place, self.spacing = snapshots is not None and formats.is_fillable(output, snapshot_shape), spacing
        ending = f".ome{output.suffix}" if images.is_ome(output) else output.suffix
        self.file = self.folder / (f"frames{ending}" if self.is_in_place else "frames")
        self.statistics: list[Sequence[float]] = []
        self._shape = ((snapshots or 0) * snapshot_shape[0], *snapshot_shape[1:])
        self._per_snapshot, self._snapshot_bytes = snapshot_shape[0], 4 * math.prod(snapshot_shape)
        self._entry = np.dtype([("statistics", "<f8", statistics), ("crc", "<u4")])
        self._entries, self._job, self._head = (self.folder / name for name in ("entries", "job.json", "head"))
        self.arrivals = self.folder / "arrivals"  # `watch` lists here what it has read, solved or not.
        self._start = self._length = 0

    @property
    def done(self) -> int:
        """This is the number of snapshots that the journal holds."""
        return len(self.statistics)

    @property
    def has_progress(self) -> bool:
        """This is true if an earlier run left at least part of a snapshot's entry, or kept a camera's image."""
        return any(path.exists() and path.stat().st_size > 0 for path in (self._entries, self.arrivals))

    def begin(self, recipe: Recipe) -> None:
        """Start an empty journal for a run with this recipe."""
        scratch.empty(self.folder)
        self._start = formats.reserve_frames(self.file, "frames", self._shape, self.spacing) if self.is_in_place else 0
        with self.file.open("ab+") as file:
            self._length = max(file.tell(), self._start + 4 * math.prod(self._shape))
            file.seek(0)
            self._head.write_bytes(file.read(self._start))
        self._job.write_text(
            json.dumps(recipe.model_dump(mode="json") | {"start": self._start, "length": self._length})
        )

    def stored_recipe(self) -> Recipe | None:
        """Return the recipe of the run that began the journal, or None if it cannot be read."""
        try:
            return Recipe.model_validate(json.loads(self._job.read_text()))
        except (FileNotFoundError, ValueError):
            return None

    def recover(self) -> None:
        """Take up an earlier run's snapshots, as far as their checksums hold."""
        job = json.loads(self._job.read_text())
        self._start, self._length = job["start"], job["length"]
        with self._entries.open("rb+") as entries, self.file.open("rb") as frames:
            frames.seek(self._start)
            while len(data := entries.read(self._entry.itemsize)) == self._entry.itemsize:
                entry = np.frombuffer(data, self._entry)[0]
                if zlib.crc32(data[:-4], zlib.crc32(frames.read(self._snapshot_bytes))) != entry["crc"]:
                    break
                self.statistics.append(entry["statistics"].tolist())
            entries.truncate(self.done * self._entry.itemsize)

    def keep(self, count: int) -> None:
        """Forget all snapshots after the first few."""
        del self.statistics[count:]
        with self._entries.open("ab") as entries:
            entries.truncate(count * self._entry.itemsize)

    def append(self, frames: Floats, statistics: Sequence[float]) -> None:
        """Add the next snapshot's frames and statistics."""
        values, numbers = as_floats(frames).data, np.asarray(statistics, "<f8").tobytes()
        with self.file.open("rb+") as file:
            file.seek(self._start + self.done * self._snapshot_bytes)
            file.write(values)
        with self._entries.open("ab") as entries:
            entries.write(numbers + zlib.crc32(numbers, zlib.crc32(values)).to_bytes(4, "little"))
        self.statistics.append(statistics)

    def frames(self) -> Stack:
        """Return the frames of the snapshots that are done."""
        frame_shape = self._shape[1:]

        def fetch(start: int, stop: int) -> Array:
            values = math.prod(frame_shape)
            frames = np.fromfile(
                self.file, np.float32, (stop - start) * values, offset=self._start + 4 * start * values
            )
            return frames.reshape(-1, *frame_shape)

        return Stack(str(self.folder), (self.done * self._per_snapshot, *frame_shape), fetch)

    def add_record(self, record: str) -> None:
        """Add the record to a file that was filled in place, first undoing what an earlier attempt left of one."""
        with self.file.open("rb+") as file:
            file.write(self._head.read_bytes())
            file.truncate(self._length)
        formats.add_record(self.file, record)


@contextmanager
def opened(journal: Journal, output: Path, recipe: Recipe, resume: bool, force: bool) -> Iterator[None]:
    """Start or resume a journal, and hold its lock. Only success, or `force` without `resume`, deletes progress."""
    with writing(output), scratch.locked(journal.folder, output):
        try:
            if journal.has_progress and resume:
                _check_resumable(journal, output, recipe)
                journal.recover()
            elif journal.has_progress and not force:
                raise ScitoolError(
                    f"A run of {output} was left unfinished. Add --resume to continue it, or --force to start again."
                )
            else:
                journal.begin(recipe)
            yield
        except BaseException:
            if not journal.has_progress:
                scratch.empty(journal.folder)
            raise
        scratch.empty(journal.folder)


def _check_resumable(journal: Journal, output: Path, recipe: Recipe) -> None:
    again = "start again with --force in place of --resume"
    stored = journal.stored_recipe()
    if stored and (difference := first_difference(stored, recipe)):
        raise ScitoolError(
            f"The unfinished run of {output} had other inputs or settings: {difference}. "
            f"Repeat its command with --resume, or {again}."
        )
    if not (stored and journal.file.exists()):
        raise ScitoolError(f"The unfinished run in {journal.folder} is damaged. Restore that folder, or {again}.")


def first_difference(before: Recipe, now: Recipe) -> str | None:
    """Describe the first difference between two recipes, if there is any. A file that has only moved is none."""
    return _first_difference(
        *(each.model_dump(mode="json", include=set(Recipe.model_fields)) for each in (before, now))
    )


def _first_difference(before: dict[str, Any], now: dict[str, Any]) -> str | None:
    for key, value in (dict.fromkeys(before) | now).items():
        earlier = before.get(key)
        if isinstance(value, dict) and isinstance(earlier, dict):
            if inner := _first_difference(earlier, value):
                return f"{key} {inner}"
        elif not _is_same(earlier, value) and key != "path":
            return "has changed" if key == "sha256" else f"{key} was {earlier}, not {value}"
    return None


def _is_same(before: Any, now: Any) -> bool:
    """Return whether two values are equal but for rounding, since another processor rounds an estimate differently."""
    if isinstance(before, list) and isinstance(now, list):
        return len(before) == len(now) and all(map(_is_same, before, now))
    if isinstance(before, float) and isinstance(now, float):
        return math.isclose(before, now, rel_tol=1e-4)
    return bool(before == now)
