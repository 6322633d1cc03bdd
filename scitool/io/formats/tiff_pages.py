"""Reading a TIFF series in parts, from whichever files its pages are in."""

import math
import threading
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from scitool.core.arrays import Array
from scitool.core.errors import ScitoolError
from scitool.io.formats.stored import Index, Stamp, Stored, from_pages, read_part, unchanged


@dataclass(frozen=True, eq=False)
class PageGrid:
    """A grid has one of tifffile's pages for each entry of an array's leading axes, or None for an absent one."""

    pages: Array
    axes: str  # Of the grid alone.
    keyframe: Any  # The page that gives the size and type of all.

    @classmethod
    def of(cls, pages: list[Any], shape: tuple[int, ...], axes: str, keyframe: Any) -> "PageGrid":
        """Arrange a flat list of pages in a grid of this shape."""
        grid = np.empty(len(pages), object)
        for number, page in enumerate(pages):
            grid[number] = page if page is not None and any(page.databytecounts) else None
        return cls(grid.reshape(shape), axes, keyframe)

    @classmethod
    def of_series(cls, series: Any) -> "PageGrid":
        """Arrange the pages of one of tifffile's series."""
        outer = len(series.shape) - len(series.keyframe.shape)
        return cls.of(list(series), series.shape[:outer], series.axes[:outer], series.keyframe)

    @property
    def is_present(self) -> Array:
        """This has the grid's shape, and is true where there is a page."""
        return np.array([page is not None for page in self.pages.flat]).reshape(self.pages.shape)

    def split(self, axis: str) -> list["PageGrid"]:
        """Return a grid for each entry of an axis, or this grid alone if it has no such axis."""
        if axis not in self.axes:
            return [self]
        pages, axes = np.moveaxis(self.pages, self.axes.index(axis), 0), self.axes.replace(axis, "")
        return [replace(self, pages=pages[number, ...], axes=axes) for number in range(len(pages))]

    def stored(self, path: Path) -> Stored:
        """Describe the grid as one array. `path` is the file that the user named."""
        pages, lock = self.pages.ravel(), threading.Lock()
        files = {page.parent.filehandle.path for page in pages if page is not None}
        stamps = {file: Stamp.of(Path(file)) for file in files}

        def read_page(number: int) -> Array:
            if pages[number] is None:
                place = zip(self.axes, np.unravel_index(number, self.pages.shape), strict=True)
                raise ScitoolError(
                    f"{path} lacks its image at {', '.join(f'{axis}={entry}' for axis, entry in place)}. "
                    "Pick one channel and slice, or copy the whole dataset again."
                )
            handle = pages[number].parent.filehandle
            with lock, unchanged(Path(handle.path), stamps[handle.path]):
                was_closed = handle.closed
                handle.open()
                try:
                    return pages[number].asarray()
                finally:
                    if was_closed:
                        handle.close()

        shape = (*self.pages.shape, *self.keyframe.shape)
        parts = tuple(sorted(Path(file) for file in files if not path.samefile(file)))

        def fetch(index: Index) -> Array:
            return from_pages(read_page, shape, self.pages.ndim, index)

        axes = self.axes + self.keyframe.axes
        return Stored(
            path,
            "",
            shape,
            self.keyframe.dtype,
            "time first",
            fetch,
            axes=axes,
            parts=parts,
            is_written=self.is_present,
        )


def from_series(path: Path, series: Any) -> Stored:
    """Describe a series whose pages are all in the file at `path`."""
    shape, offset = series.shape, series.dataoffset
    if offset is not None:
        stored_type = series.dtype.newbyteorder(series.parent.byteorder)

        def fetch(index: Index) -> Array:
            return read_part(path, offset, shape, stored_type, index)

        return Stored(path, "", shape, series.dtype, "time first", fetch, axes=series.axes)
    # The series may have another shape than its pages, such as with axes of length 1.
    flat = PageGrid.of(list(series), (len(series),), "I", series.keyframe).stored(path)
    outer = next(n for n in range(len(shape) + 1) if math.prod(shape[:n]) == len(series))

    def page(number: int) -> Array:
        return flat.fetch((slice(number, number + 1), *[slice(None)] * (len(flat.shape) - 1)))

    return Stored(path, "", shape, flat.dtype, "time first", partial(from_pages, page, shape, outer), axes=series.axes)
