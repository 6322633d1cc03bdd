"""Attention among hundreds of tokens in 8-bit integers, by the products of `token_layers`."""

import math
from typing import Any

import numpy as np

from scitool.core.allocator import aligned_floats
from scitool.core.arrays import Floats
from scitool.kernels.cpu.byte_products import COLUMNS, ROWS, store_bytes
from scitool.kernels.cpu.runtime.arguments import per_thread
from scitool.kernels.cpu.runtime.kernel import kernel
from scitool.kernels.cpu.runtime.language import VECTOR_SIZE, Floats1, Floats2, helper
from scitool.kernels.cpu.simd import fill, larger, least_of, load, store
from scitool.kernels.cpu.token_layers import BAND, Matrix, Tokens, multiply, new_matrix, pack, quantise
from scitool.kernels.cpu.token_products import rough_power_of_two

_TOP_SHARE = 254  # One level is spare, for the error of the rough exponential.
_LEAST_EXPONENT = -60.0  # Subnormal products are very slow on Intel.
_NO_KEY = -1e30


def attention(queries: Floats, memory: Floats, key_start: int, value_start: int, heads: int, depth: int) -> Floats:
    """Return scaled dot-product attention as (tokens, heads, depth), for a depth that is a multiple of 16.

    The queries are the first channels of `queries`, head after head. The keys and the values begin at these channels
    of `memory`. Their means are taken out, which leaves finer steps, and makes a share that is too small for a byte
    count as a share of the mean value.
    """
    key_groups, value_groups = -(-len(memory) // COLUMNS), -(-depth // COLUMNS)
    length, scale = key_groups * COLUMNS, 1 / (math.log(2) * math.sqrt(depth))  # A score is an exponent of two.
    keys, values = new_matrix(depth, heads * key_groups), new_matrix(length, heads * value_groups)
    room = per_thread(value_groups * COLUMNS), per_thread(depth, COLUMNS), per_thread(length, COLUMNS)
    pack_head(heads, memory, key_start, value_start, scale, keys, values, *room)
    out = aligned_floats(len(queries) + -len(queries) % ROWS, heads * value_groups * COLUMNS)
    tokens = _new_tokens(depth), per_thread(ROWS, length), _new_tokens(length)
    attend_band(heads * -(-len(queries) // BAND), queries, keys, values, out, *tokens)
    return out.reshape(len(out), heads, -1)[: len(queries), :, :depth]


def _new_tokens(channels: int) -> Any:
    parts: Any = per_thread(ROWS, channels, dtype=np.uint8), per_thread(ROWS, 2)
    return Tokens(*parts)


@kernel
def pack_head(
    head: int,
    memory: Floats2,
    key_start: int,
    value_start: int,
    scale: np.float32,
    keys: Matrix,
    values: Matrix,
    mean: Floats1,
    key_columns: Floats2,
    value_columns: Floats2,
) -> None:
    """Store one head's keys and values as matrices in bytes. The values' mean is their bias."""
    (count, step), depth = memory.shape, len(key_columns)
    key_groups, value_groups = len(value_columns) // COLUMNS, len(mean) // COLUMNS
    start = key_start + head * depth
    _average(memory, start, depth, mean)
    for group in range(key_groups):
        for column in range(COLUMNS):
            row = group * COLUMNS + column
            keys.terms[head * key_groups + group, 2, column] = 0 if row < count else _NO_KEY
            key = memory[min(row, count - 1), start:]
            for channel in range(depth):
                key_columns[channel, column] = (key[channel] - mean[channel]) * scale
        pack(key_columns, keys, head * key_groups + group)
    start = value_start + head * depth
    _average(memory, start, depth, mean)
    for group in range(value_groups):
        for at in range(0, min(COLUMNS, depth - group * COLUMNS), VECTOR_SIZE):
            centre = load(mean, group * COLUMNS + at)
            for row in range(count):
                store(
                    value_columns, row * COLUMNS + at, load(memory, row * step + start + group * COLUMNS + at) - centre
                )
        for column in range(COLUMNS):
            values.terms[head * value_groups + group, 2, column] = mean[group * COLUMNS + column]
        pack(value_columns, values, head * value_groups + group)


@helper
def _average(memory: Floats, start: int, depth: int, mean: Floats) -> None:
    for at in range(0, depth, VECTOR_SIZE):
        total = fill(0.0)
        for row in range(len(memory)):
            total = total + load(memory, row * memory.shape[1] + start + at)
        store(mean, at, total / fill(len(memory)))


@kernel
def attend_band(
    task: int,
    queries: Floats2,
    keys: Matrix,
    values: Matrix,
    out: Floats2,
    own: Tokens,
    scores: Floats2,
    shares: Tokens,
) -> None:
    """Attend for one head and a band of queries, eight at a time."""
    bands, depth = -(-len(queries) // BAND), own.levels.shape[1]
    head, first = task // bands, task % bands * BAND
    key_groups, value_groups = scores.shape[1] // COLUMNS, -(-depth // COLUMNS)
    for top in range(first, min(first + BAND, len(queries)), ROWS):
        for row in range(min(ROWS, len(queries) - top)):
            quantise(queries, (top + row) * queries.shape[1] + head * depth, own, row)
        for group in range(key_groups):
            multiply(own, 0, keys, head * key_groups + group, scores, group * COLUMNS)
        _softmax(scores, shares)
        for group in range(head * value_groups, (head + 1) * value_groups):
            multiply(shares, 0, values, group, out, top * out.shape[1] + group * COLUMNS)


@helper
def _softmax(scores: Floats, shares: Tokens) -> None:
    """Store each row's softmax in base two as levels, with their step. This spoils the scores."""
    length = scores.shape[1]
    for row in range(len(scores)):
        start, peak, total = row * length, fill(_NO_KEY), fill(0.0)
        for at in range(start, start + length, 2 * VECTOR_SIZE):
            peak = larger(larger(load(scores, at), load(scores, at + VECTOR_SIZE)), peak)
        peak = fill(-least_of(fill(0.0) - peak))
        for at in range(start, start + length, VECTOR_SIZE):
            share = rough_power_of_two(larger(load(scores, at) - peak, fill(_LEAST_EXPONENT)))
            store_bytes(shares.levels, at, share * fill(_TOP_SHARE) + fill(0.5))
            total = total + share
        store(scores, start, total)
        whole = np.float32(0)
        for at in range(VECTOR_SIZE):
            whole += scores[row, at]
        shares.ranges[row, 0] = 1 / (_TOP_SHARE * whole)
