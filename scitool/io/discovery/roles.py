"""Which array in a file is the measurement, the mask or the frames: by name, or failing that by content."""

import re
from typing import Literal

from scitool.camera.stack import Stack
from scitool.io.discovery import axes
from scitool.io.discovery.contents import is_mask_like, is_modulated_by
from scitool.io.formats.stored import Stored

Role = Literal["measurement", "mask", "truth", "result"]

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
_BAD_PIXELS = "^(pixel|bad|hot|dead)[_ ]?(pixels?)?[_ ]?mask"  # Such a mask codes nothing.
_CALIBRATION_WORDS = f"dark|flat|background|{_BAD_PIXELS}"


def leaf_name(stored: Stored) -> str:
    """Return an array's own name in lower case, without the groups that hold it."""
    return stored.name.rpartition("/")[2].lower()


def role_by_name(stored: Stored) -> Role | None:
    """Return the role of an array that has one of the field's usual names."""
    return next((role for role, names in _NAMES.items() if leaf_name(stored) in names), None)


def role_by_word(stored: Stored) -> Role | None:
    """Return the role that a word inside an array's name suggests."""
    if re.search(_BAD_PIXELS, leaf_name(stored)):
        return None
    return next((role for role, words in _WORDS.items() if re.search(words, leaf_name(stored))), None)


def candidates(arrays: list[Stored], role: Role, size: tuple[int, int] | None = None) -> list[Stored]:
    """Return those of a file's arrays that could play a role. `size` is that of the frames they must go with."""
    for match in (role_by_name, role_by_word):
        if found := [each for each in arrays if match(each) == role]:
            return _distinct(found)
    taken = {each.fetch for each in arrays if role_by_name(each) or role_by_word(each)}
    free = _distinct([each for each in arrays if each.fetch not in taken])
    if len(_distinct(arrays)) == 1:
        return free
    if role == "measurement" and (main := [each for each in free if each.is_main]):
        return main
    free = [each for each in free if not re.search(_CALIBRATION_WORDS, leaf_name(each))]
    if size:
        free = [each for each in free if any(reading.size == size for reading in _gray_readings(each))] or free
    if role == "mask":
        return [each for each in free if any(is_mask_like(reading) for reading in _gray_readings(each)[:1])]
    masks = candidates(arrays, "mask")
    others = [each for each in free if each not in masks]
    coded = [each for each in others if any(_is_coded(each, mask) for mask in masks)]
    if role == "measurement":
        return coded or others
    return [each for each in others if each not in coded and len(each.shape) > 2]


def _distinct(arrays: list[Stored]) -> list[Stored]:
    """HDF5 may link one array under several names, which then share their `fetch`."""
    return list({each.fetch: each for each in sorted(arrays, key=lambda each: each.is_main)}.values())


def _gray_readings(stored: Stored) -> list[Stack]:
    """Colour frames have none."""
    return axes.readings(stored, colour=False) if sum(side > 1 for side in stored.shape) <= 3 else []


def _is_coded(stored: Stored, mask: Stored) -> bool:
    if not (_gray_readings(stored) and _gray_readings(mask)):
        return False
    meas, patterns = axes.agree(_gray_readings(stored), _gray_readings(mask))
    return meas.size == patterns.size and is_modulated_by(meas, patterns)
