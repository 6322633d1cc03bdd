"""Which array in a file is the measurement, the mask or the frames: by name, or failing that by content."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from scitool.camera import bayer
from scitool.camera.signatures import is_mask_like, is_modulated_by
from scitool.camera.stack import Stack
from scitool.errors import ScitoolError
from scitool.io import axes, formats
from scitool.io.records import Record, record_of
from scitool.io.stored import Container, Stored

if TYPE_CHECKING:
    from scitool.camera.profile import Sensor

Role = Literal["measurement", "mask", "truth", "result"]
ROLES_BY_REQUEST: dict[str, tuple[Role, ...]] = {
    "frames": ("result", "truth"),
    "measurement": ("measurement",),
    "mask": ("mask",),
}

# Whole names that the field uses, then words that give a role away inside a longer name.
_NAMES: dict[Role, tuple[str, ...]] = {
    "mask": ("mask", "mask_bayer", "phi", "masks"),
    "measurement": ("meas", "meas_bayer", "y", "measurement"),
    "truth": ("orig", "patch_save", "obj", "truth", "gt"),
    "result": ("frames",),
}
_WORDS: dict[Role, str] = {
    "mask": "mask|pattern|^code",
    "measurement": "meas|snapshot|coded",
    "truth": "orig|truth",
    "result": "recon",
}
_CALIBRATION_WORDS = "dark|flat|background"


@dataclass(frozen=True)
class Source:
    """A file as the user named it, perhaps with `:NAME`."""

    container: Container
    named: Stored | None

    @classmethod
    def open(cls, spec: str, sensor: "Sensor | None" = None) -> "Source":
        path, name = formats.split_spec(spec)
        container = formats.open_container(path, sensor)
        if name is None:
            return cls(container, None)
        exact = [each for each in container.arrays if each.name == name.lstrip("/")]
        matches = exact or [each for each in container.arrays if name.lower() in (each.name.lower(), _leaf(each))]
        if len(matches) != 1 or not matches[0].holds_images:
            raise ScitoolError(f"{path} has no array of images named {name!r}. {_inventory(container)}")
        return cls(container, matches[0])

    @cached_property
    def record(self) -> Record:
        return record_of(self.container)

    def candidates(self, role: Role, size: tuple[int, int] | None = None) -> list[Stored]:
        """The arrays that could play a role. `size` is that of the frames they must go with."""
        if self.named:
            return [self.named]
        arrays = _images(self.container)
        for match in (role_by_name, _role_by_word):
            if found := [each for each in arrays if match(each) == role]:
                return found
        free = [each for each in arrays if not (role_by_name(each) or _role_by_word(each))]
        if len(arrays) == 1:
            return free
        free = [each for each in free if not re.search(_CALIBRATION_WORDS, _leaf(each))]
        if size:
            free = [each for each in free if any(view.size == size for view in _views(each))] or free
        masks = [each for each in free if any(is_mask_like(view) for view in _views(each)[:1])]
        if role == "mask":
            return masks
        known_masks = self.candidates("mask")
        others = [each for each in free if each not in known_masks]
        coded = [each for each in others if any(_is_coded(each, mask) for mask in known_masks)]
        if role == "measurement":
            return coded or others
        return [each for each in others if each not in coded and len(each.shape) > 2]

    def pick(self, *roles: Role, size: tuple[int, int] | None = None) -> Stored:
        """The one array for the first of these roles that has any."""
        path = self.container.path
        for role in roles:
            found = self.candidates(role, size)
            if len(found) == 1:
                return found[0]
            if found:
                raise ScitoolError(
                    f"{path} holds several arrays that could be the {role}: {', '.join(each.name for each in found)}. "
                    f"Choose one, as in {found[0].label}."
                )
        raise ScitoolError(f"{path} holds nothing that looks like the {roles[0]}. {_inventory(self.container)}")

    def pick_calibration(self, word: str) -> Stored:
        """A file's only array, or the one with this word in its name."""
        arrays = [self.named] if self.named else _images(self.container)
        found = arrays if len(arrays) == 1 else [each for each in arrays if word in _leaf(each)]
        if len(found) != 1:
            raise ScitoolError(
                f"{self.container.path} holds no one array that is the {word}. {_inventory(self.container)}"
            )
        return found[0]

    def bayer_order(self) -> str | None:
        """The order that the file states, if it does."""
        stated = [text for name, text in self.container.texts.items() if re.search("bayer|cfa", name.lower())]
        stated.append(self.record.get("bayer") or "")
        return next((text.strip().upper() for text in stated if text.strip().upper() in bayer.ORDERS), None)


@dataclass(frozen=True)
class Frames:
    source: Source
    stored: Stored
    stack: Stack


def open_frames(
    spec: str, roles: tuple[Role, ...] = ("truth", "result"), size: tuple[int, int] | None = None
) -> Frames:
    """Gray or RGB frames. `size` settles the axes where the shape alone does not."""
    source = Source.open(spec)
    stored = source.pick(*roles)
    return Frames(source, stored, frames_of(source, stored, size))


def frames_of(source: Source, stored: Stored, size: tuple[int, int] | None = None) -> Stack:
    return axes.likeliest(readings_of(source, stored, colour=True), size)


def readings_of(source: Source, stored: Stored, colour: bool) -> list[Stack]:
    """As `axes.readings`, but a file that scitool wrote has only one."""
    shape = tuple(source.record.get("shape", ()))
    if shape and (colour or len(shape) == 3) and (stack := axes.as_written(stored, shape)):
        return [stack]
    return axes.readings(stored, colour)


def _images(container: Container) -> list[Stored]:
    return [each for each in container.arrays if each.holds_images]


def _leaf(stored: Stored) -> str:
    return stored.name.rpartition("/")[2].lower()


def role_by_name(stored: Stored) -> Role | None:
    return next((role for role, names in _NAMES.items() if _leaf(stored) in names), None)


def _role_by_word(stored: Stored) -> Role | None:
    return next((role for role, words in _WORDS.items() if re.search(words, _leaf(stored))), None)


def _views(stored: Stored) -> list[Stack]:
    """The gray readings: none for colour frames."""
    return axes.readings(stored, colour=False) if sum(side > 1 for side in stored.shape) <= 3 else []


def _is_coded(stored: Stored, mask: Stored) -> bool:
    if not (_views(stored) and _views(mask)):
        return False
    meas, patterns = axes.agree(_views(stored), _views(mask))
    return meas.size == patterns.size and is_modulated_by(meas, patterns)


def _inventory(container: Container) -> str:
    arrays = _images(container)
    if not arrays:
        return "It holds no numeric array of two or more dimensions."
    if not arrays[0].name:
        return "It holds one array, which needs no name."
    return f"It holds {', '.join(each.name for each in arrays[:12])}: choose one, as in {arrays[0].label}."


def open_mask(spec: str, size: tuple[int, int] | None = None) -> Stack:
    source = Source.open(spec)
    return axes.likeliest(readings_of(source, source.pick("mask", size=size), colour=False), size)
