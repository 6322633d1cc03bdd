"""What OME-XML says of each image series: the files that hold it, its channels and its times."""

from dataclasses import dataclass
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from scitool.core.arrays import Array

MS_PER_UNIT = {"h": 3.6e6, "min": 6e4, "s": 1e3, "ms": 1.0, "\N{MICRO SIGN}s": 1e-3, "us": 1e-3, "ns": 1e-6, "ps": 1e-9}


@dataclass(frozen=True)
class Series:
    """A series is one `Image` element, which is one position of a microscope's stage."""

    other_files: list[str]  # The names of those that hold its pages, besides the file with the XML.
    has_own_pages: bool
    has_named_channels: bool
    interval_ms: float | None
    exposure_ms: float | None
    plane_times_ms: dict[tuple[int, int, int], float]  # By time, slice and channel.

    def times_ms(self, axes: str, shape: tuple[int, ...]) -> Array | None:
        """Return each page's time for an array with these leading axes, NaN where the file gives none."""
        if not self.plane_times_ms:
            return None
        times = np.full(shape, np.nan)
        for place, time in self.plane_times_ms.items():
            numbers = dict(zip("TZC", place, strict=True))
            index = tuple(numbers.pop(axis, 0) for axis in axes)
            if not any(numbers.values()) and all(number < side for number, side in zip(index, shape, strict=True)):
                times[index] = time
        return times


def metadata_file(xml: str) -> str | None:
    """Return the name of the file that describes the set, if this one holds only pixels."""
    pointer = ElementTree.fromstring(xml).find("{*}BinaryOnly") if "BinaryOnly" in xml else None
    return None if pointer is None else pointer.get("MetadataFile")


def series_in(xml: str) -> list[Series]:
    """Return a description of each series, in the order of the XML."""
    root = ElementTree.fromstring(xml)
    return [_series(pixels, root.get("UUID")) for pixels in root.findall("{*}Image/{*}Pixels")]


def _series(pixels: Element, own_uuid: str | None) -> Series:
    places = [block.find("{*}UUID") for block in pixels.findall("{*}TiffData")]
    others = [each.get("FileName", "") for each in places if each is not None and each.text != own_uuid]
    planes = pixels.findall("{*}Plane")
    return Series(
        other_files=list(dict.fromkeys(others)),
        has_own_pages=len(others) < len(places),
        has_named_channels=any(each.get("Name") for each in pixels.findall("{*}Channel")),
        interval_ms=_milliseconds(pixels, "TimeIncrement"),
        exposure_ms=_only({_milliseconds(each, "ExposureTime") for each in planes}),
        plane_times_ms={
            (int(each.get("TheT", 0)), int(each.get("TheZ", 0)), int(each.get("TheC", 0))): time
            for each in planes
            if (time := _milliseconds(each, "DeltaT")) is not None
        },
    )


def _only(values: set[float | None]) -> float | None:
    return values.pop() if len(values) == 1 else None


def _milliseconds(element: Element, key: str) -> float | None:
    factor = MS_PER_UNIT.get(element.get(f"{key}Unit", "s"))
    return float(element.attrib[key]) * factor if factor and key in element.attrib else None
