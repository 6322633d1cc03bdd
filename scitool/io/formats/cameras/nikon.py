"""Nikon's ND2 files, through nd2."""

import math
import re
import weakref
from pathlib import Path

import nd2
import numpy as np

from scitool.core.arrays import Array
from scitool.io.formats.stored import Container, Index, Stated, Stored, from_pages

_WITHIN_FRAME = "CYXS"
_MS_PER_UNIT = {"ms": 1, "s": 1000}


def read(path: Path) -> Container:
    file = nd2.ND2File(path)
    axes, shape = "".join(file.sizes), tuple(file.sizes.values())
    outer = len(axes.rstrip(_WITHIN_FRAME))

    def fetch(index: Index) -> Array:
        return from_pages(lambda number: np.array(file.read_frame(number)), shape, outer, index)

    weakref.finalize(fetch, file.close)
    fetch(tuple(slice(side - 1, side) for side in shape))  # A file that was cut off fails here.
    exposure = re.search(r"Exposure: *([\d.]+) *(m?s)", file.text_info.get("capturing", ""))
    pixel_size = file.voxel_size().x
    stated = Stated(
        frame_rate=_frame_rate(file, axes[:outer]),
        exposure_ms=float(exposure[1]) * _MS_PER_UNIT[exposure[2]] if exposure else None,
        white_level=2**file.attributes.bitsPerComponentSignificant - 1 if file.dtype.kind == "u" else None,
        pixel_size_um=None if pixel_size == 1 else pixel_size,  # 1 stands for no calibration.
    )
    stored = Stored(path, "", shape, file.dtype, "time first", fetch, axes=axes)
    return Container(path, "Nikon ND2", [stored], stated=stated)


def _frame_rate(file: nd2.ND2File, loops: str) -> float | None:
    if "T" not in loops or file.is_legacy:
        return None
    steps = file.sizes["T"] - 1
    stride = math.prod(file.sizes[axis] for axis in loops.partition("T")[2])
    first, last = (file.frame_metadata(n).channels[0].time.relativeTimeMs for n in (0, steps * stride))  # type: ignore[union-attr]
    return 1000 * steps / (last - first) if last > first else None
