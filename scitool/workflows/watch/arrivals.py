"""The files that a camera adds to a folder, in order, each once it reads whole."""

import os
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from natsort import natsorted, ns

from scitool.camera.profile import Sensor
from scitool.camera.stack import Stack
from scitool.core.arrays import Floats, describe_shape
from scitool.core.errors import ScitoolError
from scitool.io import formats
from scitool.io.discovery import timeline
from scitool.io.discovery.batches import CALIBRATION_STEMS
from scitool.io.discovery.source import Source
from scitool.io.formats import numbering
from scitool.io.formats.images import PICTURE_ENDINGS
from scitool.io.formats.stored import Stamp, reading

_ENDINGS = (*formats.CAPTURE_ENDINGS, *PICTURE_ENDINGS)
_PATIENCE_SECONDS = 2  # For a file that has stopped changing, once a later one is whole.
_BLANK_PATIENCE_SECONDS = 10  # For one that ends in zeros, with no later one.
_FILLED_SHARE = 0.5
_FILES_A_POLL = 64
_NAMES_COMPARED = 8
_GAP_NOTICE = (
    "The camera has skipped a snapshot, and `watch` counts them as they come. For the right times and masks after "
    "the gap, run `scitool reconstruct` on the folder."
)
_LISTING_SHARE = 0.1  # Of the time, at most. A folder of very many files is listed less often.


@dataclass(frozen=True)
class Arrival:
    """An arrival names the snapshots of one file that have not been taken before."""

    path: Path
    snapshots: range
    closed: float  # By `time.time`.


@dataclass(frozen=True)
class _Reading:
    """A file as it was when it read whole."""

    name: str
    count: int
    stamp: Stamp | None = None
    checksum: int | None = None  # Of its last snapshot.
    ends_blank: bool = False


class Arrivals:
    """This class follows a folder, and finds the snapshots that are new in it.

    `taken` is how many snapshots each file has already given, by name. The last of those files may still grow.
    """

    def __init__(
        self,
        folder: Path,
        sensor: Sensor,
        ignored: Iterable[Path],
        taken: dict[str, int],
        notify: Callable[[str], None],
    ) -> None:
        self._folder, self._sensor, self._notify = folder, sensor, notify
        self._known = {path.name for path in ignored if path.resolve().parent == folder.resolve()} | set(taken)
        self._waiting: list[str] = []
        self._parts: dict[str, set[str]] = {}  # The other files of each one's set.
        self._recent = deque(taken, maxlen=_NAMES_COMPARED)
        self._bad: dict[str, tuple[Stamp, float, str]] = {}  # As it was, since when, and why.
        self._last = _Reading(*list(taken.items())[-1]) if taken else None
        self._blank_ends_are_usual = False
        self._next_listing = 0.0
        self.size = sensor.size

    def open(self, path: Path) -> Stack:
        """Open a file's snapshots, and refuse a result or a file whose images have another size."""
        source = Source.open(str(path), self._sensor)
        if source.kind in ("reconstruction", "uncertainty", "depth"):
            raise ScitoolError(f"{path} is a result of scitool.")
        found = source.find("measurement")
        stack = found.stack(self.size)
        if found.stored.parts:
            self._parts[path.name] = {part.name for part in found.stored.parts}
        if timeline.exposure_numbers(found.stored) is not None:
            self._notify(_GAP_NOTICE)
        if self.size not in (None, stack.size):
            raise ScitoolError(
                f"{path} has images of {describe_shape(stack.size)}, not {describe_shape(self.size or ())}."
            )
        return stack

    def poll(self) -> list[Arrival]:
        """Return what has arrived whole since the last call, in order."""
        self._list()
        found = self._growth()
        while self._waiting and len(found) < _FILES_A_POLL:
            name = self._waiting[0]
            if whole := self._if_whole(name):
                if self._may_be_unfilled(whole):
                    break
                # Each file of a set opens as the whole recording, of which the one before has given the start.
                start = self._last.count if self._last and self._last.name in self._parts.get(name, ()) else 0
                if (arrival := self._take(whole, start)).snapshots:
                    found.append(arrival)
            elif not self._is_given_up(name):
                break
            self._waiting.pop(0)
            self._bad.pop(name, None)
        return found

    def _list(self) -> None:
        if (started := time.monotonic()) < self._next_listing:
            return
        with reading(self._folder):
            new = set(os.listdir(self._folder)) - self._known  # noqa: PTH208 (names alone are far quicker)
        self._known |= new
        if wanted := [name for name in new if _is_wanted(Path(name))]:
            self._waiting = self._in_order(natsorted(self._waiting + wanted, alg=ns.IGNORECASE))
        self._next_listing = started + (time.monotonic() - started) / _LISTING_SHARE

    def _in_order(self, names: list[str]) -> list[str]:
        """Order files by the numbers in their names, which must count time alone, and name a gap among them."""
        earlier = [name for name in self._recent if name not in names]
        arrangement = numbering.arranged([self._folder / name for name in earlier + names], lambda _: None)
        if arrangement.axes != "T":
            raise ScitoolError(
                f"The names in {self._folder} count channels, positions or slices as well as time. Have the camera "
                "save the one that you want in a folder of its own."
            )
        if arrangement.exposure_numbers is not None:
            self._notify(_GAP_NOTICE)
        ordered = [path.name for path in arrangement.files if path.name not in earlier]
        return ordered if len(ordered) == len(names) else names

    def _growth(self) -> list[Arrival]:
        """Return what is new in the last file. Its writer may have paused, or may save each snapshot under one name."""
        last = self._last
        if not last or _stamp(self._folder / last.name) == last.stamp or not (now := self._if_whole(last.name)):
            return []
        if self._may_be_unfilled(now):
            return []
        if last.stamp and now.count <= last.count and now.checksum != last.checksum:
            self._notify(f"{last.name} was written again. Each version that is seen counts as new snapshots.")
            return [self._take(now, 0)]
        arrival = self._take(now, last.count)
        return [arrival] if arrival.snapshots else []

    def _may_be_unfilled(self, whole: _Reading) -> bool:
        """Tell whether to wait longer: some writers make a file of zeros at its full size, and then fill it."""
        if not (whole.ends_blank and whole.stamp) or self._blank_ends_are_usual:
            return False
        has_later_file = any(name != whole.name and self._if_whole(name) for name in self._waiting[:2])
        patience = _PATIENCE_SECONDS if has_later_file else _BLANK_PATIENCE_SECONDS
        self._blank_ends_are_usual = abs(time.time() - whole.stamp.modified_ns / 1e9) > patience
        return not self._blank_ends_are_usual

    def _take(self, whole: _Reading, start: int) -> Arrival:
        assert whole.stamp
        self._last = whole
        if whole.name not in self._recent:
            self._recent.append(whole.name)
        return Arrival(self._folder / whole.name, range(start, whole.count), whole.stamp.modified_ns / 1e9)

    def _if_whole(self, name: str) -> _Reading | None:
        path = self._folder / name
        if not (stamp := _stamp(path)) or (name in self._bad and self._bad[name][0] == stamp):
            return None
        try:
            stack = self.open(path)
            image = stack.read(len(stack) - 1)[0]
        except ScitoolError as error:
            # Windows refuses to read a file that is open for writing, and closing it changes no stamp.
            is_locked = isinstance(error.__cause__, PermissionError)
            since = self._bad[name][1] if is_locked and name in self._bad else time.monotonic()
            self._bad[name] = Stamp(0, 0, 0) if is_locked else stamp, since, str(error)
            return None
        self.size = stack.size
        return _Reading(name, len(stack), stamp, zlib.crc32(image.tobytes()), _ends_blank(image))

    def _is_given_up(self, name: str) -> bool:
        if not (self._folder / name).exists():
            self._known.discard(name)
            return True
        if name not in self._bad or time.monotonic() - self._bad[name][1] < _PATIENCE_SECONDS:
            return False
        if not any(map(self._if_whole, self._waiting[1:_FILES_A_POLL])):
            return False
        self._notify(f"Skipped {name}: {self._bad[name][2]}")
        return True


def _ends_blank(image: Floats) -> bool:
    """Tell whether the last row is all zeros, unlike the filled rows. A dark scene has zeros everywhere."""
    filled = image[image.any(1)]
    return bool(not image[-1].any() and np.count_nonzero(filled) >= _FILLED_SHARE * filled.size)


def _stamp(path: Path) -> Stamp | None:
    try:
        return Stamp.of(path)
    except OSError:
        return None


def _is_wanted(path: Path) -> bool:
    is_other = path.name.startswith((".", "~")) or path.stem.lower() in (*CALIBRATION_STEMS, "truth")
    return path.suffix.lower() in _ENDINGS and not is_other
