"""Where each snapshot of a watched folder came from, and the place in time that this gives it."""

import hashlib
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from natsort import natsorted, ns

from scitool.core.arrays import Floats, as_floats
from scitool.io.formats import numbering
from scitool.pipeline.live import SAMPLE

NAMES_COMPARED = 8


@dataclass(frozen=True, slots=True)
class Shot:
    """A shot says where one snapshot was read from."""

    file: str
    index: int  # Of the image in the file.
    version: int  # How many times the file had been written again.
    digest: str  # Of the pixels.
    modified_ns: int
    missed: int = 0  # Exposures just before it that the file lacks, or that were overwritten before they were read.
    skipped: tuple[str, ...] = ()  # Files just before it that could not be read at the time.


def digest_of(image: Floats) -> str:
    """Return a short hash of an image's values."""
    return hashlib.sha256(as_floats(image).data).hexdigest()[:16]


def arrangement_of(names: Iterable[str]) -> numbering.Arrangement:
    """Arrange file names as `reconstruct` arranges a folder's, without its warnings."""
    return numbering.arranged([Path(name) for name in natsorted(set(names), alg=ns.IGNORECASE)], lambda _: None)


def _are_alike(name: str, other: str) -> bool:
    """Tell whether two names are numbered, and differ only in their numbers."""
    templates = {re.sub(r"[-+]*\d+", "#", each) for each in (name, other)}
    return len(templates) == 1 and "#" in templates.pop()


def _numbers_of(arrangement: numbering.Arrangement) -> dict[str, int]:
    """Return each file's exposure number by its name, or nothing if the names show no gap."""
    if arrangement.exposure_numbers is None or arrangement.axes != "T":
        return {}
    return {path.name: int(each) for path, each in zip(arrangement.files, arrangement.exposure_numbers, strict=True)}


class Timeline:
    """A timeline puts shots in the order of their source, and numbers their exposures with the missing ones counted.

    The camera made `stride` exposures for each image that it saved. The first `fixed` shots keep their places.
    """

    def __init__(self, stride: int = 1) -> None:
        self.shots: list[Shot] = []
        self.rows: list[int] = []  # Each shot's place in the order of arrival.
        self.exposure_numbers: list[int] = []  # Masks and timings hold this very list, so it is changed in place.
        self.fixed, self._stride = 0, stride
        self._files: set[str] = set()

    def __len__(self) -> int:
        return len(self.shots)

    def add(self, shot: Shot, row: int) -> int:
        """Put a shot in its place, and return that. It replaces an earlier reading of the same image."""
        place = max(self._place_of(shot), self.fixed)
        there = self.shots[place] if place < len(self) else None
        if is_same := bool(there and (there.file, there.version, there.index) == (shot.file, shot.version, shot.index)):
            shot = replace(self.shots[place], digest=shot.digest, modified_ns=shot.modified_ns)
        self.shots[place : place + is_same], self.rows[place : place + is_same] = [shot], [row]
        self._files.add(shot.file)
        # It takes a few names to tell a gap from the usual step, so the first snapshots are numbered together.
        start = place if place >= SAMPLE else 0
        del self.exposure_numbers[start:]
        for each in range(start, len(self)):
            before = self.exposure_numbers[-1] + self._stride if each else 0
            self.exposure_numbers.append(before + self._stride * self.missing_before(each))
        return place

    def _place_of(self, shot: Shot) -> int:
        if shot.file in self._files:
            for place in range(len(self), 0, -1):
                if (earlier := self.shots[place - 1]).file == shot.file:
                    return place - (earlier.index == shot.index) if earlier.version == shot.version else len(self)
        recent = [name for name in self._names_before(len(self)) if _are_alike(name, shot.file)]
        if not recent or arrangement_of([*recent, shot.file]).files.flat[-1].name == shot.file:
            return len(self)
        alike = [name for name in self._files if _are_alike(name, shot.file)]
        order = [path.name for path in arrangement_of([*alike, shot.file]).files.flat if path]
        if shot.file not in order[:-1]:
            return len(self)
        place = next(n for n, each in enumerate(self.shots) if each.file == order[order.index(shot.file) + 1])
        # A name that sorts before all others may be from a counter that wrapped round, or that counts up to zero.
        may_be_first = shot.file in self.shots[place].skipped or (len(self) <= SAMPLE and "-" not in shot.file)
        return place if order[0] != shot.file or may_be_first else len(self)

    def _names_before(self, stop: int) -> list[str]:
        """Return the last few files that gave the shots before this place."""
        names: list[str] = []
        while stop > 0 and len(names) < NAMES_COMPARED:
            names.append(self.shots[stop - 1].file)
            stop -= self.shots[stop - 1].index + 1
        return names

    def missing_before(self, place: int) -> int:
        """Return how many snapshots the source lacks between this one and the one before."""
        shot, before = self.shots[place], self.shots[place - 1] if place else None
        if shot.index or shot.version or (before and before.version):
            return shot.missed
        unread = [name for name in shot.skipped if name not in self._files and _are_alike(name, shot.file)]
        files = len(unread)
        if before and _are_alike(before.file, shot.file):
            recent = [*self._names_before(max(place + 1, min(len(self), SAMPLE))), *unread, before.file, shot.file]
            # The first names may show a finer step than the recent ones do.
            for names in ([*self._names_before(min(len(self), SAMPLE)), *recent], recent):
                if numbers := _numbers_of(arrangement_of(name for name in names if _are_alike(name, shot.file))):
                    files = max(files, abs(numbers[shot.file] - numbers[before.file]) - 1)
                    break
        return shot.missed + files * (before.index + 1 if before else 1)  # A file is taken to be as long as the last.

    def doubt(self) -> str:
        """Return a warning if all the names together leave the gaps open, or show some that were not counted."""
        if not self.shots or any(each.version for each in self.shots):
            return ""
        whole = arrangement_of(self._files)
        numbers = _numbers_of(whole)
        for place, (before, shot) in enumerate(pairwise(self.shots), 1):
            is_gap = numbers.get(shot.file, 0) - numbers.get(before.file, math.inf) > 1
            if is_gap and self.exposure_numbers[place] - self.exposure_numbers[place - 1] == self._stride:
                return (
                    f"later names show a gap between {before.file} and {shot.file}, which was not counted at the "
                    "time. Later times and masks may be wrong, so run `scitool reconstruct` on the folder."
                )
        return whole.doubt.removeprefix(".: ")  # These names have no folder.

    def gaps(self) -> dict[str, int]:
        """Return how many snapshots are missing at each gap, by its place in words."""
        gaps, expected = dict[str, int](), 0
        for place, (shot, number) in enumerate(zip(self.shots, self.exposure_numbers, strict=True)):
            if number > expected:
                where = f"before {shot.file}"
                if shot.index or shot.version:
                    where = f"before snapshot {place}"
                elif place:
                    where = f"between {self.shots[place - 1].file} and {shot.file}"
                gaps[where] = (number - expected) // self._stride
            expected = number + self._stride
        return gaps
