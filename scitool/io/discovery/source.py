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
from scitool.io.discovery import axes, roles, selection, timeline
from scitool.io.discovery.roles import Role
from scitool.io.formats.assembled import without_unwritten
from scitool.io.formats.stored import Container, Stored
from scitool.io.records import (
    CalibrationRecord,
    ExportRecord,
    ReconstructionRecord,
    Record,
    SimulationRecord,
    record_of,
)

if TYPE_CHECKING:
    from scitool.camera.profile import Sensor

Size = tuple[int, int]
_NAMES_LISTED = 12


@dataclass(frozen=True)
class Found:
    """This is an array of a file, with each way to read its axes, the likeliest first."""

    source: "Source"
    stored: Stored
    readings: list[Stack]

    @property
    def path(self) -> Path:
        """This is the file or folder that holds the array."""
        return self.stored.path

    def stack(self, *sizes: Size | None) -> Stack:
        """Return the reading whose frames have the first of these sizes that any has, or else the likeliest."""
        possible = [each.size for each in self.readings]
        return axes.likeliest(self.readings, next((size for size in sizes if size in possible), None))

    def stacks_with(self, other: "Found") -> tuple[Stack, Stack]:
        """Return this measurement and a mask, read so that their frames have one size if they can."""
        return axes.agree(self.readings, other.readings)


@dataclass(frozen=True)
class Source:
    """A source is an opened file or folder of images, with the array that `:NAME` picked, if any."""

    container: Container
    named: Stored | None
    select: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def open(cls, spec: str, sensor: "Sensor | None" = None, picked: str = "") -> "Source":
        """Open `FILE`, `FILE:NAME` or a folder. The `sensor` describes a headerless file, and may select from axes.

        `picked` has the letters of the axes that were already selected from, by choosing this file among others.
        """
        path, name = formats.split_spec(spec)
        select = {axis: each for axis, each in sensor.select.items() if axis not in picked} if sensor else {}
        whole = cls(formats.open_container(path, sensor), None, select)
        missing = whole.container.missing
        if name is None and "P" in whole.select and whole._positions():
            name = f"series{whole.select['P']}"
            if name not in whole._positions():
                raise ScitoolError(f"{path} has no position {whole.select['P']}. {whole._how_to_pick_a_position()}")
        if name is not None and name.lstrip("/") in missing:
            raise ScitoolError(missing[name.lstrip("/")])
        if missing and not whole._images():
            raise ScitoolError(next(iter(missing.values())))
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
        """This is the record of a file that scitool wrote. An export may hold anything, so it is read as any other."""
        record = record_of(self.container)
        return None if isinstance(record, ExportRecord) else record

    @property
    def kind(self) -> str | None:
        """This is the kind of result that scitool wrote here, if it did."""
        return self.record.kind if self.record else None

    def candidates(self, role: Role, size: Size | None = None) -> list[Stored]:
        """Return the arrays that could play a role. `size` is that of the frames they must go with."""
        return [self.named] if self.named else roles.candidates(self._images(), role, size)

    @property
    def white(self) -> float | None:
        """The scene's white value, if a simulation recorded it."""
        return self.record.white if isinstance(self.record, SimulationRecord) else None

    def stated_role(self, stored: Stored) -> str | None:
        """Return the role that the record, the format or the array's name gives. Its content is not looked at."""
        if isinstance(self.record, SimulationRecord | CalibrationRecord):
            return "measurement" if self.record.role == "raw" else self.record.role
        if self.record:
            return "result" if self.kind in ("reconstruction", "uncertainty") else self.kind
        if self.container.format.startswith("raw"):
            return "measurement"
        return roles.role_by_name(stored) or roles.role_by_word(stored)

    def pick(self, *wanted: Role, size: Size | None = None) -> Stored:
        """Return the one array for the first of these roles that has any, or raise an error that lists the arrays."""
        path = self.container.path
        for role in wanted:
            found = self.candidates(role, size)
            self._check_nothing_is_missing(found)
            if len(found) == 1:
                return found[0]
            if found:
                raise ScitoolError(
                    f"{path} holds several arrays that could be the {role}: {', '.join(each.name for each in found)}. "
                    + (
                        self._how_to_pick_a_position()
                        if self._are_alike(found)
                        else f"Choose one, as in {found[0].label}."
                    )
                )
        raise ScitoolError(f"{path} holds nothing that looks like the {wanted[0]}. {self._inventory()}")

    def find(self, *wanted: Role, size: Size | None = None) -> Found:
        """Pick an array for these roles, and read its axes as the first role has them."""
        return self.read_as(self.pick(*wanted, size=size), wanted[0])

    def find_by_word(self, word: str) -> Found:
        """Find a file's only array, or the one with this word in its name."""
        arrays = [self.named] if self.named else self._images()
        found = arrays if len(arrays) == 1 else [each for each in arrays if word in roles.leaf_name(each)]
        if len(found) != 1:
            raise ScitoolError(f"{self.container.path} holds no one array that is the {word}. {self._inventory()}")
        return self.read_as(found[0], word)

    def read_as(self, stored: Stored, role: str | None) -> Found:
        """Apply the selection to an array, and list the readings of its axes that suit a role.

        What a sensor gives has no colour axis. A file that scitool wrote has only one reading.
        """
        colour = role in (None, "any", "truth", "result", "depth")
        is_main = colour or role == "measurement"
        if is_main:
            selection.check_used(stored, self.select)
        stored = without_unwritten(selection.selected(stored, self.select, keep_one_axis=not is_main))
        if role == "measurement" and stored.is_written is not None and not stored.is_written.any():
            raise ScitoolError(f"{stored.label} holds no image, since none was written. Wait for one, or record again.")
        if is_main and not self.record:
            selection.check_has_time(stored)
        shape = self.record.shape if self.record else ()
        if shape and (colour or len(shape) == 3) and (stack := axes.as_written(stored, shape)):
            return Found(self, stored, [stack])
        found = Found(self, stored, axes.readings(stored, colour))
        if is_main and not self.record:
            timeline.warn_of_gaps(stored, is_measurement=role == "measurement")
        return found

    def find_photographs(self) -> Found:
        """Find frames, taking a third axis of length 3 or 4 as one picture's colour."""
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
        """Return the Bayer order that the file states, if it does."""
        stated = [text for name, text in self.container.texts.items() if re.search("bayer|cfa", name.lower())]
        stated.append(self.container.stated.bayer or "")
        if isinstance(self.record, SimulationRecord | ReconstructionRecord):
            stated.append(self.record.bayer or "")
        return next((text.strip().upper() for text in stated if text.strip().upper() in bayer.ORDERS), None)

    def _positions(self) -> list[str]:
        """TIFF has a series for each position."""
        names = [each.name for each in self._images()] + list(self.container.missing)
        return names if all(name.startswith("series") for name in names) else []

    def _are_alike(self, found: list[Stored]) -> bool:
        return bool(self._positions()) and len({each.shape for each in found}) == 1

    def _how_to_pick_a_position(self) -> str:
        example, last = selection.as_typed({"P": 0}), len(self._positions()) - 1
        return f"Pick one position, from 0 to {last}, as in {example}."

    def _check_nothing_is_missing(self, found: list[Stored]) -> None:
        """An array that cannot be read may be the one that is wanted, unless names have settled that."""
        is_settled = self.named or (found and all(self.stated_role(each) for each in found))
        if self.container.missing and not is_settled:
            raise ScitoolError(next(iter(self.container.missing.values())))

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
    """Open gray or RGB frames. `size` settles the axes where the shape alone does not."""
    return Source.open(spec, sensor).find("truth", "result").stack(size)


def open_mask(spec: str, size: Size | None = None) -> Stack:
    """Open a mask's patterns. `size` settles the axes where the shape alone does not."""
    return Source.open(spec).find("mask", size=size).stack(size)
