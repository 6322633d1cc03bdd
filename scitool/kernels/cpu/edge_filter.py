"""One pass of an edge-avoiding filter over a map and its picture."""

import numpy as np

from scitool.core.arrays import Floats
from scitool.kernels.cpu.runtime.arguments import per_thread
from scitool.kernels.cpu.runtime.kernel import kernel
from scitool.kernels.cpu.runtime.language import Floats1, Floats2, Floats3


def smooth_pairs(values: Floats, colours: Floats, down: int, across: int) -> Floats:
    """Return a map in which each pixel is averaged with the two that lie this far before it and after it.

    A pair weighs 1 / (1 + d)², where d is its squared distance in the map, (H, W), and the colours, (3, H, W).
    """
    out, width = np.empty_like(values), values.shape[1]
    smooth_row(len(values), values, colours, down, across, out, per_thread(width), per_thread(width))
    return out


@kernel
def smooth_row(
    y: int, values: Floats2, colours: Floats3, down: int, across: int, out: Floats2, totals: Floats1, pulls: Floats1
) -> None:
    """Do `smooth_pairs` for one row."""
    (height, width), one = values.shape, np.float32(1)
    for column in range(width):
        totals[column], pulls[column] = 1, 0
    for sign in range(-1, 2, 2):
        row = y + sign * down
        if 0 <= row < height:
            # Unsigned indices need no check for wrapping, which would keep the loop from being vectorised.
            own_start, other_start = np.uint64(across * (sign < 0)), np.uint64(across * (sign > 0))
            for step in range(width - across):
                x, other = np.uint64(step) + own_start, np.uint64(step) + other_start
                gap = values[row, other] - values[y, x]
                distance = one + gap * gap
                for channel in range(3):
                    change = colours[channel, row, other] - colours[channel, y, x]
                    distance += change * change
                weight = one / (distance * distance)
                totals[x] += weight
                pulls[x] += weight * gap
    for column in range(width):
        out[y, column] = values[y, column] + pulls[column] / totals[column]
