"""Andor's SIF files, through sif_parser."""

from pathlib import Path

import numpy as np
import sif_parser

from scitool.core.arrays import Array
from scitool.io.formats.stored import Container, Stated, pictures
from scitool.io.formats.time_stamps import frame_rate_of, without_rounding

_CLOCK_MS = 1e-3


def read(path: Path) -> Container:
    """Open a SIF file, with its time stamps if it has any."""
    mapped, about = sif_parser.np_open(str(path), lazy="memmap")
    count, height, width = mapped.shape
    start = mapped.offset

    def picture(number: int) -> Array:
        # Not from the map, whose pages would stay resident.
        return np.fromfile(path, "<f4", height * width, offset=start + 4 * number * height * width).reshape(height, -1)

    # With accumulations, `CycleTime` is that of one exposure, and `StackCycleTime` that of a saved image.
    rate = 1 / about["StackCycleTime"] if about.get("StackCycleTime") else None
    stamps_ms = np.array([about[f"timestamp_of_{number}"] for number in range(count)]) / 1000
    times_ms = without_rounding(stamps_ms, _CLOCK_MS, rate) if np.all(np.diff(stamps_ms) > 0) else None
    stated = Stated(frame_rate=frame_rate_of(times_ms) or rate, exposure_ms=1000 * about.get("ExposureTime", 0))
    return Container(path, "Andor SIF", [pictures(path, count, picture, times_ms)], stated=stated)
