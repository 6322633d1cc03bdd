"""Reading TIFF: plain stacks, ImageJ, OME and BigTIFF."""

import functools
import itertools
import logging
import math
import operator
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from scitool.core.arrays import Array
from scitool.io.formats.stored import RECORD_NAME, Container, Index, Stored, from_pages, read_whole
from scitool.io.formats.tiff_colour import as_pictures

RECORD_TAG = 65_000  # In the range that TIFF leaves to private use.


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
        record = file.pages.first.tags.valueof(RECORD_TAG)
        if len(series) > 1 and all(len(each) == 1 and each.shape == first.shape for each in series):
            # Frames appended one by one each start a series of their own.
            pages, shape = [each.keyframe.index for each in series], (len(series), *first.shape)
            arrays = [as_pictures(_paged(path, "", pages, shape, first, f"I{first.axes}"), first.keyframe)]
        else:
            names = [f"series{number}" for number in range(len(series))] if len(series) > 1 else [""]
            arrays = [
                as_pictures(_series(path, name, number, series[number]), series[number].keyframe, bool(record))
                for number, name in enumerate(names)
            ]
        kind = "OME-TIFF" if file.is_ome else "ImageJ TIFF" if file.is_imagej else "TIFF"
        if file.is_bigtiff:
            kind += " (BigTIFF)"
    return Container(path, kind, arrays, {RECORD_NAME: record} if isinstance(record, str) and record[:1] == "{" else {})


def _paged(path: Path, name: str, pages: list[Any], shape: tuple[int, ...], series: Any, axes: str) -> Stored:
    """One page for each entry of the leading axes. The file stays open, since finding a page means walking to it."""

    @functools.cache
    def opened() -> tifffile.TiffFile:
        file = tifffile.TiffFile(path)
        weakref.finalize(fetch, file.close)
        return file

    outer = next(n for n in range(1, len(shape) + 1) if math.prod(shape[:n]) == len(pages))

    def fetch(index: Index) -> Array:
        with _strict():
            return from_pages(lambda number: opened().pages[pages[number]].asarray(), shape, outer, index)

    return Stored(path, name, shape, series.dtype, "time first", fetch, axes=axes)


def _series(path: Path, name: str, number: int, series: Any) -> Stored:
    shape, offset = series.shape, series.dataoffset
    is_paged = offset is None and len(series) > 1 and len(series) in itertools.accumulate(shape, operator.mul)
    if is_paged and not series.is_multifile:
        return _paged(path, name, [page.index for page in series], shape, series, series.axes)
    stored_type = series.dtype.newbyteorder(series.parent.byteorder)

    def mapped(index: Index) -> Array:
        return np.array(np.memmap(path, stored_type, "r", offset, shape)[index])

    def load() -> Array:
        with _strict():
            return tifffile.imread(path, series=number)

    fetch = read_whole(shape, str(path), load) if offset is None else mapped
    return Stored(path, name, shape, series.dtype, "time first", fetch, axes=series.axes)
