"""FITS files, through astropy. Rows stay in the file's order, which astronomy's viewers show bottom first."""

from pathlib import Path
from typing import Any

from astropy.io import fits

from scitool.camera import bayer
from scitool.core.arrays import Array
from scitool.io.formats.stored import Container, Index, Stated, Stored


def read(path: Path) -> Container:
    """Open a FITS file, in which each image unit is one array."""
    with fits.open(path, memmap=False) as file:
        units = {n: unit for n, unit in enumerate(file) if unit.is_image and unit.shape and all(unit.shape)}
        arrays = [
            _stored(path, n, unit, "" if len(units) == 1 else unit.name or f"hdu{n}") for n, unit in units.items()
        ]
        header = dict(file[0].header) | dict(next(iter(units.values())).header if units else {})
    return Container(path, "FITS", arrays, stated=_stated(header, arrays[0].shape[-2:][0] if arrays else 0))


def _stored(path: Path, number: int, unit: Any, name: str) -> Stored:
    def fetch(index: Index) -> Array:
        with fits.open(path, memmap=False) as file:
            return file[number].section[index[0]][:, *index[1:]]

    last = unit.section[unit.shape[0] - 1 :]  # A file that was cut off fails here.
    return Stored(path, name, unit.shape, last.dtype, "time first", fetch)


def _stated(header: dict[str, Any], rows: int) -> Stated:
    def number(*keys: str) -> float:
        return next((header[key] for key in keys if isinstance(header.get(key), int | float)), 0)

    order = str(header.get("BAYERPAT", "")).strip().upper()
    # The order is that of the picture's top row, which is the file's last if it is stored bottom up.
    top_row = rows - 1 if str(header.get("ROWORDER", "")).strip().upper() == "BOTTOM-UP" else 0
    offsets = top_row + int(number("YBAYROFF")), int(number("XBAYROFF"))
    return Stated(
        frame_rate=number("FRAMERAT", "FPS"),
        exposure_ms=1000 * number("EXPTIME", "EXPOSURE"),
        bayer=bayer.shift_order(order, *offsets) if order in bayer.ORDERS else None,
        black_level=number("BLKLEVEL"),
        white_level=number("SATURATE"),
    )
