"""Andor's SIF files, through sif_parser."""

from pathlib import Path

import numpy as np
import sif_parser

from scitool.core.arrays import Array
from scitool.io.formats.stored import Container, Stated, pictures


def read(path: Path) -> Container:
    mapped, about = sif_parser.np_open(str(path), lazy="memmap")
    count, height, width = mapped.shape
    start = mapped.offset

    def picture(number: int) -> Array:
        # Not from the map, whose pages would stay resident.
        return np.fromfile(path, "<f4", height * width, offset=start + 4 * number * height * width).reshape(height, -1)

    cycle = about.get("CycleTime")
    stated = Stated(frame_rate=cycle and 1 / cycle, exposure_ms=1000 * about.get("ExposureTime", 0))
    return Container(path, "Andor SIF", [pictures(path, count, picture)], stated=stated)
