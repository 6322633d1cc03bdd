"""Depth maps and point clouds on disk."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from scitool.core.arrays import Array, Floats, describe_shape
from scitool.core.errors import ScitoolError
from scitool.io import formats
from scitool.io.discovery.source import Source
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


def write_millimetres(path: Path, metres: Floats) -> None:
    """Write depth as a 16-bit PNG. A depth past 65.535 m becomes 0, which data sets use for an unknown one."""
    values = np.where(metres < 65.535, metres * 1000 + 0.5, 0).astype(np.uint16)
    images.write_picture(path, values, "depth in millimetres; 0 is out of range")


def write_point_cloud(path: Path, metres: Floats, rgb: Array, focal_px: float) -> None:
    """Write a binary PLY file in metres: x right, y down, and z away from a pinhole on the picture's middle."""
    rows, columns = (np.arange(side) - (side - 1) / 2 for side in metres.shape)
    points = np.empty(metres.shape, [("place", "<f4", 3), ("colour", "u1", 3)])
    points["place"] = np.dstack([metres * columns / focal_px, metres * rows[:, None] / focal_px, metres])
    points["colour"] = rgb * 255 + 0.5
    properties = [f"property float {axis}" for axis in "xyz"] + [
        f"property uchar {each}" for each in ("red", "green", "blue")
    ]
    header = [
        "ply",
        "format binary_little_endian 1.0",
        "comment metres",
        f"element vertex {metres.size}",
        *properties,
        "end_header\n",
    ]
    path.write_bytes("\n".join(header).encode() + points.tobytes())
