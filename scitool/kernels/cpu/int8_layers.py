"""The layers in 8-bit integers, on a CPU with VNNI.

Features stay float32, (N, B, h, w, C), and are changed in place. A layer reads each row of each frame as 255 levels
between that row's own extremes. So there is nothing to calibrate, a flash coarsens only the rows that it lights, and
the result does not depend on how threads share the rows. Output channels are a multiple of 32.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from scitool.core.allocator import aligned_floats
from scitool.core.arrays import Array, Floats, as_floats
from scitool.kernels.cpu.byte_products import COLUMNS, ROWS, WORD, multiply_bytes, store_bytes
from scitool.kernels.cpu.runtime.arguments import PerThread, per_thread
from scitool.kernels.cpu.runtime.kernel import kernel
from scitool.kernels.cpu.runtime.language import (
    VECTOR_SIZE,
    ArrayType,
    Floats1,
    Floats2,
    Floats4,
    Floats5,
    Floats6,
    Indices1,
    helper,
)
from scitool.kernels.cpu.simd import fill, larger, least_of, load, smaller, store

_TAPS = 3  # At most.
_TOP_LEVEL = 254  # One is spare, since zero is moved onto a level.
_LEAST_STEP = 1e-12  # Subnormal products are very slow on Intel.


class Layer(NamedTuple):
    """A convolution in bytes. It sums a few rows of input, its taps, in each of which it reads adjacent values."""

    weights: Annotated[Array, ArrayType(5, np.int8)]  # (taps, outputs / 32, run / 4, 32, 4)
    scales: Floats2  # (taps, outputs)
    totals: Floats2  # (taps, outputs), what an input of all ones gives
    bias: Floats1


class _Rows(NamedTuple):
    """Rows of features as bytes, with a position of padding at each end."""

    levels: Annotated[Array, ArrayType(2, np.uint8)]  # (count, bytes)
    steps: Floats1
    lows: Floats1  # The value of level 0.


def layer_of(weight: Floats, bias: Floats) -> Layer:
    """Return a convolution's layer, from its weights as (outputs, inputs, taps, adjacent positions)."""
    outputs, _, taps, _ = weight.shape
    runs = weight.transpose(2, 0, 3, 1).reshape(taps, outputs, -1)
    scales = np.maximum(np.abs(runs).max(2) / 127, _LEAST_STEP)
    whole = np.rint(runs / scales[..., None])
    packed = whole.astype(np.int8).reshape(taps, -1, COLUMNS, runs.shape[2] // WORD, WORD).swapaxes(2, 3)
    weights = aligned_floats(packed.size // WORD).view(np.int8).reshape(packed.shape)
    weights[:] = packed
    return Layer(weights, as_floats(scales), as_floats(whole.sum(2) * scales), as_floats(bias))


def _new_rows(count: int, width: int, channels: int) -> tuple[PerThread, ...]:
    # The last product of a row reads past its end, by up to 8 positions at a stride of 2.
    return per_thread(count, (width + 3 * ROWS) * channels, dtype=np.uint8), per_thread(count), per_thread(count)


@helper
def _quantise(values: Floats, rows: Any, slot: int, is_rectified: bool) -> None:
    """Store a row of features, (w, C), as bytes in a slot. Its size is a multiple of 16."""
    levels, steps, lows = rows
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


@helper
def _apply(layer: Any, rows: Any, slots: Any, start: int, stride: int, width: int, room: Floats, out: Floats) -> None:
    """Fill `out`, (w rounded up to 8, outputs). `slots` has three taps' rows, with -1 for one that adds nothing.

    The first position's run begins at byte `start`, and each further one `stride` later. `room` gets each output's
    constant, and then its factor for each tap.
    """
    (weights, scales, totals, bias), (levels, steps, lows) = layer, rows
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


def _new_room(width: int, outputs: int) -> tuple[PerThread, ...]:
    return per_thread(_TAPS + 1, outputs), per_thread(width + ROWS, outputs)


@helper
def _add(values: Floats, row: Floats) -> None:
    for at in range(0, row.size, VECTOR_SIZE):
        store(row, at, load(row, at) + load(values, at))


@kernel
def add_bands(
    task: int,
    sources: Floats5,
    all_edges: Floats6,
    all_features: Floats5,
    space: Layer,
    time: Layer,
    limits: Indices1,
    seen: _Rows,
    hidden: _Rows,
    room: Floats2,
    sums: Floats2,
) -> None:
    """Do `add_layers` for a band of rows. Its edges are the rows around it, from before another task changed them."""
    n, band = task % len(sources), task // len(sources)
    source, edges, features, top, bottom = (
        sources[n],
        all_edges[n, band],
        all_features[n],
        limits[band],
        limits[band + 1],
    )
    count, height, width, inputs = source.shape
    outputs, has_time = len(space.bias), len(time.weights) > 0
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


@helper
def _ring(first: int, middle: int, length: int) -> Any:
    """Return the slots of three neighbours, which take turns in those from `first` on."""
    before, after = first + (middle - 1) % 3, first + (middle + 1) % 3
    return before if middle > 0 else -1, first + middle % 3, after if middle + 1 < length else -1


def add_layers(source: Floats, features: Floats, space: Layer, time: Layer | None, bands: int) -> None:
    """Add time(relu(space(source))) to `features`, or with no `time`, space(source). The two may be one array."""
    (batch, count, height, width, inputs), outputs = source.shape, len(space.bias)
    limits = np.unique(np.arange(bands + 1, dtype=np.int64) * height // bands)
    outside = np.stack([limits[:-1] - 1, limits[1:]], 1).clip(0, height - 1)
    edges = np.ascontiguousarray(source[:, :, outside].transpose(0, 2, 3, 1, 4, 5))
    layers = space, time or space._replace(weights=space.weights[:0])
    room = _new_rows(3 * count, width, inputs), _new_rows(3, width, outputs), *_new_room(width, outputs)
    add_bands(batch * (len(limits) - 1), source, edges, features, *layers, limits, *room)


def shrink(fine: Floats, coarse: Floats, layer: Layer) -> None:
    """Add a 2x2 layer of `fine`, with a stride of 2, to `coarse`. All frames are one axis."""
    add_resized(len(fine), fine, coarse, (layer, layer), _new_rows(2, *fine.shape[2:]), *_new_room(*coarse.shape[2:]))


def add_enlarged(coarse: Floats, fine: Floats, upper: Layer, lower: Layer) -> None:
    """Add two 1x1 layers of `coarse` to `fine`: one gives the upper pair of each position's four, one the lower."""
    room = _new_rows(1, *coarse.shape[2:]), *_new_room(coarse.shape[2], len(upper.bias))
    add_resized(len(fine), coarse, fine, (upper, lower), *room)


@kernel
def add_resized(
    frame: int, source: Floats4, target: Floats4, layers: tuple[Layer, Layer], seen: _Rows, room: Floats2, sums: Floats2
) -> None:
    """Do `shrink` or `add_enlarged` for one frame. They are one kernel, since each would be as long to compile."""
    height, width, inputs = (
        min(source.shape[1], target.shape[1]),
        min(source.shape[2], target.shape[2]),
        source.shape[3],
    )
    read, written = source.shape[1] // height, target.shape[1] // height
    for row in range(height):
        for tap in range(read):
            _quantise(source[frame, read * row + tap], seen, tap, False)
        for part in range(written):
            _apply(layers[part], seen, (0, 1 if read > 1 else -1, -1), inputs, read * inputs, width, room, sums)
            _add(sums, target[frame, written * row + part])
