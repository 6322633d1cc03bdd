"""DNG files, through rawpy: the visible part of the mosaic, with no scaling or demosaicing."""

from pathlib import Path

import numpy as np
import rawpy

from scitool.camera import bayer
from scitool.core.errors import ScitoolError, warn
from scitool.core.wording import for_caller
from scitool.io.formats.stored import Container, Stated, pictures


def read(path: Path) -> Container:
    """Open a DNG file as a stack of one mosaic."""
    with path.open("rb") as file, rawpy.imread(file) as raw:
        mosaic, order = raw.raw_image_visible.copy(), None
        if mosaic.ndim == 3:
            raise ScitoolError(f"{path} is already demosaiced. Save the sensor's own mosaic, not a linear DNG.")
        if raw.num_colors > 1:
            order = "".join(chr(raw.color_desc[colour]) for colour in raw.raw_colors_visible[:2, :2].ravel())
            if np.asarray(raw.raw_pattern).shape != (2, 2) or order not in bayer.ORDERS:
                raise ScitoolError(f"{path} has a colour filter that is not Bayer's. Use a Bayer or gray sensor.")
        blacks = raw.black_level_per_channel if order else raw.black_level_per_channel[:1]
        if max(blacks) - min(blacks) > 1:
            remedy = for_caller(command="Give --dark", python="Subtract a dark frame")
            warn(f"{path} has a black level for each colour, and their mean is used. {remedy} for a better one.")
        stated = Stated(
            exposure_ms=1000 * raw.other.shutter_speed,
            bayer=order,
            black_level=float(np.mean(blacks)),
            white_level=raw.white_level,
        )
    return Container(path, "DNG", [pictures(path, 1, lambda _: mosaic)], stated=stated)
