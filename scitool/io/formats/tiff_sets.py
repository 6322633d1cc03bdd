"""TIFF recordings that may span files: OME sets, Micro-Manager's stacks and NDTiff. Each position is one array."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from scitool.core.errors import warn
from scitool.io.formats import micro_manager, ome
from scitool.io.formats.assembled import without_unwritten
from scitool.io.formats.stored import Stored, lacks_part
from scitool.io.formats.tiff_colour import as_pictures
from scitool.io.formats.tiff_pages import PageGrid, from_series


def is_set(path: Path, file: Any, described: list[ome.Series]) -> bool:
    """Return whether an open TIFF file is to be read by `positions`. Call this before using its series."""
    names = {name for each in described for name in each.other_files}
    if path.name in names or len(names) > 1 or any(each.has_own_pages for each in described):
        file.is_mmstack = False  # The XML names every file of the set, and Micro-Manager's own index does not.
    # A single file that was renamed names one absent file, and tifffile then reads it as a plain one.
    return file.series[0].kind in ("ome", "mmstack", "ndtiff") or len(names) > 1


def positions(path: Path, file: Any, described: list[ome.Series]) -> tuple[list[Stored], dict[str, str]]:
    """Return an array for each position, and by name a message for each position that lacks a file."""
    found = (
        _from_index(path, file) if file.series[0].kind in ("mmstack", "ndtiff") else _from_xml(path, file, described)
    )
    names = [f"series{number}" for number in range(len(found))] if len(found) > 1 else [""]
    arrays = [
        as_pictures(without_unwritten(replace(each[0], name=name)), each[1].keyframe)
        for name, each in zip(names, found, strict=True)
        if not isinstance(each, str)
    ]
    return arrays, {name: each for name, each in zip(names, found, strict=True) if isinstance(each, str)}


def _from_xml(path: Path, file: Any, described: list[ome.Series]) -> list[tuple[Stored, PageGrid] | str]:
    found: list[tuple[Stored, PageGrid] | str] = []
    remaining = iter(file.series if file.series[0].kind == "ome" else [])
    for about in described:
        if not (about.has_own_pages or about.other_files):  # It has metadata, and no pixels anywhere.
            continue
        absent = [name for name in about.other_files if not (path.parent / name).is_file()]
        # tifffile skips a series that has no page left, so its list alone would renumber the later positions.
        series = next(remaining, None) if about.has_own_pages or len(absent) < len(about.other_files) else None
        if absent or series is None:
            found.append(lacks_part(path, absent[0] if absent else "another file of its set"))
            continue
        grid = PageGrid.of_series(series)
        times = about.times_ms(grid.axes, grid.pages.shape)
        stored = grid.stored(path)
        if not stored.parts and grid.is_present.all() and series.dataoffset is not None:
            stored = replace(stored, fetch=from_series(path, series).fetch)  # One block is quicker than its pages.
        found.append((replace(stored, has_true_channels=about.has_named_channels, times_ms=times), grid))
    return found


def _from_index(path: Path, file: Any) -> list[tuple[Stored, PageGrid] | str]:
    whole = PageGrid.of_series(file.series[0])
    if file.is_ndtiff:
        times = micro_manager.ndtiff_times(path.parent)
        if whole.axes.count("Q") == 1 and "z" in micro_manager.ndtiff_axes(path.parent):
            whole = replace(whole, axes=whole.axes.replace("Q", "Z"))
    else:
        times, summary = {}, file.micromanager_metadata["Summary"]
        planned = np.prod([summary.get(key, 1) for key in ("Frames", "Slices", "Channels", "Positions")])
        if whole.pages.size < planned:
            warn(
                f"{path} holds {whole.pages.size} of the {planned} images that were planned. If the acquisition was "
                "not stopped early, put its other files beside it."
            )
    found: list[tuple[Stored, PageGrid] | str] = []
    for number, grid in enumerate(whole.split("R")):
        if not grid.is_present.any():
            found.append(lacks_part(path, f"the file of position {number}"))
            continue
        stamps = [page and times.get((page.parent.filename, page.dataoffsets[0])) for page in grid.pages.flat]
        times_ms = np.array(stamps, float).reshape(grid.pages.shape) if times else None
        found.append((replace(grid.stored(path), has_true_channels=True, times_ms=times_ms), grid))
    return found
