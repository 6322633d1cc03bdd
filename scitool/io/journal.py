"""An unfinished result: a hidden folder beside the output that holds each snapshot's frames as they are solved."""

import json
import math
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from scitool.camera.stack import Stack
from scitool.core.arrays import Array, Floats
from scitool.core.errors import MethodError, ScitoolError, UnfinishedError, is_out_of_memory
from scitool.io.outputs import writing
from scitool.io.records import Recipe


class Journal:
    """Each entry is a snapshot's frames, its statistics and a checksum, so one that was cut off is recognised."""

    def __init__(self, folder: Path, snapshot_shape: tuple[int, ...], statistics: int) -> None:
        self.folder = folder
        self._path = folder / "entries"
        self._entry = np.dtype([("frames", "<f4", snapshot_shape), ("statistics", "<f8", statistics), ("crc", "<u4")])
        self._shape = snapshot_shape
        self.done = 0
        self.statistics: list[Sequence[float]] = []  # Each snapshot's.

    def recover(self) -> None:
        with self._path.open("ab+") as file:
            file.seek(0)
            while len(data := file.read(self._entry.itemsize)) == self._entry.itemsize:
                entry = np.frombuffer(data, self._entry)[0]
                if zlib.crc32(memoryview(data)[:-4]) != entry["crc"]:
                    break
                self.done += 1
                self.statistics.append(entry["statistics"].tolist())
            file.truncate(self.done * self._entry.itemsize)

    def append(self, frames: Floats, statistics: Sequence[float]) -> None:
        parts = np.ascontiguousarray(frames, "<f4").data, np.asarray(statistics, "<f8").data
        with self._path.open("ab") as file:
            file.writelines([*parts, zlib.crc32(parts[1], zlib.crc32(parts[0])).to_bytes(4, "little")])
        self.done += 1
        self.statistics.append(statistics)

    def frames(self) -> Stack:
        per_snapshot, *frame_shape = self._shape
        values = math.prod(frame_shape)

        def fetch(start: int, stop: int) -> Array:
            frames = np.empty((stop - start, *frame_shape), "<f4")
            with self._path.open("rb") as file:
                for index, frame in enumerate(frames, start):
                    file.seek(index // per_snapshot * self._entry.itemsize + index % per_snapshot * values * 4)
                    file.readinto(frame.data)
            return frames

        return Stack(str(self.folder), (self.done * per_snapshot, *frame_shape), fetch)


@contextmanager
def open_journal(
    output: Path, recipe: Recipe, snapshot_shape: tuple[int, ...], statistics: int, resume: bool, force: bool
) -> Iterator[Journal]:
    """Holds the output's lock. The folder outlives an interruption, but not success or a fault in the input."""
    # Hashed, so that a name of the greatest length still fits.
    journal = Journal(
        output.with_name(f".{output.name[:50]}.{zlib.crc32(bytes(Path(output.name))):08x}.unfinished"),
        snapshot_shape,
        statistics,
    )
    with writing(output):
        journal.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(journal.folder / "lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise ScitoolError(f"Another run is writing {output}. Wait for it, or choose another output.") from None
        keep = True
        try:
            _begin(journal, output, recipe, resume, force)
            try:
                yield journal
                keep = False
            except BaseException as error:
                is_final = isinstance(error, ScitoolError) and not isinstance(error, UnfinishedError | MethodError)
                keep = journal.done > 0 and (is_out_of_memory(error) or not is_final)
                raise
        finally:
            if not keep:
                shutil.rmtree(journal.folder, ignore_errors=True)
            lock.release()


def _begin(journal: Journal, output: Path, recipe: Recipe, resume: bool, force: bool) -> None:
    job_file, entries = journal.folder / "job.json", journal.folder / "entries"
    has_progress = entries.exists() and entries.stat().st_size > 0
    if has_progress and resume:
        if difference := first_difference(Recipe.model_validate(json.loads(job_file.read_text())), recipe):
            raise ScitoolError(
                f"The unfinished run of {output} had other inputs or settings: {difference}. "
                "Repeat its command with --resume, or start again with --force in place of --resume."
            )
    elif has_progress and not force:
        raise ScitoolError(
            f"A run of {output} was left unfinished. Add --resume to continue it, or --force to start again."
        )
    else:
        entries.unlink(missing_ok=True)
        job_file.write_text(json.dumps(recipe.model_dump(mode="json")))
    journal.recover()


def first_difference(before: Recipe, now: Recipe) -> str | None:
    """Files may move, as long as their content stays."""
    return _first_difference(
        *(each.model_dump(mode="json", include=set(Recipe.model_fields)) for each in (before, now))
    )


def _first_difference(before: dict[str, Any], now: dict[str, Any]) -> str | None:
    for key, value in (dict.fromkeys(before) | now).items():
        earlier = before.get(key)
        if isinstance(value, dict) and isinstance(earlier, dict):
            if inner := _first_difference(earlier, value):
                return f"{key} {inner}"
        elif earlier != value and key != "path":
            return "has changed" if key == "sha256" else f"{key} was {earlier}, not {value}"
    return None
