"""Princeton Instruments' SPE files, versions 2 and 3, after the maker's SPE 3.0 File Format Specification.

pims is not used: it lacks the code for 32-bit pixels, and misreads the time stamps that lie between frames.
"""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from scitool.core.arrays import Array
from scitool.core.errors import ScitoolError
from scitool.io.formats.stored import Container, Stated, pictures
from scitool.io.formats.time_stamps import frame_rate_of, without_rounding

_HEADER = np.dtype(
    {
        "names": ["exposure_s", "width", "type", "height", "footer", "frames", "regions", "version"],
        "formats": ["<f4", "<u2", "<i2", "<u2", "<u8", "<i4", "<i2", "<f4"],
        "offsets": [10, 42, 108, 656, 678, 1446, 1510, 1992],
        "itemsize": 4100,
    }
)
_TYPES = {0: "<f4", 1: "<i4", 2: "<i2", 3: "<u2", 5: "<f8", 6: "u1", 8: "<u4"}


@dataclass(frozen=True)
class _Region:
    """One sensor region's place within each frame."""

    start: int
    height: int
    width: int


def read(path: Path) -> Container:
    """Open an SPE file, in which each sensor region is one array."""
    header = np.fromfile(path, _HEADER, 1)[0]
    dtype, count = np.dtype(_TYPES[header["type"]]), int(header["frames"])
    regions = [_Region(0, int(header["height"]), int(header["width"]))]
    stride, exposure_ms = regions[0].height * regions[0].width * dtype.itemsize, 1000 * float(header["exposure_s"])
    times_ms = numbers = None
    footer = _footer(path, int(header["footer"])) if header["version"] >= 3 else None
    frame = None if footer is None else footer.find("{*}DataFormat/{*}DataBlock")
    if footer is not None and frame is not None:
        count, stride, regions = int(frame.attrib["count"]), int(frame.attrib["stride"]), _regions(frame)
        exposure_ms = float(footer.findtext(".//{*}ShutterTiming/{*}ExposureTime") or exposure_ms)
        times_ms, numbers = _stamps(path, footer, frame)
    elif header["regions"] > 1:
        raise ScitoolError(f"{path} has several sensor regions in a version 2 file. Export one as TIFF or FITS.")

    def picture(region: _Region, number: int) -> Array:
        offset = _HEADER.itemsize + number * stride + region.start
        return np.fromfile(path, dtype, region.height * region.width, offset=offset).reshape(
            region.height, region.width
        )

    arrays = [
        replace(
            pictures(path, count, partial(picture, region), times_ms),
            name=f"region{number}" if len(regions) > 1 else "",
            exposure_numbers=numbers,
        )
        for number, region in enumerate(regions)
    ]
    stated = Stated(frame_rate=frame_rate_of(times_ms), exposure_ms=exposure_ms)
    return Container(path, "Princeton SPE", arrays, stated=stated)


def _footer(path: Path, offset: int) -> Element:
    with path.open("rb") as file:
        file.seek(offset)
        return ElementTree.fromstring(file.read())


def _regions(frame: Element) -> list[_Region]:
    regions, start = [], 0
    for block in frame.findall("{*}DataBlock"):
        regions.append(_Region(start, int(block.attrib["height"]), int(block.attrib["width"])))
        start += int(block.attrib["stride"])
    return regions


def _stamps(path: Path, footer: Element, frame: Element) -> tuple[Array | None, Array | None]:
    """Return each frame's time in milliseconds and its exposure number, where they follow its pixels."""
    count, stride, offset = (int(frame.attrib[key]) for key in ("count", "stride", "size"))
    times_ms = numbers = None
    for item in footer.findall("{*}MetaFormat/{*}MetaBlock/*"):
        kind, start = item.tag.rpartition("}")[2], _HEADER.itemsize + offset
        offset += int(item.attrib["bitDepth"]) // 8
        if kind in ("TimeStamp", "FrameTrackingNumber"):
            values = np.array(np.ndarray(count, "<i8", np.memmap(path, mode="r"), start, (stride,)))
            if kind == "FrameTrackingNumber":
                numbers = values - values[0] if np.all(np.diff(values) > 0) else None
            elif times_ms is None:  # The exposure's start comes before its end.
                tick_ms = 1000 / int(item.attrib["resolution"])
                times_ms = without_rounding((values - values[0]) * tick_ms, tick_ms)
    return times_ms, numbers
