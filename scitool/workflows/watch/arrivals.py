"""The snapshots that a camera adds to a folder: each is read once, when it is whole.

All waiting is by our own monotonic clock. A file's time of change is only ever compared with another file's.
"""

import os
import re
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from scitool.camera.profile import Sensor
from scitool.core.arrays import Floats
from scitool.core.errors import ScitoolError, collected_warnings
from scitool.io import formats
from scitool.io.discovery.batches import CALIBRATION_STEMS
from scitool.io.formats.assembled import HAS_ROOM
from scitool.io.formats.images import PICTURE_ENDINGS
from scitool.io.formats.stored import Stamp, reading
from scitool.workflows.watch.picking import Picker, needs_selecting
from scitool.workflows.watch.reading import Images, NoCaptureError, blank_end, opened, stamp_of
from scitool.workflows.watch.shots import NAMES_COMPARED, Shot, arrangement_of, digest_of

_ENDINGS = (*formats.CAPTURE_ENDINGS, *PICTURE_ENDINGS, *formats.VIDEO_ENDINGS)
_TEMPORARY_WORDS = {"tmp", "temp", "part", "partial"}
_PATIENCE_SECONDS = 2.0  # For a file that has stopped changing, once a later one is whole.
_BLANK_PATIENCE_SECONDS = 10.0  # For one that ends in zeros, with no later one.
_GAP_SECONDS = 0.5  # For a missing number, since a writer with several threads finishes its files out of order.
_RETRY_SECONDS, _RETRY_SHARE = 0.25, 0.05  # For a file whose stamp is the same: the least pause, and most of the time.
# A rewritten file must stay as it is for a moment: for longer if we looked away, and may have missed a version.
_SETTLE_SECONDS, _LONG_SETTLE_SECONDS, _LOOKED_AWAY_SECONDS = 0.002, 0.008, 0.02
_NEARBY = 16  # How many files or images are looked at, next to one that is in question.


@dataclass(frozen=True)
class Arrival:
    """An arrival is one snapshot's pixels, with where they came from."""

    shot: Shot
    image: Floats
    is_repeat: bool = False  # It replaces an earlier reading of the same image, which was not whole.


@dataclass
class _Version:
    """This is what has been taken from a file since it was last written anew."""

    name: str
    number: int = 0
    count: int = 0
    length: int = 0  # The images that it holds, taken or not.
    repeated: int | None = None  # The image that is being taken a second time.
    first_digest: str = ""
    last_digest: str = ""
    stamp: Stamp = field(default_factory=lambda: Stamp(0, 0, 0))
    confirmed_at: float = 0.0  # When the file was last seen to be this version.
    top: str = ""  # Digests of its first row and of the last row that was taken.
    bottom: str = ""
    was_unfilled: bool = False
    new_tops: int = 0  # How many versions in a row have had another first row than the one before.
    other_tops: set[str] = field(default_factory=set)  # Those seen since then, above the same bottom row.


@dataclass
class _Trouble:
    """A file has been like this since a time, and cannot be taken for this cause."""

    stamp: Stamp | None
    since: float
    cause: str = ""
    blank: int | None = None
    retry_at: float = 0.0


class Arrivals:
    """This class follows a folder, and reads the snapshots that are new in it. `notify` gets remarks for the user."""

    def __init__(
        self, folder: Path, sensor: Sensor, ignored: Iterable[Path], picker: Picker, notify: Callable[[str], None]
    ) -> None:
        self.size = sensor.size
        self.renamed: dict[tuple[str, int], str] = {}  # The later name of each version that was taken too early.
        self._folder, self._sensor, self._notify = folder, sensor, notify
        self._picker = picker
        self._remarked: set[tuple[str, str]] = set()
        self._known = {path.name for path in ignored if path.resolve().parent == folder.resolve()}
        self._waiting: deque[str] = deque()
        self._held_until: dict[str, float] = {}
        self._skipped: list[str] = []  # Since the last file that was taken.
        self._troubles: dict[str, _Trouble] = {}
        self._taken: dict[str, _Version] = {}
        self._names: list[str] = []  # Of the taken files, in order. A ring of names comes round in this order.
        self._places: dict[str, int] = {}
        self._latest: deque[_Version] = deque(maxlen=4 * _NEARBY)
        self._blank_ends = deque([0, 0], maxlen=NAMES_COMPARED)
        self._periods_ns: deque[float] = deque(maxlen=_NEARBY)
        self._bottoms_repeat = self._is_last_poll = False
        self._reread_at = 0.0

    def recall(self, shots: Iterable[Shot]) -> None:
        """Take note of the shots that an earlier run has read, so that they are not read again."""
        for shot in shots:
            version = self._taken.get(shot.file)
            if not version or version.number != shot.version:
                first = self._latest[-1].first_digest if shot.index and self._latest else shot.digest
                version = _Version(shot.file, shot.version, first_digest=first)
            version.count = version.length = shot.index + 1
            version.last_digest, version.stamp = shot.digest, Stamp(0, 0, shot.modified_ns)
            self._note(version)

    def troubles(self, lasting: bool = True) -> dict[str, str]:
        """Return why each file cannot be taken, by name. With `lasting`, those still being written are left out."""
        before = time.monotonic() - _PATIENCE_SECONDS * lasting
        return {name: each.cause for name, each in self._troubles.items() if each.cause and each.since <= before}

    def poll(self, is_last: bool = False) -> Iterator[Arrival]:
        """Yield what has become whole since the last poll, in order. The last poll waits for nothing."""
        self._is_last_poll = is_last
        self._list()
        if self._latest and self._waiting and self._has_changed(name := self._latest[-1].name):
            yield from self._try(name, may_be_rewritten=False)
        while self._waiting and (is_last or time.monotonic() >= self._held_until.get(self._waiting[0], 0)):
            yield from self._try(name := self._waiting[0])
            if name in self._troubles and name not in self._taken:
                if not (is_last or self._gives_up(name)):
                    break
                self._skipped.append(name)
            self._held_until.pop(self._waiting.popleft(), None)
        for name, stamp in self._changed():
            if stamp_of(self._folder / name) != stamp:
                break  # The order of their times of change no longer holds.
            yield from self._try(name)

    def _list(self) -> None:
        try:
            with reading(self._folder):
                new = set(os.listdir(self._folder)) - self._known  # noqa: PTH208 (names alone are far quicker)
        except ScitoolError:
            self._trouble("", None).cause = f"{self._folder} cannot be listed. Connect it again, or bring it back."
            return
        self._troubles.pop("", None)
        self._known |= new
        wanted = {name for name in new if _is_wanted(Path(name))}
        left = set(filter(_why_left, wanted))
        self._troubles |= {name: _Trouble(None, time.monotonic()) for name in left}
        if not (new := set(self._picker.picked(wanted - left, self._is_last_poll))):
            return
        names = {*self._waiting, *new}
        arrangement = arrangement_of([*self._names[-NAMES_COMPARED:], *names])
        if arrangement.axes != "T":
            raise needs_selecting(self._folder, "".join(dict.fromkeys(self._picker.axes + arrangement.axes[1:])))
        order = [path.name for path in arrangement.files]
        self._waiting = deque(name for name in order if name in names)
        for name in sorted(names.difference(order)):
            self._notify(f"{self._folder}: left out {name}, which is not named like the numbered files.")
        if (numbers := arrangement.exposure_numbers) is not None:
            for name, step in zip(order[1:], numbers[1:] - numbers[:-1], strict=True):
                if step > 1 and name in new:
                    self._held_until[name] = time.monotonic() + _GAP_SECONDS

    def _changed(self) -> list[tuple[str, Stamp | None]]:
        """Return the files that are worth another look, with their stamps, in the order in which they were written."""
        after = self._places.get(self._latest[-1].name, 0) + 1 if self._latest else 0
        watched = [*self._names[after : after + _NEARBY], *self._names[:_NEARBY], *self._names[-_NEARBY:]]
        waiting = set(islice(self._waiting, 4 * _NEARBY))
        names = dict.fromkeys([*watched, *(name for name in self._troubles if name and name not in waiting)])
        stamps = [(name, stamp_of(self._folder / name)) for name in names if self._has_changed(name)]
        return sorted(stamps, key=lambda each: each[1].modified_ns if each[1] else 0)

    def _has_changed(self, name: str) -> bool:
        """Tell whether to read a file again. A mapped or shared file can change under the same stamp."""
        stamp, now = stamp_of(self._folder / name), time.monotonic()
        if trouble := self._troubles.get(name):
            return stamp != trouble.stamp or now >= trouble.retry_at or self._is_last_poll
        if not (stamp and (version := self._taken.get(name))):
            return False
        if stamp != version.stamp:
            return True
        version.confirmed_at = now
        return version is self._latest[-1] and (now >= self._reread_at or self._is_last_poll)

    def _trouble(self, name: str, stamp: Stamp | None) -> _Trouble:
        if name not in self._troubles or self._troubles[name].stamp != stamp:
            self._troubles[name] = _Trouble(stamp, time.monotonic())
        return self._troubles[name]

    def _try(self, name: str, may_be_rewritten: bool = True) -> Iterator[Arrival]:
        """Yield what is new in a file, and note the cause if some of it cannot be taken."""
        path, started = self._folder / name, time.monotonic()
        if not (stamp := stamp_of(path)):
            self._troubles.pop(name, None)
            if name not in self._taken:
                self._known.discard(name)
            return
        cause = ""
        with collected_warnings() as remarks:
            try:
                if reason := _why_left(name):
                    raise ScitoolError(f"{path} {reason}")
                with opened(path, self._sensor, self.size, self._picker.axes) as images:
                    if version := self._version_of(name, images, stamp, may_be_rewritten):
                        yield from self._take(version, images, stamp)
            except NoCaptureError:
                pass
            except ScitoolError as error:
                cause = str(error)
        again = time.monotonic() + min(
            max(_RETRY_SECONDS, (time.monotonic() - started) / _RETRY_SHARE), _PATIENCE_SECONDS
        )
        if cause:
            trouble = self._trouble(name, stamp)
            trouble.cause, trouble.retry_at = cause, again
            return
        self._troubles.pop(name, None)
        self._reread_at = again
        for text in remarks:
            # A growing file is read again and again, and its writer makes room for each image before it fills it.
            if HAS_ROOM not in text and (kind := (name, re.sub(r"[\d., ]+", "", text))) not in self._remarked:
                self._remarked.add(kind)
                self._notify(text)

    def _version_of(self, name: str, images: Images, stamp: Stamp, may_be_rewritten: bool) -> _Version | None:
        """Return the version that a file now holds, or None if nothing of it is to be taken."""
        first = images.image(0)
        known = [self._taken[each] for each in (name, *images.parts) if each in self._taken]
        old = max(known, key=lambda each: each.count, default=None)
        if old and old.name != name:  # Another file of its set has given the start of the recording.
            self._note(part := replace(old, name=name))
            return part
        if not old:
            return self._under_earlier_name(name, digest_of(first), stamp) or _Version(name)
        if len(images.stack) >= old.count:
            last = images.image(old.count - 1) if old.count > 1 else first
            if (digest_of(first), digest_of(last)) == (old.first_digest, old.last_digest):
                return old
            was_torn = old.count == len(images.stack) == 1 and old.new_tops > 1
            if (old.was_unfilled or was_torn) and digest_of(first[0]) == old.top:
                old.count, old.repeated = old.count - 1, old.count - 1  # Its writer has now finished that image.
                return old
        if not may_be_rewritten:
            return None
        if old is not self._latest[-1] and stamp.modified_ns < self._latest[-1].stamp.modified_ns:
            old.stamp = stamp  # Its turn has passed, and it was counted as missed.
            return None
        self._check_overwritten_whole(old, images, first, stamp)
        self._notify(
            f"Files in {self._folder} are written again under their names, and each version counts as new. One that is "
            "overwritten before it is read is lost, so give each snapshot a name of its own if you can."
        )
        return _Version(name, old.number + 1, new_tops=old.new_tops + 1 if digest_of(first[0]) != old.top else 0)

    def _under_earlier_name(self, name: str, first_digest: str, stamp: Stamp) -> _Version | None:
        """Return the version that was taken from this file before it was renamed, if it was."""
        for old in self._latest:
            is_same = stamp.inode == old.stamp.inode or stamp.modified_ns == old.stamp.modified_ns
            if old.first_digest != first_digest or not is_same:
                continue
            there = stamp_of(self._folder / old.name)
            if not there or (there.inode != old.stamp.inode and there.modified_ns != old.stamp.modified_ns):
                # The earlier name stays known, so it is never read again.
                self.renamed[old.name, old.number] = name
                self._troubles.pop(old.name, None)
                if self._taken.pop(old.name, None):
                    self._names.remove(old.name)
                    self._places = {each: place for place, each in enumerate(self._names)}
                old.name, old.number = name, 0
                self._note(old)
                return old
        return None

    def _check_overwritten_whole(self, old: _Version, images: Images, first: Floats, stamp: Stamp) -> None:
        """Refuse a file whose writer, going through it in place, has changed its start but not yet its end."""
        path, top, last = self._folder / old.name, digest_of(first[0]), images.image(len(images.stack) - 1)
        has_looked_away = time.monotonic() - old.confirmed_at > _LOOKED_AWAY_SECONDS
        time.sleep(_LONG_SETTLE_SECONDS if has_looked_away else _SETTLE_SECONDS)
        is_half_old = top != old.top and digest_of(last[-1]) == old.bottom and not self._bottoms_repeat
        if is_half_old:
            old.other_tops.add(top)
            self._bottoms_repeat = len(old.other_tops) > 2 or self._waited(old.name, stamp) >= _PATIENCE_SECONDS
        if stamp_of(path) != stamp or (is_half_old and not self._bottoms_repeat):
            raise ScitoolError(f"{path} is only partly overwritten. Wait until it is whole.")

    def _take(self, version: _Version, images: Images, stamp: Stamp) -> Iterator[Arrival]:
        stack, name = images.stack, version.name
        for index, image in enumerate(stack.span(version.count, len(stack)).frames(), version.count):
            blank = blank_end(image)
            is_unfilled = blank == image.size or blank > 1.25 * sorted(self._blank_ends)[-2]
            if is_unfilled:
                self._check_meant_blank(name, images, index, blank, stamp)
            if blank < image.size:
                self._blank_ends.append(blank)
            missed, skipped = images.missing_before(index), tuple[str, ...]()
            if not index:
                if version.number and version.repeated != index:
                    missed = self._missed_before(version, stamp)
                elif self._waiting and name == self._waiting[0]:
                    skipped, self._skipped = tuple(self._skipped), []
                version.first_digest, version.top = digest_of(image), digest_of(image[0])
            version.count, version.length, version.stamp = index + 1, len(stack), stamp
            version.last_digest = digest_of(image) if index else version.first_digest
            version.bottom, version.was_unfilled = digest_of(image[-1]), is_unfilled and blank < image.size
            version.confirmed_at, self.size = time.monotonic(), stack.size
            self._note(version)
            shot = Shot(name, index, version.number, version.last_digest, stamp.modified_ns, missed, skipped)
            yield Arrival(shot, image, is_repeat=version.repeated == index)
        version.stamp = stamp

    def _note(self, version: _Version) -> None:
        if version.name not in self._taken:
            self._places[version.name] = len(self._names)
            self._names.append(version.name)
            self._known.add(version.name)
        self._taken[version.name] = version
        if not self._latest or self._latest[-1] is not version:
            self._latest.append(version)

    def _check_meant_blank(self, name: str, images: Images, index: int, blank: int, stamp: Stamp) -> None:
        """Refuse an image that ends in zeros, until its writer has gone on to a later one or has long been silent."""
        count, trouble = len(images.stack), self._trouble(name, stamp)
        later = dict.fromkeys([*range(index + 1, min(index + _NEARBY, count)), count - 1])
        if any(images.image(each).any() for each in later if each > index):
            return
        if trouble.blank not in (None, blank):
            trouble.since = time.monotonic()
        trouble.blank, waited = blank, self._waited(name, stamp)
        if waited >= _BLANK_PATIENCE_SECONDS and blank < images.stack.size[0] * images.stack.size[1]:
            return
        if not self._gives_up(name):
            raise ScitoolError(f"{self._folder / name} ends in zeros, so it seems not to be filled yet.")

    def _waited(self, name: str, stamp: Stamp | None) -> float:
        return time.monotonic() - self._trouble(name, stamp).since

    def _gives_up(self, name: str) -> bool:
        """Tell whether a file has stayed as it is for long enough, while its writer has gone on to a later one."""
        is_first = bool(self._waiting) and self._waiting[0] == name
        later = list(islice(self._waiting, is_first, 4 * _NEARBY))
        for each in later:  # Their time runs too, so that a run of bad files is waited for only once.
            self._trouble(each, stamp_of(self._folder / each))
        if not self._is_last_poll and self._waited(name, self._troubles[name].stamp) < _PATIENCE_SECONDS:
            return False
        has_gone_on = not is_first and bool(self._latest) and self._latest[-1].name != name
        return has_gone_on or any(map(self._is_begun, [self._waiting[-1], *later] if later else []))

    def _is_begun(self, name: str) -> bool:
        with (
            suppress(ScitoolError),
            collected_warnings(),
            opened(self._folder / name, self._sensor, self.size, self._picker.axes) as images,
        ):
            return bool(images.image(0).any())
        return False

    def _missed_before(self, version: _Version, stamp: Stamp) -> int:
        """Return how many snapshots were overwritten unread, between the last one taken and this new version."""
        last, old, count = self._latest[-1], self._taken[version.name], len(self._names)
        start = self._places.get(last.name, 0) + 1
        passed = (
            self._taken[self._names[(start + n) % count]] for n in range((self._places[old.name] - start) % count)
        )
        files = sum(self._is_overwritten(each) for each in islice(passed, 4 * _NEARBY))
        # Whole turns of the ring leave no trace, except in the time that they took while we were not looking.
        ring, elapsed = (
            max(len({each.name for each in self._latest if each.number}), 1),
            stamp.modified_ns - last.stamp.modified_ns,
        )
        if len(self._periods_ns) > 2 and (period := statistics.median(self._periods_ns)) > 0:
            unseen = 1e9 * (time.monotonic() - old.confirmed_at)
            files += ring * max(min(round((elapsed / period - 1 - files) / ring), int(unseen / period / ring)), 0)
        self._periods_ns.append(elapsed / (files + 1))
        return files * last.length + last.length - last.count

    def _is_overwritten(self, version: _Version) -> bool:
        stamp = stamp_of(self._folder / version.name)
        return stamp is not None and stamp.modified_ns != version.stamp.modified_ns


def _is_wanted(path: Path) -> bool:
    is_other = path.name.startswith((".", "~")) or path.stem.lower() in (*CALIBRATION_STEMS, "truth")
    return path.suffix.lower() in _ENDINGS and not is_other


def _why_left(name: str) -> str:
    """Return why a file of this name is never taken, or nothing. Temporary names are like tmp.tif or 0005.part.tif."""
    if Path(name).suffix.lower() in formats.VIDEO_ENDINGS:
        return "is a video, which `watch` does not take, since it may be a preview. Give it to `scitool reconstruct`."
    is_temporary = Path(name).stem.lower().rpartition(".")[2] in _TEMPORARY_WORDS
    return "has a temporary name, so it is left until it is renamed." if is_temporary else ""
