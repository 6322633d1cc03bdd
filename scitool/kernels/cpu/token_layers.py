"""A transformer's linear layers in 8-bit integers.

Each token is read as 256 levels between its own extremes. So there is nothing to calibrate, and a result depends on
neither the batch nor the number of threads. Tokens are contiguous, and their channels are a multiple of 16.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from scitool.core.allocator import aligned_floats
from scitool.core.arrays import Array, Floats
from scitool.kernels.cpu.byte_products import COLUMNS, ROWS, WORD, store_bytes
from scitool.kernels.cpu.runtime.kernel import kernel
from scitool.kernels.cpu.runtime.language import VECTOR_SIZE, ArrayType, Floats2, Floats3, helper, inlined
from scitool.kernels.cpu.simd import fill, larger, least_of, load, smaller, store
from scitool.kernels.cpu.token_products import multiply_tokens, rounded, store_words

BAND = 16 * ROWS  # Tokens that stay in the cache while the weights go by.
_TOP_LEVEL, _TOP_WEIGHT = 255, 127
_LEAST_STEP = 1e-12  # Subnormal products are very slow on Intel.
# Within this reach of zero, the normal distribution is 1/2 + x P(x²). That gives GELU to 6e-4.
_GELU_REACH = 3.6
_GELU_SERIES = (-5.5368503e-07, 2.9252566e-05, -0.00064980006, 0.0080470834, -0.063116185, 0.396936)


class Matrix(NamedTuple):
    """This is a matrix in bytes, with its outputs in groups of 32."""

    weights: Annotated[Array, ArrayType(3, np.int32)]  # (groups, inputs / 4, 32). A word has four inputs' bytes.
    terms: Floats3  # (groups, 3, 32): each output's scale, the sum of its weights, and its bias.


class Tokens(NamedTuple):
    """These are tokens in bytes."""

    levels: Annotated[Array, ArrayType(2, np.uint8)]
    ranges: Floats2  # Each token's step, and the value of its level 0.


def new_matrix(inputs: int, groups: int) -> Matrix:
    """Return room for a matrix."""
    return Matrix(aligned_floats(groups, inputs // WORD, COLUMNS).view(np.int32), aligned_floats(groups, 3, COLUMNS))


def matrix_of(weight: Floats, bias: Floats) -> Matrix:
    """Return a linear layer in bytes, from its weight of (outputs, inputs)."""
    spare, inputs = -len(bias) % COLUMNS, weight.shape[1]
    groups = np.pad(weight, ((0, spare), (0, 0))).reshape(-1, COLUMNS, inputs)
    matrix = new_matrix(inputs, len(groups))
    pack_groups(len(groups), np.ascontiguousarray(groups.swapaxes(1, 2)), matrix)
    matrix.terms[:, 2] = np.pad(bias, (0, spare)).reshape(-1, COLUMNS)
    return matrix


@kernel
def pack_groups(group: int, values: Floats3, matrix: Matrix) -> None:
    """Do `pack` for one of the groups in (groups, inputs, 32)."""
    pack(values[group], matrix, group)


@helper
def pack(values: Floats, matrix: Matrix, group: int) -> None:
    """Fill one group's weights, scales and totals from (inputs, 32).

    No two adjacent weights add up to over 128. So AVX2 never saturates, and gives the same sums as VNNI.
    """
    weights, terms = matrix.weights[group], matrix.terms[group]
    for half in range(0, COLUMNS, VECTOR_SIZE):
        peak = fill(_LEAST_STEP)
        for at in range(half, values.size, 2 * COLUMNS):
            first, second = load(values, at), load(values, at + COLUMNS)
            highest = larger(larger(first, second), first + second)
            lowest = smaller(smaller(first, second), first + second)
            peak = larger(larger(highest, fill(0.0) - lowest), peak)
        inverse, total = fill(_TOP_WEIGHT) / peak, fill(0.0)
        for word in range(len(weights)):
            at = word * WORD * COLUMNS + half
            first, second = rounded(load(values, at) * inverse), rounded(load(values, at + COLUMNS) * inverse)
            third = rounded(load(values, at + 2 * COLUMNS) * inverse)
            fourth = rounded(load(values, at + 3 * COLUMNS) * inverse)
            store_words(weights, word * COLUMNS + half, first, second, third, fourth)
            total = total + (first + second + third + fourth)
        store(terms, half, peak / fill(_TOP_WEIGHT))
        store(terms, COLUMNS + half, total * peak / fill(_TOP_WEIGHT))


@helper
def quantise(values: Floats, start: int, tokens: Tokens, row: int) -> None:
    """Store the token at a flat offset as a row of levels, with its step and its lowest value."""
    channels = tokens.levels.shape[1]
    lowest = highest = load(values, start)
    for at in range(0, channels // 2, VECTOR_SIZE):  # From both ends, so that no comparison waits for the one before.
        first, last = load(values, start + at), load(values, start + channels - VECTOR_SIZE - at)
        lowest, highest = smaller(smaller(first, last), lowest), larger(larger(first, last), highest)
    low = least_of(lowest)
    step = np.float32(max((-least_of(fill(0.0) - highest) - low) / _TOP_LEVEL, _LEAST_STEP))
    tokens.ranges[row, 0], tokens.ranges[row, 1] = step, low
    inverse = fill(1 / step)
    for at in range(0, channels, VECTOR_SIZE):
        store_bytes(tokens.levels, row * channels + at, (load(values, start + at) - fill(low)) * inverse + fill(0.5))


@inlined
def multiply(tokens: Tokens, top: int, matrix: Matrix, group: int, out: Floats, at: int) -> None:
    """Multiply 8 tokens from `top` on by one group of outputs, into `out` at a flat offset."""
    words, width = matrix.weights.shape[1], tokens.levels.shape[1]
    multiply_tokens(
        (tokens.levels, top * width, width),
        (tokens.ranges, 2 * top, 2),
        (matrix.weights, group * words * COLUMNS, COLUMNS),
        (matrix.terms, group * 3 * COLUMNS, COLUMNS),
        (out, at, out.shape[1]),
        words,
    )


def linear(values: Floats, matrix: Matrix, then_gelu: bool = False) -> Floats:
    """Return a linear layer's output for tokens of (count, inputs), with its outputs filled up to a multiple of 32."""
    rows, groups = len(values) + -len(values) % ROWS, len(matrix.weights)
    tokens = Tokens(np.empty((rows, values.shape[1]), np.uint8), np.zeros((rows, 2), np.float32))
    out, bands = aligned_floats(rows, groups * COLUMNS), -(-rows // BAND)
    quantise_band(bands, values, tokens)
    multiply_band(bands * groups, tokens, matrix, int(then_gelu), out)
    return out[: len(values)]


@kernel
def quantise_band(band: int, values: Floats2, tokens: Tokens) -> None:
    """Store a band of tokens as bytes."""
    for row in range(band * BAND, min((band + 1) * BAND, len(values))):
        quantise(values, row * values.shape[1], tokens, row)


@kernel
def multiply_band(task: int, tokens: Tokens, matrix: Matrix, then_gelu: int, out: Floats2) -> None:
    """Multiply a band of tokens by one group of outputs."""
    band, group = task // len(matrix.weights), task % len(matrix.weights)
    for top in range(band * BAND, min((band + 1) * BAND, len(out)), ROWS):
        start = top * out.shape[1] + group * COLUMNS
        multiply(tokens, top, matrix, group, out, start)
        for row in range(ROWS if then_gelu else 0):
            for column in range(0, COLUMNS, VECTOR_SIZE):
                at = start + row * out.shape[1] + column
                store(out, at, _gelu(load(out, at)))


@inlined
def _gelu(value: Any) -> Any:
    near, series = smaller(larger(value, fill(-_GELU_REACH)), fill(_GELU_REACH)), fill(_GELU_SERIES[0])
    for number in range(1, len(_GELU_SERIES)):
        series = series * (near * near) + fill(_GELU_SERIES[number])
    return value * (near * series + fill(0.5))
