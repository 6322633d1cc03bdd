"""Writing float32 TIFF, with the times and the pixel size where Fiji reads them. `.ome.tif` gives OME-TIFF."""

import math
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from scitool.core.arrays import Array, as_floats
from scitool.io.formats.images import is_ome
from scitool.io.formats.stored import Spacing
from scitool.io.formats.tiff import RECORD_TAG

_CLASSIC_MAX_BYTES = 2**32 - 2**25
_BYTES_PER_PAGE = 400  # Its directory, and its time in the record.
_MAX_TIMED_PAGES = 100_000  # Past this, OME's list of each page's time would be too long to open.
_RGBA_CODES = -16776961, 16711935, 65535  # Red, green and blue, as OME has them.
_UM_PER_CM = 1e4


def reserve(path: Path, shape: tuple[int, ...], spacing: Spacing) -> int:
    """Lay out a result of (T, H, W) or (T, H, W, 3), and return the byte at which its values go."""
    return _write_pages(path, None, shape, "TYXS"[: len(shape)], spacing, {}, "unfinished")


def add_record(path: Path, record: str) -> None:
    """Put the record into a file that `reserve` laid out."""
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags[RECORD_TAG].overwrite(record)


def write_for_fiji(
    path: Path,
    shape: tuple[int, ...],
    frames: Iterable[Array],
    spacing: Spacing,
    *,
    record: str | None = None,
    fps: float = 10.0,
    display: tuple[float, float] = (0, 1),
) -> None:
    """Write a hyperstack with the values unchanged. ImageJ has no float RGB, so colour becomes three channels."""
    axes, look = "TYX", {"fps": fps, "min": display[0], "max": display[1]}
    if len(shape) == 4:
        axes, shape = "TCYX", (shape[0], 3, *shape[1:3])
        frames = (plane for frame in frames for plane in np.moveaxis(frame, -1, 0))
        look = look | {"mode": "composite", "Ranges": display * 3}  # type: ignore[assignment]
    _write_pages(path, map(as_floats, frames), shape, axes, spacing, look, record)


def _write_pages(
    path: Path,
    pages: Iterator[Array] | None,
    shape: tuple[int, ...],
    axes: str,
    spacing: Spacing,
    look: dict[str, Any],
    record: str | None,
) -> int:
    """Without `pages`, room is left for them. Returns where the values start."""
    page_count = math.prod(side for side, axis in zip(shape, axes, strict=True) if axis in "TC")
    big = math.prod(shape) * 4 + page_count * _BYTES_PER_PAGE > _CLASSIC_MAX_BYTES
    imagej = not (is_ome(path) or "S" in axes)
    metadata = _ome_metadata(spacing, page_count, "C" in axes) if is_ome(path) else look | _imagej_metadata(spacing)
    scale: dict[str, Any] = {}
    if spacing.pixel_size_um:  # ImageJ takes the unit from its own metadata.
        density = (1 if imagej else _UM_PER_CM) / spacing.pixel_size_um
        scale = {"resolution": (density, density), "resolutionunit": None if imagej else "centimeter"}
    with warnings.catch_warnings():
        # Fiji opens BigTIFF through Bio-Formats, which reads the frame interval from ImageJ's description.
        warnings.filterwarnings("ignore", ".*nonconformant BigTIFF ImageJ")
        writer = tifffile.TiffWriter(path, bigtiff=big, imagej=imagej, ome=is_ome(path))
    with writer:
        place = writer.write(
            pages,
            shape=shape,
            dtype="float32",
            photometric="rgb" if "S" in axes else "minisblack",
            metadata={"axes": axes} | metadata,
            extratags=[(RECORD_TAG, "s", 0, record, True)] if record else [],
            returnoffset=True,
            **scale,
        )
    assert place
    return place[0]


def _imagej_metadata(spacing: Spacing) -> dict[str, Any]:
    timing = {"finterval": spacing.interval_ms / 1000} if spacing.interval_ms else {}
    return timing | ({"unit": "um"} if spacing.pixel_size_um else {})


def _ome_metadata(spacing: Spacing, page_count: int, is_colour: bool) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    if is_colour:
        metadata["Channel"] = {"Name": ["red", "green", "blue"], "Color": list(_RGBA_CODES)}
    if spacing.pixel_size_um:
        metadata |= {"PhysicalSizeX": spacing.pixel_size_um, "PhysicalSizeY": spacing.pixel_size_um}
    if spacing.interval_ms:
        metadata |= {"TimeIncrement": spacing.interval_ms / 1000, "TimeIncrementUnit": "s"}
    if spacing.times_ms and page_count <= _MAX_TIMED_PAGES:
        seconds = np.repeat(np.divide(spacing.times_ms, 1000), 3 if is_colour else 1)
        metadata["Plane"] = {"DeltaT": seconds.round(12).tolist()}
    return metadata
