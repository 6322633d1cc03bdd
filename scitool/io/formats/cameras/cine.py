"""Phantom's Cine files, through pims."""

from pathlib import Path

import numpy as np
import pims

from scitool.core.errors import ScitoolError, warn
from scitool.core.wording import option
from scitool.io.formats.stored import Container, Stated, pictures

_GRAY, _UNINTERPOLATED = 0, 2
_BAYER_ORDERS = {3: "GBRG", 4: "RGGB"}  # Older sensors' codes each stand for two orders.
_COLOUR_FILTER_BITS = 0xFFFFFF  # The rest says which of a camera's heads are gray.


class _AsGray(pims.Cine):
    """pims refuses a mosaic, which is laid out just as a gray picture is."""

    cfa = compression = _GRAY


def read(path: Path) -> Container:
    movie = pims.Cine(str(path))
    setup, bayer = movie.setup_fields_dict, None
    if movie.bitmapinfo_dict["bi_compression"]:
        raise ScitoolError(
            f"{path} is a packed Cine file, whose values pims misreads. "
            "Save it again in Phantom's software with Packed turned off, or as 16-bit TIFF."
        )
    if movie.compression == _UNINTERPOLATED:
        colour_filter = setup["cfa"] & _COLOUR_FILTER_BITS
        movie, bayer = _AsGray(str(path)), _BAYER_ORDERS.get(colour_filter)
        if colour_filter and not bayer:
            warn(f"{path} is a Bayer mosaic of an order that it does not state. Give {option('bayer')}.")
    elif movie.compression:
        raise ScitoolError(f"{path} is compressed as JPEG, so it has lost the sensor's values. Save it as Cine Raw.")
    highest = 2 ** min(setup["real_bpp"] or 16, 8 * movie.pixel_type.itemsize) - 1
    has_levels = 0 <= setup.get("black_level", 0) < setup.get("white_level", 0) <= highest
    stated = Stated(
        frame_rate=setup["frame_rate"],
        saved_every=_saved_every(movie),
        exposure_ms=setup.get("shutter_ns", 1000 * setup["shutter"]) / 1e6,
        bayer=bayer,
        black_level=setup["black_level"] if has_levels else None,
        white_level=setup["white_level"] if has_levels else highest,
    )
    return Container(path, "Phantom Cine", [pictures(path, len(movie), movie.get_frame)], stated=stated)


def _saved_every(movie: pims.Cine) -> int:
    steps = np.diff([movie.get_time_to_trigger(number) for number in range(min(len(movie), 100))])
    return max(1, round(float(np.median(steps)) * movie.frame_rate)) if len(steps) else 1
