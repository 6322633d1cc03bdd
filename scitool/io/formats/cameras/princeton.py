"""Princeton Instruments' SPE files, through pims."""

import math
from pathlib import Path

import numpy as np
import pims

from scitool.core.errors import ScitoolError
from scitool.io.formats.stored import Container, Stated, pictures

_HEADER_BYTES = 4100
_FOOTER_POINTER = 678  # From version 3 on, this place in the header says where the pixels end.


def read(path: Path) -> Container:
    movie = pims.SpeStack(str(path), check_filesize=False)
    pixels_end = _HEADER_BYTES + len(movie) * math.prod(movie.frame_shape) * movie.pixel_type.itemsize
    has_footer = movie.metadata["file_header_ver"] >= 3
    has_gaps = has_footer and np.fromfile(path, "<u8", 1, offset=_FOOTER_POINTER)[0] != pixels_end
    if has_gaps or len(movie.metadata["ROIs"]) > 1:
        raise ScitoolError(
            f"{path} has several regions, or time stamps between its frames, which pims misreads. "
            "Export it as TIFF or FITS."
        )
    stated = Stated(exposure_ms=1000 * movie.metadata["exp_sec"])
    return Container(path, "Princeton SPE", [pictures(path, len(movie), movie.get_frame)], stated=stated)
