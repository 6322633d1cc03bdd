"""Reading TIFF: plain stacks, ImageJ, BigTIFF, and the sets of files that OME and Micro-Manager write."""

import json
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from scitool.camera.stack import Stack
from scitool.core.errors import warn
from scitool.io.discovery.contents import is_mask_like
from scitool.io.formats import ome, tiff_pages, tiff_sets
from scitool.io.formats.assembled import joined
from scitool.io.formats.stored import RECORD_NAME, Container, Stated, Stored
from scitool.io.formats.tiff_colour import as_pictures
from scitool.io.formats.time_stamps import frame_rate_of

RECORD_TAG = 65_000  # In the range that TIFF leaves to private use.
_MAX_UNLIKE_SERIES = 4  # A file may hold a measurement, a mask, a truth and a dark frame. More are appended blocks.
_IMAGEJ_UNITS = {"sec": "s", "second": "s", "seconds": "s", "msec": "ms", "usec": "us", "\\u00B5s": "us", "hr": "h"}


@contextmanager
def _strict() -> Iterator[None]:
    """tifffile logs a broken page chain and carries on with fewer frames. Make that an error."""
    faults: list[str] = []

    def note(entry: logging.LogRecord) -> bool:
        is_page_count = "ImageJ series metadata" in entry.getMessage()  # See `_by_page_count`.
        if entry.levelno >= logging.ERROR and not is_page_count:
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
    """Open a TIFF file, with the other files of its set if it belongs to one."""
    with _strict(), tifffile.TiffFile(path) as file:
        if not file.pages:
            raise ValueError("its header leads to no page")
        if file.pages.first.dtype is None:
            raise ValueError("its first page describes no pixels")
        described_in = ome.metadata_file(file.ome_metadata or "")
        if not described_in:
            return _container(path, file)
    master = path.parent / described_in
    is_companion = master.suffix.lower() in (".ome", ".xml")
    xml = master.read_text("utf-8") if is_companion else None
    with _strict(), tifffile.TiffFile(path if is_companion else master, omexml=xml) as file:
        return _container(path, file)


def _container(path: Path, file: Any) -> Container:
    name = "NDTiff" if file.is_ndtiff else "OME-TIFF" if file.is_ome else "ImageJ TIFF" if file.is_imagej else "TIFF"
    name += " (BigTIFF)" if file.is_bigtiff else ""
    record = file.pages.first.tags.valueof(RECORD_TAG)
    texts = {RECORD_NAME: record} if isinstance(record, str) and record.startswith("{") else {}
    if texts and json.loads(record).get("kind") != "export":  # An export may hold anything, as others' files do.
        stored = as_pictures(tiff_pages.from_series(path, file.series[0]), file.pages.first, is_result=True)
        return Container(path, name, [stored], texts)
    described = ome.series_in(file.ome_metadata) if file.is_ome else []
    missing: dict[str, str] = {}
    if not tiff_sets.is_set(path, file, described):
        arrays = _single_file(path, file)
    elif _is_one_ome_stack(path, file, described) and (whole := _by_page_count(path, file)):
        arrays = [whole]
    else:
        arrays, missing = tiff_sets.positions(path, file, described)
    stated = _stated(file, described, arrays[0]) if arrays else Stated()
    return Container(path, name, arrays, texts, stated=stated, missing=missing)


def _is_one_ome_stack(path: Path, file: Any, described: list[ome.Series]) -> bool:
    """Only then can pages beyond the XML's count be added to its series."""
    is_alone = len(described) == 1 and set(described[0].other_files) <= {path.name}
    return is_alone and len(file.pages) > len(file.series[0])


def _single_file(path: Path, file: Any) -> list[Stored]:
    if whole := _by_page_count(path, file):
        return [whole]
    arrays = [tiff_pages.from_series(path, each) for each in file.series]
    if len(arrays) > 1 and (blocks := _as_appended_blocks(arrays, file.series)):
        return [as_pictures(joined(blocks, ""), file.pages.first)]
    return [
        as_pictures(replace(stored, name=f"series{number}" if len(arrays) > 1 else ""), series.keyframe)
        for number, (stored, series) in enumerate(zip(arrays, file.series, strict=True))
    ]


def _by_page_count(path: Path, file: Any) -> Stored | None:
    """Return all pages as one stack if the header counts another number, as after an interrupted or appended save."""
    if len(file.series) > 1 or not (file.is_imagej or file.is_ome):
        return None
    series, first, present = file.series[0], file.pages.first, len(file.pages)
    axes, shape = series.axes[: -len(first.shape)], series.shape[: -len(first.shape)]
    counted = math.prod(shape)
    if file.is_imagej and series.kind != "imagej":  # tifffile found the header to count more than the file holds.
        counted = file.imagej_metadata.get("images", 1)
        sides = [file.imagej_metadata.get(key, 1) for key in ("frames", "slices", "channels")]
        axes = "".join(axis for axis, side in zip("TZC", sides, strict=True) if side > 1)
        shape = tuple(side for side in sides if side > 1)
        if present == 1:
            raise ValueError(f"it has room for fewer than the {counted} images that its header counts")
    if present in (1, counted):
        return None
    file.pages.useframes = file.pages.cache = False  # A frame would take the first page's size on trust.
    pages = [page for page in (file.pages.get(n).aspage() for n in range(present)) if page.shape == first.shape]
    if len(pages) == counted:
        return None
    warn(f"{path} has {len(pages)} pages, but its header counts {counted}. All {len(pages)} are read.")
    inner = shape[1:] if axes[:1] == "T" or len(shape) > 1 else ()
    if axes == "C" and len(pages) > counted and file.is_imagej and file.imagej_metadata.get("mode") == "composite":
        axes, inner = "TC", shape
    count = len(pages) // math.prod(inner)
    axes = axes if inner else "T"
    grid = tiff_pages.PageGrid.of(pages[: count * math.prod(inner)], (count, *inner), axes, first)
    return as_pictures(grid.stored(path), first)


def _as_appended_blocks(arrays: list[Stored], series: list[Any]) -> list[Stored] | None:
    """Each call that appends to a file starts a series. Return them with a time axis, unless they differ in kind."""
    page = series[0].keyframe
    if len({(each.keyframe.shape, each.dtype, each.name) for each in series}) > 1:
        return None
    blocks = [each if len(each.shape) > len(page.shape) else _with_time_axis(each) for each in arrays]
    if len({each.shape[1:] for each in blocks}) > 1:
        return None
    if len(blocks) <= _MAX_UNLIKE_SERIES and len(blocks[0].shape) == 3:
        stacks = [Stack(each.label, each.shape, partial(each.read, 0)) for each in blocks]
        if len({is_mask_like(each) for each in stacks}) > 1 and not _is_one_mask(stacks):
            return None
    return blocks


def _is_one_mask(stacks: list[Stack]) -> bool:
    """A block of one pattern is never mask-like alone, so compare the very first image with the very last."""
    ends = np.stack([stacks[0].read(0, 1)[0], stacks[-1].read(len(stacks[-1]) - 1)[0]])
    return len(np.unique(ends)) == 2


def _with_time_axis(stored: Stored) -> Stored:
    return replace(stored, shape=(1, *stored.shape), axes=f"I{stored.axes}", fetch=lambda i: stored.fetch(i[1:])[None])


def _stated(file: Any, described: list[ome.Series], stored: Stored) -> Stated:
    """Time stamps are believed over the interval in the header, which is only what was asked for."""
    interval_ms, exposure_ms = (described[0].interval_ms, described[0].exposure_ms) if described else (None, None)
    if file.is_imagej and not described and not file.is_micromanager:
        unit = str(file.imagej_metadata.get("tunit", "s"))
        interval_ms = file.imagej_metadata.get("finterval", 0) * ome.MS_PER_UNIT.get(_IMAGEJ_UNITS.get(unit, unit), 0)
    rate = None
    if stored.times_ms is not None and "T" in stored.axes[: stored.times_ms.ndim]:
        times = np.moveaxis(stored.times_ms, stored.axes.index("T"), 0)
        rate = frame_rate_of(times.reshape(len(times), -1)[:, 0])
    return Stated(frame_rate=rate or (interval_ms and 1000 / interval_ms), exposure_ms=exposure_ms)
