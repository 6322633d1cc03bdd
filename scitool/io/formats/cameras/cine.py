"""Phantom's Cine files, through pims."""

from pathlib import Path
from typing import Any

import numpy as np
import pims

from scitool.core.arrays import Array, as_floats
from scitool.core.errors import ScitoolError, warn
from scitool.core.wording import option
from scitool.io.formats.stored import Container, Stated, pictures
from scitool.io.formats.time_stamps import frame_rate_of, without_rounding

_GRAY, _UNINTERPOLATED = 0, 2
_PACKED_10_BITS = 256  # The 12-bit packing is linear, and pims unpacks both.
_LINEAR_WHITE = 4095
_INTERNAL_CLOCK = 0
_CLOCK_MS = 1e-3
_BAYER_ORDERS = {3: "GBRG", 4: "RGGB"}  # Older sensors' codes each stand for two orders.
_COLOUR_FILTER_BITS = 0xFFFFFF  # The rest says which of a camera's heads are gray.


class _AsGray(pims.Cine):
    """pims refuses a mosaic, which is laid out just as a gray picture is."""

    cfa = compression = _GRAY


def read(path: Path) -> Container:
    """Open a Cine file, packed or not, with its time stamps."""
    movie = pims.Cine(str(path))
    setup, bayer = movie.setup_fields_dict, None
    if movie.compression == _UNINTERPOLATED:
        colour_filter = setup["cfa"] & _COLOUR_FILTER_BITS
        movie, bayer = _AsGray(str(path)), _BAYER_ORDERS.get(colour_filter)
        if colour_filter and not bayer:
            warn(f"{path} is a Bayer mosaic of an order that it does not state. Give {option('bayer')}.")
    elif movie.compression:
        raise ScitoolError(f"{path} is compressed as JPEG, so it has lost the sensor's values. Save it as Cine Raw.")
    picture, black, white = movie.get_frame, setup.get("black_level", 0), setup.get("white_level", 0)
    highest = 2 ** min(setup["real_bpp"] or 16, 8 * movie.pixel_type.itemsize) - 1
    if movie.bitmapinfo_dict["bi_compression"] == _PACKED_10_BITS:
        linear = _linear_values()
        picture, black, white = lambda number: linear[movie.get_frame(number)], 0, _LINEAR_WHITE
    elif not 0 <= black < white <= highest:
        black, white = 0, highest
    times_ms = without_rounding(_times_ms(movie), _CLOCK_MS, setup["frame_rate"])
    rate, saved_every = _rate(setup, frame_rate_of(times_ms))
    stated = Stated(
        frame_rate=rate,
        saved_every=saved_every,
        exposure_ms=setup.get("shutter_ns", 1000 * setup["shutter"]) / 1e6,
        bayer=bayer,
        black_level=black,
        white_level=white,
    )
    return Container(path, "Phantom Cine", [pictures(path, len(movie), picture, times_ms)], stated=stated)


def _linear_values() -> Array:
    """Return the light that each code of a 10-bit packed file stands for, with black at 0 and white at 4095.

    The camera packs 12 linear bits along the transfer curve of ITU-R BT.709, with black at code 64. Noise below black
    stays negative, since clipping it would raise the mean of a dark area.
    """
    signal = (np.arange(2**10) - 63) / (1014 - 63)
    light = np.where(signal < 0.081, signal / 4.5, (np.abs(signal + 0.099) / 1.099) ** (1 / 0.45))
    return as_floats(np.minimum(light - light[64] * (1 - light), 1) * _LINEAR_WHITE)


def _times_ms(movie: pims.Cine) -> Array:
    """Whole seconds and their fractions are kept apart until the first stamp is taken off, or digits would be lost."""
    seconds = np.array([(moment.timestamp(), fraction) for moment, fraction in movie.frame_time_stamps[: len(movie)]])
    return 1000 * (seconds - seconds[0]).sum(1)


def _rate(setup: dict[str, Any], stamped: float | None) -> tuple[float, int]:
    """Return the camera's rate, and how many of its images each saved one stands for.

    Under an external clock, the rate in the header is only the last one that was set.
    """
    ratio = setup["frame_rate"] / stamped if stamped else 1
    is_whole = round(ratio) >= 1 and abs(ratio / round(ratio) - 1) < 1e-4
    if not stamped or (is_whole and (round(ratio) == 1 or setup["trig_frame"] == _INTERNAL_CLOCK)):
        return setup["frame_rate"], round(ratio)
    return stamped, 1
