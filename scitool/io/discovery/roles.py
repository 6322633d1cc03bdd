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
_CALIBRATION_WORDS = "dark|flat|background"


def leaf_name(stored: Stored) -> str:
    return stored.name.rpartition("/")[2].lower()


def role_by_name(stored: Stored) -> Role | None:
    return next((role for role, names in _NAMES.items() if leaf_name(stored) in names), None)


def role_by_word(stored: Stored) -> Role | None:
    return next((role for role, words in _WORDS.items() if re.search(words, leaf_name(stored))), None)


def candidates(arrays: list[Stored], role: Role, size: tuple[int, int] | None = None) -> list[Stored]:
    """Those of a file's arrays that could play a role. `size` is that of the frames they must go with."""
    for match in (role_by_name, role_by_word):
        if found := [each for each in arrays if match(each) == role]:
            return found
    free = [each for each in arrays if not (role_by_name(each) or role_by_word(each))]
    if len(arrays) == 1:
        return free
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


def _gray_readings(stored: Stored) -> list[Stack]:
    """None for colour frames."""
    return axes.readings(stored, colour=False) if sum(side > 1 for side in stored.shape) <= 3 else []


def _is_coded(stored: Stored, mask: Stored) -> bool:
    if not (_gray_readings(stored) and _gray_readings(mask)):
        return False
    meas, patterns = axes.agree(_gray_readings(stored), _gray_readings(mask))
    return meas.size == patterns.size and is_modulated_by(meas, patterns)
