"""NorPix's SEQ files, through pims."""

from pathlib import Path

import numpy as np
import pims

from scitool.core.arrays import Array
from scitool.core.errors import ScitoolError, warn
from scitool.core.wording import option
from scitool.io.formats.stored import Container, Stated, pictures
from scitool.io.formats.time_stamps import frame_rate_of, without_rounding

_GRAY, _MOSAIC = 100, 101


def read(path: Path) -> Container:
    """Open a SEQ file, with its time stamps."""
    movie = pims.NorpixSeq(str(path), as_raw=True)
    header = movie.header_dict
    if header["image_format"] not in (_GRAY, _MOSAIC) or header["bit_depth"] not in (8, 16, 32):
        raise ScitoolError(f"{path} is in colour, packed or compressed. Export it as uncompressed gray or raw Bayer.")
    if header["image_format"] == _MOSAIC:
        warn(f"{path} is a Bayer mosaic, and is read as gray unless you give {option('bayer')}.")
    count = header["allocated_frames"] or len(movie)
    if len(movie) < count:
        raise ValueError(f"{len(movie)} of {count} frames are there")

    def picture(number: int) -> Array:
        rows = movie.get_frame(number).view(f"<u{header['bit_depth'] // 8}")
        return rows[:, : header["width"]]

    seconds = np.array([movie.get_time_float(number) for number in range(count)])
    clock_ms = 1e-3 if header["version"] >= 5 else 1
    times_ms = without_rounding(np.round(1000 * (seconds - seconds[0]), 3), clock_ms)
    # The rate in the header is only for playback.
    stated = Stated(frame_rate=frame_rate_of(times_ms), white_level=movie.metadata["gamut"])
    return Container(path, "NorPix SEQ", [pictures(path, count, picture, times_ms)], stated=stated)
