"""Headerless files straight from a camera, which only a profile can describe."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from scitool.camera.pixel_formats import PIXEL_FORMATS, PixelFormat
from scitool.core.arrays import Array
from scitool.core.errors import ScitoolError
from scitool.core.wording import option
from scitool.io.formats.stored import Container, Index, Stored

if TYPE_CHECKING:
    from scitool.camera.profile import Sensor

RAW_ENDINGS = (".raw", ".bin", ".dat")


def read(path: Path, sensor: "Sensor | None") -> Container:
    """Open a headerless file, whose size and pixel format the `sensor` gives."""
    if not (sensor and sensor.size and sensor.packing):
        raise ScitoolError(
            f"{path} has no header, so its size and pixel format are unknown. "
            f"Give a {option('profile')} with width, height and pixel_format; `scitool profiles new` writes a starter."
        )
    packing, (height, width) = sensor.packing, sensor.size
    image_bytes, length = packing.byte_count(height * width), path.stat().st_size
    count, extra = divmod(length, image_bytes)
    if extra:
        raise ScitoolError(
            f"{path} has {length:,} bytes: {count} x {image_bytes:,} for images of {width}x{height} "
            f"{packing.name}, and {extra:,} over. {_what_would_fit(length, width, height, packing)}"
        )

    def fetch(index: Index) -> Array:
        start, stop, _ = index[0].indices(count)
        data = np.fromfile(path, np.uint8, (stop - start) * image_bytes, offset=start * image_bytes)
        images = np.stack([packing.unpack(image, height * width) for image in data.reshape(stop - start, image_bytes)])
        if images.max() > packing.max_value:
            raise ScitoolError(
                f"{path} holds values up to {images.max()}, more than {packing.name} allows. "
                "If the camera fills the high bits of each word, use the 16-bit pixel_format."
            )
        return images.reshape(-1, height, width)[:, *index[1:]]

    stored = Stored(path, "", (count, height, width), np.dtype(np.uint16), "pictures", fetch)
    return Container(path, f"raw {packing.name}", [stored])


def _what_would_fit(length: int, width: int, height: int, packing: PixelFormat) -> str:
    fits = [
        f"{length // each.byte_count(width * height)} of {each.name}"
        for each in PIXEL_FORMATS.values()
        if each.bayer == packing.bayer and length % each.byte_count(width * height) == 0
    ]
    heights = [rows for rows in range(height // 2 + 1, 2 * height) if length % packing.byte_count(width * rows) == 0]
    fits += [f"a height of {rows}" for rows in sorted(heights, key=lambda rows: abs(rows - height))[:2]]
    if fits:
        return f"What would fit: {', '.join(fits)}. Correct the profile, or copy the file again if it is cut off."
    image_bytes = packing.byte_count(width * height)
    return (
        f"A file of {max(length // image_bytes, 1) * image_bytes:,} bytes would fit. "
        "Check the profile's width and height, and that the file is whole and has no header."
    )


def write(path: Path, chunks: Iterable[Array], packing: PixelFormat) -> None:
    """Write images end to end in a camera's pixel format, with no header."""
    with path.open("wb") as file:
        for chunk in chunks:
            for image in chunk:
                file.write(packing.pack(image))
