"""Nikon's ND2 files, through nd2."""

import math
import re
import weakref
from pathlib import Path

import nd2
import numpy as np

from scitool.core.arrays import Array
from scitool.io.formats.stored import Container, Index, Stated, Stored, from_pages
from scitool.io.formats.time_stamps import frame_rate_of

_WITHIN_FRAME = "CYXS"
_MS_PER_UNIT = {"ms": 1, "s": 1000}


def read(path: Path) -> Container:
    """Open an ND2 file, with its axes and time stamps."""
    file = nd2.ND2File(path)
    axes, shape = "".join(file.sizes), tuple(file.sizes.values())
    outer = len(axes.rstrip(_WITHIN_FRAME))

    def fetch(index: Index) -> Array:
        return from_pages(lambda number: np.array(file.read_frame(number)), shape, outer, index)

    weakref.finalize(fetch, file.close)
    fetch(tuple(slice(side - 1, side) for side in shape))  # A file that was cut off fails here.
    exposure = re.search(r"Exposure: *([\d.]+) *(m?s)", file.text_info.get("capturing", ""))
    pixel_size = file.voxel_size().x
    times_ms = _times_ms(file, shape[:outer]) if "T" in axes and not file.is_legacy else None
    first_series = (
        None if times_ms is None else times_ms[tuple(slice(None) if each == "T" else 0 for each in axes[:outer])]
    )
    stated = Stated(
        frame_rate=frame_rate_of(first_series),
        exposure_ms=float(exposure[1]) * _MS_PER_UNIT[exposure[2]] if exposure else None,
        white_level=2**file.attributes.bitsPerComponentSignificant - 1 if file.dtype.kind == "u" else None,
        pixel_size_um=None if pixel_size == 1 else pixel_size,  # 1 stands for no calibration.
    )
    stored = Stored(
        path, "", shape, file.dtype, "time first", fetch, axes=axes, has_true_channels=True, times_ms=times_ms
    )
    return Container(path, "Nikon ND2", [stored], stated=stated)


def _times_ms(file: nd2.ND2File, loops: tuple[int, ...]) -> Array:
    stamped = {each["Index"]: 1000 * each["Time [s]"] for each in file.events() if {"Index", "Time [s]"} <= each.keys()}
    return np.array([stamped.get(number) for number in range(math.prod(loops))], float).reshape(loops)
