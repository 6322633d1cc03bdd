"""Photron's MRAW files, whose headers pyMRAW reads."""

import re
import tempfile
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import pyMRAW

from scitool.core.arrays import Array
from scitool.core.errors import ScitoolError
from scitool.io.formats import cameras
from scitool.io.formats.stored import Container, Stated, pictures


def read(path: Path) -> Container:
    """Open an MRAW file, with the header that lies beside it."""
    header = _header(cameras.beside(path, cameras.PHOTRON_HEADER_ENDINGS))
    count, height, width, bits = (header[key] for key in ("Total Frame", "Image Height", "Image Width", "Color Bit"))
    if bits not in (8, 12, 16):
        raise ScitoolError(f"{path} has {bits} bits a pixel, and pyMRAW reads 8, 12 and 16. Save it as Bayer or gray.")
    image_bytes = height * width * bits // 8
    if (length := path.stat().st_size) != count * image_bytes:
        raise ValueError(f"it has {length:,} bytes, where its header needs {count * image_bytes:,}")

    def picture(number: int) -> Array:
        data = np.fromfile(path, np.uint8, image_bytes, offset=number * image_bytes)
        return (_unpacked(data) if bits == 12 else data.view(f"<u{bits // 8}")).reshape(height, width)

    depth = min(header["EffectiveBit Depth"], bits)
    shutter = float(Fraction(str(header["Shutter Speed(s)"])))
    stated = Stated(
        frame_rate=float(header["Record Rate(fps)"]),
        saved_every=header.get("Save Step") or 1,
        exposure_ms=1000 / shutter if shutter > 1 else 1000 * shutter,  # A CIHX file gives only the denominator.
        white_level=(2**depth - 1) << (bits - depth if header["EffectiveBit Side"].lower() == "higher" else 0),
    )
    return Container(path, "Photron MRAW", [pictures(path, count, picture)], stated=stated)


def _header(path: Path) -> dict[str, Any]:
    """Read the header from a copy, since pyMRAW needs a lower-case ending, and text in this machine's encoding."""
    text = path.read_text("ascii", errors="ignore")
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, f"header{path.suffix.lower()}")
        copy.write_text(text)
        header = pyMRAW.get_cih(str(copy))
    step = re.search(r"<skipFrame>(\d+)<", text)
    return header | {"Save Step": int(step[1])} if step else header


def _unpacked(data: Array) -> Array:
    """Unpack one image of 12-bit pixels. pyMRAW would unpack the whole file at once."""
    first, middle, last = data.reshape(-1, 3).astype(np.uint16).T
    return np.stack([first << 4 | middle >> 4, (middle & 15) << 8 | last], 1)
