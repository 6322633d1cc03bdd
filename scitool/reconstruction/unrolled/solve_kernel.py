"""An iteration of `Links.solve` on the CPU but for its tension, the gradient of that, and `Links.loads`.

Frames are (N, B, pixels), and what a snapshot's frames share is (N, pixels).
"""

from typing import Any

import numba
import numpy as np

from scitool.core.arrays import Floats
from scitool.reconstruction.unrolled.links import BLOCK, REACH
from scitool.reconstruction.unrolled.parallel import parallel_kernel

_CHUNK = 2048  # Pixels, whose frames stay in the cache from the move to the projection.
_kernel: Any = numba.njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract", "reassoc"})


@parallel_kernel
def advance(
    frames: Floats,
    previous: Floats,
    force: Floats,
    proposal: Floats,
    anchor: Floats,
    meas: Floats,
    mask: Floats,
    inverse: Floats,
    step: np.float32,
    momentum: np.float32,
    following: Floats,
    residual: Floats,
) -> None:
    """Gives the `following` frames, and the `residual` that the measurement held beyond them before the projection."""
    batch, count, pixels = frames.shape
    chunks = -(-pixels // _CHUNK)
    for task in numba.prange(batch * chunks):
        n, chunk = divmod(np.int64(task), chunks)
        part = slice(chunk * _CHUNK, (chunk + 1) * _CHUNK)
        left, measured, inverse_part = residual[n, part], meas[n, part], inverse[n, part]
        for i in range(len(left)):
            left[i] = measured[i]
        for b in range(count):
            own, past, pull, out = frames[n, b, part], previous[n, b, part], force[n, b, part], following[n, b, part]
            target, hold, pattern = proposal[n, b, part], anchor[n, b, part], mask[n, b, part]
            for i in range(len(left)):
                out[i] = own[i] + hold[i] * (target[i] - own[i]) - step * pull[i] + momentum * (own[i] - past[i])
            for i in range(len(left)):
                left[i] -= pattern[i] * out[i]
        for b in range(count):
            out, pattern = following[n, b, part], mask[n, b, part]
            for i in range(len(left)):
                out[i] += pattern[i] * (left[i] * inverse_part[i])


@_kernel
def through_projection(given: Floats, mask: Floats, inverse: Floats, residual: Floats, to_inverse: Floats) -> None:
    """Turns `given` into the gradient before the projection."""
    batch, count, pixels = given.shape
    for n in range(batch):
        seen = np.zeros(pixels, np.float32)
        for b in range(count):
            for i in range(pixels):
                seen[i] += mask[n, b, i] * given[n, b, i]
        for i in range(pixels):
            to_inverse[n, i] += seen[i] * residual[n, i]
            seen[i] *= inverse[n, i]
        for b in range(count):
            for i in range(pixels):
                given[n, b, i] -= mask[n, b, i] * seen[i]


@_kernel
def through_move(
    given: Floats,
    pulled: Floats,
    carried: Floats,
    frames: Floats,
    previous: Floats,
    force: Floats,
    proposal: Floats,
    anchor: Floats,
    step: np.float32,
    momentum: np.float32,
    to_proposal: Floats,
    to_anchor: Floats,
) -> tuple[np.float32, np.float32]:
    """On flat arrays. Turns `given` into the gradient of `frames`, and `carried` into that of `previous`."""
    to_step = to_momentum = np.float32(0)
    for i in range(len(given)):
        to_step -= force[i] * given[i]
        to_momentum += (frames[i] - previous[i]) * given[i]
    for i in range(len(given)):
        to_proposal[i] += anchor[i] * given[i]
        to_anchor[i] += (proposal[i] - frames[i]) * given[i]
    for i in range(len(given)):
        own = given[i]
        given[i] = (np.float32(1) - anchor[i] + momentum) * own - step * pulled[i] + carried[i]
        carried[i] = -momentum * own
    return to_step, to_momentum


@numba.njit(inline="always")
def _between(home: int, shift: np.float32, length: int) -> tuple[int, np.float32]:
    """The first of the two blocks that a link lands on, and the share of the second."""
    place = np.float32(home) + shift * np.float32(1 / BLOCK)
    place = min(place, np.float32(length - 1)) if place > 0 else np.float32(0)
    return int(place), place - np.float32(int(place))


@numba.njit(nogil=True, cache=True, error_model="numpy")
def loads(count: int, shifts: Floats, in_time: Floats, load: Floats, busier: Floats) -> None:
    """With N and B as one axis. `load`, with a spare row and column, holds what starts at each block on each side."""
    frames, links, rows, columns = in_time.shape
    one = np.float32(1)
    for is_counted in (False, True):
        for frame in range(frames):
            for link in range(links):
                own, time = load[frame, link % 2], frame % count
                other = load[frame - time + min(max(time + REACH[link], 0), count - 1), link % 2]
                for row in range(rows):
                    for column in range(columns):
                        x, right = _between(column, shifts[frame, link, 0, row, column], columns)
                        y, down = _between(row, shifts[frame, link, 1, row, column], rows)
                        if is_counted:
                            at_end = max(other[y, x], other[y, x + 1], other[y + 1, x], other[y + 1, x + 1])
                            busier[frame, link, row, column] = max(own[row, column], at_end)
                            continue
                        weight = in_time[frame, link, row, column]
                        other[y, x] += weight * (one - down) * (one - right)
                        other[y, x + 1] += weight * (one - down) * right
                        other[y + 1, x] += weight * down * (one - right)
                        other[y + 1, x + 1] += weight * down * right
