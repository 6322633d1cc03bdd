"""GAP-TV's iteration, which `methods/gap_tv/in_torch.py` states in array form.

A frame stack is far larger than the cache, so the iterations run as a wavefront: when a row enters, iteration k
advances the row k above it, and the row that has had them all leaves. Only a ring of `iterations + 2` rows is alive.
An iteration reaches one pixel, so tiles with a halo of `iterations` pixels give exactly the untiled result.
"""

import math
from typing import NamedTuple

import numpy as np

from scitool.core.allocator import aligned_floats
from scitool.core.arrays import Floats, as_floats
from scitool.core.threads import thread_count
from scitool.kernels.cpu.runtime.arguments import PerThread
from scitool.kernels.cpu.runtime.kernel import kernel
from scitool.kernels.cpu.runtime.language import VECTOR_SIZE, Floats1, Floats2, Floats3, inlined
from scitool.kernels.cpu.simd import fill, larger, left_neighbours, load, right_neighbours, smaller, store

# A ring row is a run of blocks, 16 columns each, between two blocks of zeros.
# A block holds these vectors once...
MEAS, ENERGY, INVERSE, CORRECTION, SHARED_X, SHARED_Y, STEP_X, HEADER = (VECTOR_SIZE * n for n in range(8))
# ...and then these for each frame.
VALUE, PREVIOUS, DUAL_X, DUAL_Y, DUAL_T, MASK, FRAME = (VECTOR_SIZE * n for n in range(7))

_TILE_WIDTH = 256  # Keeps the ring of an 8-frame capture in a 1 MB cache.


class Constants(NamedTuple):
    """These numbers set the sizes of an iteration's parts. `methods/gap_tv/constants.py` explains them."""

    step: float
    decay: float
    time_step: float
    time_decay: float
    edge_sparing: float
    shared_sparing: float
    momentum: float
    carry: float


def solve(
    meas: Floats,
    mask: Floats,
    start: Floats,
    iterations: int,
    weight: float,
    time_weight: float,
    damping: float,
    constants: Constants,
) -> Floats:
    """Return the frames, (B, H, W), for a measurement, its mask, and a first guess that all frames share."""
    frames, threads, (count, height, width) = np.empty(mask.shape, np.float32), thread_count(), mask.shape
    across = max(1, round(width / max(_TILE_WIDTH, 8 * iterations)))
    down = max(1, min(threads // math.gcd(across, threads), height // (3 * iterations)))
    blocks = -(-min(-(-width // across) + 2 * iterations, width) // VECTOR_SIZE)
    ring = PerThread(aligned_floats(threads, (min(iterations, height) + 3) * (blocks + 2) * (HEADER + count * FRAME)))
    settings = iterations, weight, time_weight, damping, constants
    solve_tiles(down * across, *map(as_floats, (meas, mask, start)), frames, down, across, *settings, ring)
    return frames


@kernel
def solve_tiles(
    tile: int,
    meas: Floats2,
    mask: Floats3,
    start: Floats2,
    frames: Floats3,
    down: int,
    across: int,
    iterations: int,
    weight: float,
    time_weight: float,
    damping: float,
    constants: Constants,
    ring: Floats1,
) -> None:
    """Do `solve` for one tile of a grid."""
    count, height, width = mask.shape
    top, bottom = height * (tile // across) // down, height * (tile // across + 1) // down
    left, right = width * (tile % across) // across, width * (tile % across + 1) // across
    first_row, last_row = max(top - iterations, 0), min(bottom + iterations, height)
    first_column, last_column = max(left - iterations, 0), min(right + iterations, width)
    rows = last_row - first_row
    blocks = -(-(last_column - first_column) // VECTOR_SIZE)
    block = HEADER + count * FRAME
    stride = (blocks + 2) * block
    slots = min(iterations, rows) + 2
    zeros = slots * stride + block
    for at in range(0, stride, VECTOR_SIZE):
        store(ring, slots * stride + at, fill(0.0))
    for slot in range(slots):
        for at in range(0, block, VECTOR_SIZE):
            store(ring, slot * stride + at, fill(0.0))
            store(ring, (slot + 1) * stride - block + at, fill(0.0))

    for front in range(rows + iterations):
        if front < rows:
            at = front % slots * stride + block
            _enter(ring, at, meas, mask, start, first_row + front, first_column, last_column, damping, constants.step)
        for done in range(max(front - rows, 0), min(front, iterations)):
            row = front - 1 - done
            if first_row + row - bottom >= iterations - done:
                continue  # Too far into the halo to reach the tile any more.
            here = row % slots * stride + block
            above = (row - 1) % slots * stride + block if row > 0 else zeros
            below = (row + 1) % slots * stride + block if row < rows - 1 else here
            _advance(ring, above, here, below, blocks, count, weight, time_weight, constants, done == iterations - 1)
        row = front - iterations
        if top <= first_row + row < bottom:
            _leave(ring, row % slots * stride + block, frames, first_row + row, first_column, left, right)


@inlined
def _enter(
    ring: Floats,
    at: int,
    meas: Floats,
    mask: Floats,
    start: Floats,
    row: int,
    left: int,
    right: int,
    damping: float,
    step: float,
) -> None:
    """Bring a row into the ring, and project its first guess."""
    count, height, width = mask.shape
    zero = fill(0.0)
    for column in range(left, right, VECTOR_SIZE):
        used = min(VECTOR_SIZE, right - column)
        pixel = row * width + column
        if used == VECTOR_SIZE:
            store(ring, at + MEAS, load(meas, pixel))
            store(ring, at + CORRECTION, load(start, pixel))
        else:
            for element in range(VECTOR_SIZE):
                ring[at + MEAS + element] = meas[row, column + element] if element < used else 0
                ring[at + CORRECTION + element] = start[row, column + element] if element < used else 0
        store(ring, at + STEP_X, fill(step))
        for element in range(right - 1 - column, VECTOR_SIZE):
            ring[at + STEP_X + element] = 0
        guess = load(ring, at + CORRECTION)
        energy = exposure = zero
        for frame in range(count):
            cell = at + HEADER + frame * FRAME
            if used == VECTOR_SIZE:
                store(ring, cell + MASK, load(mask, frame * height * width + pixel))
            else:
                for element in range(VECTOR_SIZE):
                    ring[cell + MASK + element] = mask[frame, row, column + element] if element < used else 0
            pattern = load(ring, cell + MASK)
            energy, exposure = energy + pattern * pattern, exposure + pattern
            store(ring, cell + PREVIOUS, guess)
            store(ring, cell + DUAL_X, zero)
            store(ring, cell + DUAL_Y, zero)
            store(ring, cell + DUAL_T, zero)
        inverse = fill(1.0) / (energy + fill(damping))
        correction = (load(ring, at + MEAS) - exposure * guess) * inverse
        store(ring, at + ENERGY, energy)
        store(ring, at + INVERSE, inverse)
        store(ring, at + CORRECTION, correction)
        store(ring, at + SHARED_X, zero)
        store(ring, at + SHARED_Y, zero)
        for cell in range(at + HEADER, at + HEADER + count * FRAME, FRAME):
            store(ring, cell + VALUE, guess + load(ring, cell + MASK) * correction)
        at += HEADER + count * FRAME


@inlined
def _advance(
    ring: Floats,
    above: int,
    here: int,
    below: int,
    blocks: int,
    count: int,
    weight: float,
    time_weight: float,
    constants: Constants,
    last: bool,
) -> None:
    """Take one iteration of one row: a dual step of TV, momentum, and the projection."""
    block = HEADER + count * FRAME
    zero, one = fill(0.0), fill(1.0)
    high, low = fill(weight), fill(-weight)
    time_high, time_low = fill(time_weight), fill(-time_weight)
    momentum, carry = fill(0.0 if last else constants.momentum), fill(0.0 if last else constants.carry)
    sparing, shared_sparing = fill(constants.edge_sparing / weight / count), fill(constants.shared_sparing / count)
    up, down = above - here, below - here
    for at in range(here, here + blocks * block, block):
        shared_x, shared_y = load(ring, at + SHARED_X), load(ring, at + SHARED_Y)
        keep_x = one / (one + sparing * larger(shared_x, zero - shared_x))
        keep_y = one / (one + sparing * larger(shared_y, zero - shared_y))
        decay_x, decay_y = keep_x * fill(constants.decay), keep_y * fill(constants.decay)
        step_x, step_y = keep_x * load(ring, at + STEP_X), keep_y * fill(constants.step)
        bias_x, bias_y = keep_x * shared_sparing * shared_x, keep_y * shared_sparing * shared_y
        shared_x = shared_y = predicted = earlier_t = zero
        value = load(ring, at + HEADER + VALUE)
        final = at + block - FRAME
        for cell in range(at + HEADER, at + block, FRAME):
            later = load(ring, min(cell + FRAME, final) + VALUE)
            along_x = right_neighbours(value, load(ring, cell + block + VALUE)) - value
            along_y = load(ring, cell + down + VALUE) - value
            dual_x = step_x * along_x + (decay_x * load(ring, cell + DUAL_X) - bias_x)
            dual_y = step_y * along_y + (decay_y * load(ring, cell + DUAL_Y) - bias_y)
            dual_t = fill(constants.time_step) * (later - value) + fill(constants.time_decay) * load(
                ring, cell + DUAL_T
            )
            dual_x, dual_y = larger(smaller(dual_x, high), low), larger(smaller(dual_y, high), low)
            dual_t = larger(smaller(dual_t, time_high), time_low)
            store(ring, cell + DUAL_X, dual_x)
            store(ring, cell + DUAL_Y, dual_y)
            store(ring, cell + DUAL_T, dual_t)
            flow_x = dual_x - left_neighbours(load(ring, cell - block + DUAL_X), dual_x)
            flow_y = dual_y - load(ring, cell + up + DUAL_Y)
            smooth = (value + flow_x) + (flow_y + (dual_t - earlier_t))
            ahead = smooth + momentum * (smooth - load(ring, cell + PREVIOUS))
            store(ring, cell + PREVIOUS, smooth)
            store(ring, cell + VALUE, ahead)
            predicted = predicted + load(ring, cell + MASK) * ahead
            shared_x, shared_y = shared_x + dual_x, shared_y + dual_y
            value, earlier_t = later, dual_t
        carried = carry * load(ring, at + ENERGY) * load(ring, at + CORRECTION)
        correction = (load(ring, at + MEAS) - predicted + carried) * load(ring, at + INVERSE)
        store(ring, at + CORRECTION, correction)
        store(ring, at + SHARED_X, shared_x)
        store(ring, at + SHARED_Y, shared_y)
        for cell in range(at + HEADER, at + block, FRAME):
            store(ring, cell + VALUE, load(ring, cell + VALUE) + load(ring, cell + MASK) * correction)


@inlined
def _leave(ring: Floats, at: int, frames: Floats, row: int, first_column: int, left: int, right: int) -> None:
    """Write a finished row's columns left..right, without the halo."""
    count, height, width = frames.shape
    for column in range(first_column, right, VECTOR_SIZE):
        for frame in range(count):
            cell = at + HEADER + frame * FRAME + VALUE
            if left <= column <= right - VECTOR_SIZE:
                store(frames, (frame * height + row) * width + column, load(ring, cell))
            else:
                for element in range(max(left - column, 0), min(right - column, VECTOR_SIZE)):
                    frames[frame, row, column + element] = ring[cell + element]
        at += HEADER + count * FRAME
