"""The layers in 8-bit integers, on a CPU with VNNI.

Features stay float32, (N, B, h, w, C), and are changed in place. A layer reads each row of each frame as 255 levels
between that row's own extremes. So there is nothing to calibrate, a flash coarsens only the rows that it lights, and
the result does not depend on how threads share the rows. Output channels are a multiple of 32.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from scitool.core.arrays import Array, Floats, as_floats
from scitool.kernels.cpu.byte_products import COLUMNS, ROWS, WORD, multiply_bytes, store_bytes
from scitool.kernels.cpu.compiling import compiled
from scitool.kernels.cpu.parallel import parallel_kernel
from scitool.kernels.cpu.simd import VECTOR_SIZE, aligned, borrowed, fill, larger, least_of, load, smaller, store

_TAPS = 3  # At most.
_TOP_LEVEL = 254  # One is spare, since zero is moved onto a level.
_LEAST_STEP = 1e-12  # Subnormal products are very slow on Intel.

_kernel = compiled()


class Layer(NamedTuple):
    """A convolution in bytes. It sums a few rows of input, its taps, in each of which it reads adjacent values."""

    weights: Array  # int8, (taps, outputs / 32, run / 4, 32, 4)
    scales: Floats  # (taps, outputs)
    totals: Floats  # (taps, outputs), what an input of all ones gives
    bias: Floats


class _Rows(NamedTuple):
    """Rows of features as bytes, with a position of padding at each end."""

    levels: Array  # uint8, (count, bytes)
    steps: Floats
    lows: Floats  # The value of level 0.


def layer_of(weight: Floats, bias: Floats) -> Layer:
    """Return a convolution's layer, from its weights as (outputs, inputs, taps, adjacent positions)."""
    outputs, _, taps, _ = weight.shape
    runs = weight.transpose(2, 0, 3, 1).reshape(taps, outputs, -1)
    scales = np.maximum(np.abs(runs).max(2) / 127, _LEAST_STEP)
    whole = np.rint(runs / scales[..., None])
    packed = whole.astype(np.int8).reshape(taps, -1, COLUMNS, runs.shape[2] // WORD, WORD).swapaxes(2, 3)
    weights = aligned(1, 1, packed.size // WORD).view(np.int8).reshape(packed.shape)
    weights[:] = packed
    return Layer(weights, as_floats(scales), as_floats(whole.sum(2) * scales), as_floats(bias))


@_kernel
def _new_rows(count: int, width: int, channels: int) -> Any:
    # The last product of a row reads past its end, by up to 8 positions at a stride of 2.
    levels = np.zeros((count, (width + 3 * ROWS) * channels), np.uint8)
    return _Rows(levels, np.zeros(count, np.float32), np.zeros(count, np.float32))


@_kernel
def _quantise(values: Floats, rows: Any, slot: int, is_rectified: bool) -> None:
    """Store a row of features, (w, C), as bytes in a slot. Its size is a multiple of 16."""
    values, (levels, steps, lows) = borrowed((values, rows))
    size, channels = values.size, values.shape[1]
    lowest = highest = fill(0.0)
    for at in range(0, size // 2, VECTOR_SIZE):  # From both ends, so that no comparison waits for the one before.
        first, last = load(values, at), load(values, size - VECTOR_SIZE - at)
        lowest, highest = smaller(smaller(first, last), lowest), larger(larger(first, last), highest)
    low = np.float32(0) if is_rectified else least_of(lowest)
    step = np.float32(max((-least_of(fill(0.0) - highest) - low) / _TOP_LEVEL, _LEAST_STEP))
    zero = np.rint(-low / step)
    steps[slot], lows[slot] = step, -zero * step
    inverse, offset, start = fill(1 / step), fill(zero + 0.5), slot * levels.shape[1] + channels
    for at in range(0, size, VECTOR_SIZE):
        store_bytes(levels, start + at, larger(load(values, at) * inverse + offset, fill(0.0)))
    for channel in range(channels):
        levels[slot, channel] = levels[slot, channels + size + channel] = zero


@_kernel
def _apply(layer: Any, rows: Any, slots: Any, start: int, stride: int, width: int, room: Floats, out: Floats) -> None:
    """Fills `out`, (w rounded up to 8, outputs). `slots` has three taps' rows, with -1 for one that adds nothing.

    The first position's run begins at byte `start`, and each further one `stride` later. `room` gets each output's
    constant, and then its factor for each tap.
    """
    (weights, scales, totals, bias), (levels, steps, lows), room, out = borrowed((layer[:], rows, room, out))
    outputs = len(bias)
    for at in range(0, outputs, VECTOR_SIZE):
        constant = load(bias, at)
        for tap in range(_TAPS):
            factors = fill(0.0)
            if slots[tap] >= 0:
                factors = fill(steps[slots[tap]]) * load(scales, tap * outputs + at)
                constant = constant + fill(lows[slots[tap]]) * load(totals, tap * outputs + at)
            store(room, (tap + 1) * outputs + at, factors)
        store(room, at, constant)
    taps, groups, words = weights.shape[:3]
    for group in range(groups):
        for column in range(0, width, ROWS):
            first, target = (room, group * COLUMNS, 0), (out, column * outputs + group * COLUMNS, outputs)
            for tap in range(taps):
                if slots[tap] >= 0:
                    left = (levels, slots[tap] * levels.shape[1] + start + column * stride, stride)
                    right = (weights, (tap * groups + group) * words * COLUMNS * WORD, COLUMNS * WORD)
                    multiply_bytes(left, right, (room, (tap + 1) * outputs + group * COLUMNS, 0), first, target, words)
                    first = target


@_kernel
def _new_room(width: int, outputs: int) -> Any:
    return aligned(1, 1, (_TAPS + 1) * outputs)[0], aligned(1, width + ROWS, outputs)[0]


@_kernel
def _add(values: Floats, row: Floats) -> None:
    values, row = borrowed((values, row))
    for at in range(0, row.size, VECTOR_SIZE):
        store(row, at, load(row, at) + load(values, at))


@_kernel
def _add_band(source: Floats, edges: Floats, features: Floats, space: Any, time: Any, top: int, bottom: int) -> None:
    """Do a band of rows. `edges` has the rows of `source` around it, from before another thread changed them."""
    count, height, width, inputs = source.shape
    outputs, has_time = len(space.bias), len(time.weights) > 0
    seen, hidden = _new_rows(3 * count, width, inputs), _new_rows(3, width, outputs)
    room, sums = _new_room(width, outputs)
    for row in range(top - 2, bottom):
        for frame in range(count + has_time):
            if frame < count and 0 <= row + 1 < height:
                below = source[frame, row + 1] if top <= row + 1 < bottom else edges[int(row >= top), frame]
                _quantise(below, seen, 3 * frame + (row + 1) % 3, False)
            if row < top:
                continue
            if frame < count:
                _apply(space, seen, _ring(3 * frame, row, height), 0, inputs, width, room, sums)
            if has_time and frame < count:
                _quantise(sums[:width], hidden, frame % 3, True)
            if has_time and frame > 0:
                _apply(time, hidden, _ring(0, frame - 1, count), outputs, outputs, width, room, sums)
            if frame >= has_time:
                _add(sums, features[frame - has_time, row])


@_kernel
def _ring(first: int, middle: int, length: int) -> Any:
    """Return the slots of three neighbours, which take turns in those from `first` on."""
    before, after = first + (middle - 1) % 3, first + (middle + 1) % 3
    return before if middle > 0 else -1, first + middle % 3, after if middle + 1 < length else -1


def add_layers(source: Floats, features: Floats, space: Layer, time: Layer | None, threads: int) -> None:
    """Add time(relu(space(source))) to `features`, or with no `time`, space(source). The two may be one array."""
    height = source.shape[2]
    limits = np.unique(np.arange(threads + 1) * height // threads)
    outside = np.stack([limits[:-1] - 1, limits[1:]], 1).clip(0, height - 1)
    edges = np.ascontiguousarray(source[:, :, outside].transpose(0, 2, 3, 1, 4, 5))
    _add_bands(source, edges, features, space, time or space._replace(weights=space.weights[:0]), limits)


@parallel_kernel
def _add_bands(source: Floats, edges: Floats, features: Floats, space: Layer, time: Layer, limits: Array) -> None:
    for band in numba.prange(len(limits) - 1):
        for n in range(len(source)):
            _add_band(source[n], edges[n, band], features[n], space, time, limits[band], limits[band + 1])


@parallel_kernel
def shrink(fine: Floats, coarse: Floats, layer: Layer) -> None:
    """Add a 2x2 layer of `fine`, with a stride of 2, to `coarse`. All frames are one axis."""
    _, height, width, outputs = coarse.shape
    inputs = fine.shape[3]
    for frame in numba.prange(len(fine)):
        seen, (room, sums) = _new_rows(2, 2 * width, inputs), _new_room(width, outputs)
        for row in range(height):
            for tap in range(2):
                _quantise(fine[frame, 2 * row + tap], seen, tap, False)
            _apply(layer, seen, (0, 1, -1), inputs, 2 * inputs, width, room, sums)
            _add(sums, coarse[frame, row])


@parallel_kernel
def add_enlarged(coarse: Floats, fine: Floats, upper: Layer, lower: Layer) -> None:
    """Add two 1x1 layers of `coarse` to `fine`: one gives the upper pair of each position's four, one the lower."""
    _, height, width, inputs = coarse.shape
    for frame in numba.prange(len(fine)):
        seen, (room, sums) = _new_rows(1, width, inputs), _new_room(width, len(upper.bias))
        for row in range(height):
            _quantise(coarse[frame, row], seen, 0, False)
            _apply(upper, seen, (0, -1, -1), inputs, inputs, width, room, sums)
            _add(sums, fine[frame, 2 * row])
            _apply(lower, seen, (0, -1, -1), inputs, inputs, width, room, sums)
            _add(sums, fine[frame, 2 * row + 1])
