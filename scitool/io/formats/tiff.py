"""TIFF: plain stacks, ImageJ, OME and BigTIFF."""

import functools
import logging
import math
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from scitool.core.arrays import Array, as_floats
from scitool.io.formats.stored import RECORD_NAME, Container, Index, Stored, read_whole

_RECORD_TAG = 65_000  # In the range that TIFF leaves to private use.
_CLASSIC_MAX_BYTES = 2**32 - 2**25
_BYTES_PER_PAGE = 300  # Its directory, and its time in the record.


@contextmanager
def _strict() -> Iterator[None]:
    """tifffile logs a broken page chain and carries on with fewer frames. Make that an error."""
    faults: list[str] = []

    def note(entry: logging.LogRecord) -> bool:
        if entry.levelno >= logging.ERROR or "missing" in entry.getMessage():
            faults.append(entry.getMessage())
        return False

    tifffile.logger().addFilter(note)
    try:
        yield
    finally:
        tifffile.logger().removeFilter(note)
    if faults:
        raise ValueError(faults[0].rpartition("> ")[2])


def read(path: Path) -> Container:
    with _strict(), tifffile.TiffFile(path) as file:
        series = file.series
        first = series[0]
        record = file.pages.first.tags.valueof(_RECORD_TAG)
        if len(series) > 1 and all(len(each) == 1 and each.shape == first.shape for each in series):
            # Frames appended one by one each start a series of their own.
            arrays = [
                _paged(path, "", [each.keyframe.index for each in series], (len(series), *first.shape), first.dtype)
            ]
        else:
            names = [f"series{number}" for number in range(len(series))] if len(series) > 1 else [""]
            arrays = [_series(path, name, number, series[number]) for number, name in enumerate(names)]
        kind = "OME-TIFF" if file.is_ome else "ImageJ TIFF" if file.is_imagej else "TIFF"
        if file.is_bigtiff:
            kind += " (BigTIFF)"
    return Container(path, kind, arrays, {RECORD_NAME: record} if isinstance(record, str) and record[:1] == "{" else {})


def _paged(path: Path, name: str, pages: list[Any], shape: tuple[int, ...], dtype: np.dtype[Any]) -> Stored:
    """One page for each entry of the first axis. The file stays open, since finding a page means walking to it."""

    @functools.cache
    def opened() -> tifffile.TiffFile:
        file = tifffile.TiffFile(path)
        weakref.finalize(fetch, file.close)
        return file

    def fetch(index: Index) -> Array:
        with _strict():
            images = [opened().pages[page].asarray().reshape(shape[1:])[index[1:]] for page in pages[index[0]]]
        return np.stack(images)

    return Stored(path, name, shape, dtype, "time first", fetch)


def _series(path: Path, name: str, number: int, series: Any) -> Stored:
    shape, offset = series.shape, series.dataoffset
    if offset is None and not series.is_multifile and 1 < len(series) == shape[0]:
        return _paged(path, name, [page.index for page in series], shape, series.dtype)
    stored_type = series.dtype.newbyteorder(series.parent.byteorder)

    def mapped(index: Index) -> Array:
        return np.array(np.memmap(path, stored_type, "r", offset, shape)[index])

    def load() -> Array:
        with _strict():
            return tifffile.imread(path, series=number)

    fetch = read_whole(shape, str(path), load) if offset is None else mapped
    return Stored(path, name, shape, series.dtype, "time first", fetch)


def reserve(path: Path, name: str, shape: tuple[int, ...]) -> int:
    """For a result: float32 (T, H, W) or (T, H, W, 3). ImageJ's own format has no float RGB."""
    return _write_pages(path, None, shape, {"axes": "TYXS"[: len(shape)]})


def add_record(path: Path, record: str) -> None:
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags[_RECORD_TAG].overwrite(record)


def write_imagej(
    path: Path, shape: tuple[int, ...], frames: Iterable[Array], fps: float, display: tuple[float, float]
) -> None:
    """A hyperstack with the values unchanged, colour as a composite of three channels."""
    metadata = {"axes": "TYX", "fps": fps, "min": display[0], "max": display[1]}
    if len(shape) == 4:
        metadata |= {"axes": "TCYX", "mode": "composite", "Ranges": display * 3}
        frames = (plane for frame in frames for plane in np.moveaxis(frame, -1, 0))
        shape = (shape[0], 3, *shape[1:3])
    _write_pages(path, map(as_floats, frames), shape, metadata)


def _write_pages(path: Path, pages: Iterator[Array] | None, shape: tuple[int, ...], metadata: dict[str, Any]) -> int:
    """Without `pages`, room is left for them and a tag for the record. Returns where the values start."""
    page_count = math.prod(side for side, axis in zip(shape, metadata["axes"], strict=True) if axis in "TC")
    big = math.prod(shape) * 4 + page_count * _BYTES_PER_PAGE > _CLASSIC_MAX_BYTES
    with tifffile.TiffWriter(path, bigtiff=big, imagej="S" not in metadata["axes"] and not big, ome=False) as writer:
        place = writer.write(
            pages,
            shape=shape,
            dtype="float32",
            photometric="rgb" if "S" in metadata["axes"] else "minisblack",
            metadata=metadata,
            extratags=[] if pages else [(_RECORD_TAG, "s", 0, "unfinished", True)],
            returnoffset=True,
        )
    assert place
    return place[0]
