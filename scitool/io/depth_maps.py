"""Depth maps and point clouds on disk."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from scitool.core.arrays import Array, Floats, as_floats, describe_shape
from scitool.core.errors import ScitoolError
from scitool.io import formats
from scitool.io.discovery.source import Source, open_frames
from scitool.io.formats import images

PREVIEW_SUFFIX, MILLIMETRE_SUFFIX = ".preview.png", ".mm.png"


def read_depth(path: Path, png_units_per_metre: float) -> Array:
    """Read a depth map in metres. Whole numbers are in the data set's PNG unit, and floats are in metres already."""
    found = Source.open(str(path)).find_by_word("depth")
    stored, stack = found.stored, found.stack()
    if len(stack) > 1 or stack.is_colour or stored.dtype.itemsize == 1:
        raise ScitoolError(
            f"{path} is {describe_shape(stored.shape)} {stored.dtype}, not one depth map. Use 16-bit PNG or floats."
        )
    unit = 1000 if path.name.lower().endswith(MILLIMETRE_SUFFIX) else png_units_per_metre
    return stack.fetch(0, 1)[0].astype(np.float64) / (1 if stored.dtype.kind == "f" else unit)


def name_of(path: Path) -> str:
    """Return the name that a depth map shares with its picture and its truth."""
    return Path(path.name.casefold().replace(MILLIMETRE_SUFFIX, ".png")).stem


def depth_files(path: Path) -> dict[str, list[Path]]:
    """Return a folder's depth maps by name, without previews or millimetre copies of maps that are there in metres."""
    if not path.is_dir():
        formats.check_file(path)
    found = defaultdict(list)
    for file in images.listing(path) if path.is_dir() else [path]:
        if file.suffix.lower() in (*formats.ARRAY_ENDINGS, ".png", ".pgm") and not file.name.lower().endswith(
            PREVIEW_SUFFIX
        ):
            found[name_of(file)].append(file)
    if not found:
        raise ScitoolError(f"{path} holds no depth maps. Name a folder of TIFF, NPY or 16-bit PNG files.")
    return {
        name: [each for each in files if not each.name.lower().endswith(MILLIMETRE_SUFFIX)] or files
        for name, files in found.items()
    }


def read_maps(path: Path) -> Iterator[Floats]:
    """Yield the maps in a result of `scitool depth`, with their NaN."""
    stack = open_frames(str(path))
    return (as_floats(stack.fetch(number, number + 1)[0]) for number in range(len(stack)))


def write_millimetres(path: Path, depth: Floats, is_relative: bool) -> None:
    """Write thousandths of depth as a 16-bit PNG. NaN and depth past 65.535 become 0, which data sets use for none."""
    values = np.where(depth < 65.535, depth * 1000 + 0.5, 0).astype(np.uint16)
    unit = "thousandths, relative" if is_relative else "millimetres"
    images.write_picture(path, values, f"depth in {unit}; 0 is unknown or out of range")


def write_point_cloud(path: Path, depth: Floats, rgb: Array, focal_px: float, is_relative: bool) -> None:
    """Write a binary PLY file: x right, y down, and z away from a pinhole on the picture's middle."""
    rows, columns = (np.arange(side) - (side - 1) / 2 for side in depth.shape)
    points = np.empty(depth.shape, [("place", "<f4", 3), ("colour", "u1", 3)])
    points["place"] = np.dstack([depth * columns / focal_px, depth * rows[:, None] / focal_px, depth])
    points["colour"] = rgb * 255 + 0.5
    properties = [f"property float {axis}" for axis in "xyz"] + [
        f"property uchar {each}" for each in ("red", "green", "blue")
    ]
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"comment {'relative depth, of unknown scale' if is_relative else 'metres'}",
        f"element vertex {depth.size}",
        *properties,
        "end_header\n",
    ]
    path.write_bytes("\n".join(header).encode() + points.tobytes())
