"""Pictures of a scene, as opposed to sensor data: EXIF rotation applies, and may tell the focal length."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import SupportsFloat

import numpy as np
from PIL import ExifTags, Image

from scitool.camera.profile import Sensor
from scitool.camera.stack import Stack
from scitool.core.arrays import Array
from scitool.core.errors import ScitoolError, first_few, warn
from scitool.io import formats
from scitool.io.discovery.source import Source
from scitool.io.formats import images
from scitool.io.formats.stored import reading
from scitool.io.records import ReconstructionRecord, SimulationRecord
from scitool.io.stated import spacing_of

_FILM_DIAGONAL_MM = math.hypot(36, 24)
# Notes that cameras and systems put beside pictures, and the point clouds of an earlier run.
_NOT_PICTURES = (".aae", ".xmp", ".json", ".txt", ".csv", ".md", ".toml", ".db", ".ini", ".ply")
MOVIE_NAME = "depth.mp4"
_MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}
# By EXIF orientation: whether rows and columns swap, then the direction of each.
_ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


@dataclass(frozen=True)
class Photographs:
    """These are one input's upright frames, with the focal length in pixels and the times that its file gives."""

    stack: Stack
    focal_px: float | None
    times_ms: list[float] | None


def is_depth_output(path: Path) -> bool:
    """Return whether `scitool depth` wrote this file."""
    try:
        if path.suffix.lower() == ".png":
            with reading(path), Image.open(path) as image:
                return str(image.info.get(images.NOTE_KEY, "")).startswith("depth")
        return path.suffix.lower() in images.TIFF_ENDINGS and Source.open(str(path)).kind == "depth"
    except ScitoolError:
        return False


def open_photographs(spec: str, sensor: Sensor | None = None) -> Photographs:
    """Open one picture, a video or a stack of frames, turned upright."""
    found = Source.open(spec, sensor).find_photographs()
    if is_depth_output(found.path):
        raise ScitoolError(f"{spec} is an output of `scitool depth`. Name the picture that it came from.")
    stack, focal_px, record = found.stack(), None, found.source.record
    if len(stack) == 1 and found.path.suffix.lower() in images.PICTURE_ENDINGS + images.TIFF_ENDINGS:
        stack, focal_px = _with_exif(found.path, stack)
    if turns := found.source.container.stated.quarter_turns:
        size = stack.size[:: -1 if turns % 2 else 1]
        stack = stack.map(lambda frames: np.rot90(frames, turns, (1, 2)), (*size, *stack.shape[3:]))
    if not focal_px and isinstance(record, ReconstructionRecord | SimulationRecord):
        focal_px = record.profile.get("lens", {}).get("focal_length_px")
    times = spacing_of(found.source, len(stack)).times_ms
    return Photographs(stack, focal_px, list(times) if times else None)


def _with_exif(path: Path, stack: Stack) -> tuple[Stack, float | None]:
    try:
        with images.open_with_pillow(path) as image:
            # A TIFF's and a JPEG's further pictures are thumbnails and the like.
            if image.format not in ("TIFF", "MPO") and (count := getattr(image, "n_frames", 1)) > 1:
                warn(f"{path} holds {count} pictures, and only one is read. Save them singly, or as a video.")
            exif = image.getexif()
            tags = dict(exif) | exif.get_ifd(ExifTags.IFD.Exif)
    except Image.UnidentifiedImageError:  # Pillow cannot open every TIFF, and cameras write none of those.
        return stack, None
    focal_px = _focal_px(tags, stack.size)
    swap, down, across = _ORIENTATIONS.get(tags.get(ExifTags.Base.Orientation, 1), (False, 1, 1))

    def upright(frames: Array) -> Array:
        return (np.swapaxes(frames, 1, 2) if swap else frames)[:, ::down, ::across]

    return stack.map(upright, (*stack.size[:: -1 if swap else 1], *stack.shape[3:])), focal_px


def _focal_px(tags: dict[int, object], size: tuple[int, int]) -> float | None:
    def number(tag: int) -> float:
        value = tags.get(tag)
        return float(value) if isinstance(value, SupportsFloat) and 0 < float(value) < math.inf else 0.0

    if equivalent := number(ExifTags.Base.FocalLengthIn35mmFilm):
        return equivalent * math.hypot(*size) / _FILM_DIAGONAL_MM
    unit = _MM_PER_UNIT.get(int(number(ExifTags.Base.FocalPlaneResolutionUnit) or 2), math.inf)
    as_shot = max(number(ExifTags.Base.ExifImageWidth), number(ExifTags.Base.ExifImageHeight)) or max(size)
    return (
        number(ExifTags.Base.FocalLength) * number(ExifTags.Base.FocalPlaneXResolution) / unit * max(size) / as_shot
        or None
    )


def photographs_named(specs: list[str]) -> list[str]:
    """Return the inputs, with each folder replaced by its pictures. Whatever else it holds is named in a warning."""
    named = {Path(spec).resolve() for spec in specs}
    found: list[str] = []
    for spec in specs:
        folder = formats.split_spec(spec)[0]
        found += map(str, _pictures_to_read(folder, named)) if folder.is_dir() else [spec]
    return list(dict.fromkeys(found))


def _pictures_to_read(folder: Path, named: set[Path]) -> list[Path]:
    """The outputs of an earlier run are no pictures."""
    pictures = set(images.pictures_in(folder))
    entries = [path for path in images.listing(folder) if not (path in pictures and is_depth_output(path))]
    inside = [path for path in entries if path in pictures]
    if not inside:
        raise ScitoolError(f"{folder} holds no JPEG, HEIC, PNG or TIFF pictures. Name a file in it, or another folder.")
    others = [path for path in entries if path not in pictures and path.resolve() not in named]
    if left_out := [path.name for path in others if _may_hold_pictures(path)]:
        warn(
            f"{folder}: left out {first_few(left_out, 10)}. A folder stands only for the still pictures directly in "
            "it. Name a video, an array file or a subfolder itself, and save any other format as JPEG or PNG."
        )
    return inside


def _may_hold_pictures(path: Path) -> bool:
    if path.is_dir():
        try:
            return path.is_symlink() or any(map(_may_hold_pictures, images.listing(path)))  # A link could loop.
        except ScitoolError:
            return True
    if is_depth_output(path):
        return False
    return path.suffix.lower() not in _NOT_PICTURES and path.name != MOVIE_NAME
