"""A file as the user named it. Here an array is described, given a role and axes, and handed on as a stack."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from scitool.camera import bayer
from scitool.camera.stack import Stack
from scitool.core.errors import ScitoolError
from scitool.io import formats
from scitool.io.discovery import axes, roles, selection
from scitool.io.discovery.roles import Role
from scitool.io.formats.stored import Container, Stored
from scitool.io.records import CalibrationRecord, ReconstructionRecord, Record, SimulationRecord, record_of

if TYPE_CHECKING:
    from scitool.camera.profile import Sensor

Size = tuple[int, int]
_NAMES_LISTED = 12


@dataclass(frozen=True)
class Found:
    """An array, and each way to read its axes, the likeliest first."""

    source: "Source"
    stored: Stored
    readings: list[Stack]

    @property
    def path(self) -> Path:
        return self.stored.path

    def stack(self, *sizes: Size | None) -> Stack:
        """The reading whose frames have the first of these sizes that any has, or else the likeliest."""
        possible = [each.size for each in self.readings]
        return axes.likeliest(self.readings, next((size for size in sizes if size in possible), None))

    def stacks_with(self, other: "Found") -> tuple[Stack, Stack]:
        """Both arrays, read so that their frames have one size if they can."""
        return axes.agree(self.readings, other.readings)


@dataclass(frozen=True)
class Source:
    """An opened file or folder of images, and the array that `:NAME` picked, if any."""

    container: Container
    named: Stored | None
    select: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def open(cls, spec: str, sensor: "Sensor | None" = None) -> "Source":
        path, name = formats.split_spec(spec)
        whole = cls(formats.open_container(path, sensor), None, sensor.select if sensor else {})
        if name is None and "P" in whole.select and all(each.name.startswith("series") for each in whole._images()):
            name = f"series{whole.select['P']}"  # OME-TIFF has a series for each position.
        if name is None:
            return whole
        arrays = whole.container.arrays
        exact = [each for each in arrays if each.name == name.lstrip("/")]
        matches = exact or [each for each in arrays if name.lower() in (each.name.lower(), roles.leaf_name(each))]
        if len(matches) != 1 or not matches[0].holds_images:
            raise ScitoolError(f"{path} has no array of images named {name!r}. {whole._inventory()}")
        return replace(whole, named=matches[0])

    @cached_property
    def record(self) -> Record | None:
        return record_of(self.container)

    @property
    def kind(self) -> str | None:
        """What scitool wrote here, if it did."""
        return self.record.kind if self.record else None

    def candidates(self, role: Role, size: Size | None = None) -> list[Stored]:
        return [self.named] if self.named else roles.candidates(self._images(), role, size)

    def stated_role(self, stored: Stored) -> str | None:
        """What the record, the format or the array's name says that it is. Its content is not looked at."""
        if isinstance(self.record, SimulationRecord | CalibrationRecord):
            return "measurement" if self.record.role == "raw" else self.record.role
        if self.record:
            return "result" if self.kind in ("reconstruction", "uncertainty") else self.kind
        if self.container.format.startswith("raw"):
            return "measurement"
        return roles.role_by_name(stored) or roles.role_by_word(stored)

    def pick(self, *wanted: Role, size: Size | None = None) -> Stored:
        """The one array for the first of these roles that has any."""
        path = self.container.path
        for role in wanted:
            found = self.candidates(role, size)
            if len(found) == 1:
                return found[0]
            if found:
                raise ScitoolError(
                    f"{path} holds several arrays that could be the {role}: {', '.join(each.name for each in found)}. "
                    f"Choose one, as in {found[0].label}."
                )
        raise ScitoolError(f"{path} holds nothing that looks like the {wanted[0]}. {self._inventory()}")

    def find(self, *wanted: Role, size: Size | None = None) -> Found:
        """As `pick`, read as the first of the roles. `size` is that of the frames it must go with."""
        return self.read_as(self.pick(*wanted, size=size), wanted[0])

    def find_by_word(self, word: str) -> Found:
        """A file's only array, or the one with this word in its name."""
        arrays = [self.named] if self.named else self._images()
        found = arrays if len(arrays) == 1 else [each for each in arrays if word in roles.leaf_name(each)]
        if len(found) != 1:
            raise ScitoolError(f"{self.container.path} holds no one array that is the {word}. {self._inventory()}")
        return self.read_as(found[0], word)

    def read_as(self, stored: Stored, role: str | None) -> Found:
        """What a sensor gives has no colour axis. A file that scitool wrote has only one reading."""
        colour = role in (None, "any", "truth", "result", "depth")
        is_main = colour or role == "measurement"
        if is_main:
            selection.check_used(stored, self.select)
        stored = selection.selected(stored, self.select, keep_one_axis=not is_main)
        shape = self.record.shape if self.record else ()
        if shape and (colour or len(shape) == 3) and (stack := axes.as_written(stored, shape)):
            return Found(self, stored, [stack])
        return Found(self, stored, axes.readings(stored, colour))

    def find_photographs(self) -> Found:
        """Frames, where a third axis of length 3 or 4 is one picture's colour."""
        stored = self.pick("result", "truth")
        if (
            not (self.record or self.select)
            and len(stored.shape) == 3
            and stored.shape[2] in (3, 4)
            and stored.layout != "pictures"
        ):
            return Found(self, stored, [axes.as_stack(stored, (None, 0, 1, 2))])
        return self.read_as(stored, "result")

    def bayer_order(self) -> str | None:
        """The order that the file states, if it does."""
        stated = [text for name, text in self.container.texts.items() if re.search("bayer|cfa", name.lower())]
        stated.append(self.container.stated.bayer or "")
        if isinstance(self.record, SimulationRecord | ReconstructionRecord):
            stated.append(self.record.bayer or "")
        return next((text.strip().upper() for text in stated if text.strip().upper() in bayer.ORDERS), None)

    def _images(self) -> list[Stored]:
        return [each for each in self.container.arrays if each.holds_images]

    def _inventory(self) -> str:
        arrays = self._images()
        if not arrays:
            return "It holds no numeric array of two or more dimensions."
        if not arrays[0].name:
            return "It holds one array, which needs no name."
        names = ", ".join(each.name for each in arrays[:_NAMES_LISTED])
        return f"It holds {names}: choose one, as in {arrays[0].label}."


def open_frames(spec: str, size: Size | None = None, sensor: "Sensor | None" = None) -> Stack:
    """Gray or RGB frames. `size` settles the axes where the shape alone does not."""
    return Source.open(spec, sensor).find("truth", "result").stack(size)


def open_mask(spec: str, size: Size | None = None) -> Stack:
    return Source.open(spec).find("mask", size=size).stack(size)
