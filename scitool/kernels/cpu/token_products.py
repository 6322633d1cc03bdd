"""Products of 8-bit tokens and 8-bit weights, on any x86 CPU with AVX2. Nothing checks bounds."""

from typing import Any

from llvmlite import ir

from scitool.kernels.cpu.byte_products import COLUMNS, HAS_VNNI, ROWS, WORD
from scitool.kernels.cpu.products import MATRIX, emit_place, emit_sums
from scitool.kernels.cpu.runtime.language import VECTOR_SIZE, instruction
from scitool.kernels.cpu.runtime.processor import compiles_for
from scitool.kernels.cpu.simd import VECTOR, emit_fill, emit_load, emit_store

HAS_AVX2 = compiles_for("avx2")
# AVX-512 has 32 registers of sixteen sums, and AVX2 has 16 of eight.
_WIDTH, _ROWS_AT_ONCE = (16, 8) if compiles_for("avx512bw") else (8, 4)
_INTEGER = ir.IntType(32)
_SUMS, _FLOATS = ir.VectorType(_INTEGER, _WIDTH), ir.VectorType(ir.FloatType(), _WIDTH)
_PAIRS, _BYTES = ir.VectorType(ir.IntType(16), 2 * _WIDTH), ir.VectorType(ir.IntType(8), 4 * _WIDTH)


def _emit_dot(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    """Add four products of bytes to each sum. Without VNNI, two adjacent products must fit in 16 bits together."""

    def call(name: str, result: Any, *values: Any) -> Any:
        name, kind = f"llvm.x86.{name}", ir.FunctionType(result, [each.type for each in values])
        return builder.call(builder.module.globals.get(name) or ir.Function(builder.module, kind, name), values)

    if HAS_VNNI:
        return call(f"avx512.vpdpbusd.{32 * _WIDTH}", _SUMS, sums, unsigned, signed)
    narrow, widen = (
        ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512") if _WIDTH == 16 else ("avx2.pmadd.ub.sw", "avx2.pmadd.wd")
    )
    pairs = call(narrow, _PAIRS, builder.bitcast(unsigned, _BYTES), builder.bitcast(signed, _BYTES))
    return builder.add(sums, call(widen, _SUMS, pairs, _PAIRS([1] * 2 * _WIDTH)))


def _emit_multiply_add(builder: Any, left: Any, right: Any, start: Any) -> Any:
    return builder.fadd(builder.fmul(left, right, flags=("contract",)), start, flags=("contract",))


@instruction(None, MATRIX, MATRIX, MATRIX, MATRIX, MATRIX, "index")
def multiply_tokens(builder: Any, levels: Any, ranges: Any, weights: Any, terms: Any, out: Any, words: Any) -> None:
    """Compute out = (levels @ weights) * scale * step + low * total + bias, for 8 rows and 32 columns.

    `levels` has `words` times four unsigned bytes in a row, and `ranges` has that row's step and low. `weights` has a
    word of four signed bytes for each column, and the three rows of `terms` are each column's scale, total and bias.
    """

    def read(matrix: Any, row: Any, column: Any, kind: Any) -> Any:
        return emit_load(builder, *emit_place(builder, matrix, row, column), kind, align=1)

    def emit_part(rows: range, columns: tuple[int, int]) -> None:
        def turn(word: Any, sums: list[Any]) -> list[Any]:
            signed, results = [read(weights, word, x, _SUMS) for x in columns], list[Any]()
            for y in rows:
                unsigned = emit_fill(builder, read(levels, y, builder.mul(word, word.type(WORD)), _INTEGER), _WIDTH)
                for each in signed:
                    results.append(_emit_dot(builder, sums[len(results)], unsigned, each))
            return results

        places = [(y, x) for y in rows for x in columns]
        for (y, x), sums in zip(places, emit_sums(builder, words, [_SUMS(None)] * len(places), turn), strict=True):
            scale, total, bias = (read(terms, row, x, _FLOATS) for row in range(3))
            step, low = (emit_fill(builder, read(ranges, y, column, ir.FloatType()), _WIDTH) for column in range(2))
            scaled = builder.fmul(builder.sitofp(sums, _FLOATS), scale)
            result = _emit_multiply_add(builder, scaled, step, _emit_multiply_add(builder, low, total, bias))
            emit_store(builder, *emit_place(builder, out, y, x), result)

    for top in range(0, ROWS, _ROWS_AT_ONCE):
        for start in range(0, COLUMNS, 2 * _WIDTH):
            emit_part(range(top, top + _ROWS_AT_ONCE), (start, start + _WIDTH))


@instruction("vector", "vector")
def rough_power_of_two(builder: Any, exponents: Any) -> Any:
    """Return 2 ** x to 0.2%, which is enough for a byte, for x from -126 to 127."""
    integers = ir.VectorType(_INTEGER, VECTOR_SIZE)

    def filled(value: float) -> Any:
        return VECTOR([value] * VECTOR_SIZE)

    # In fixed point, the whole part of x is a float's exponent. A parabola gives the power of the fraction.
    bits = builder.fptosi(_emit_multiply_add(builder, exponents, filled(2.0**23), filled(127 * 2.0**23)), integers)
    whole = builder.and_(bits, integers([255 << 23] * VECTOR_SIZE))
    fraction = builder.sitofp(builder.sub(bits, whole), VECTOR)
    slope = _emit_multiply_add(builder, fraction, filled(0.33718944 * 2.0**-46), filled(0.65763628 * 2.0**-23))
    return builder.fmul(_emit_multiply_add(builder, fraction, slope, filled(1.0017247)), builder.bitcast(whole, VECTOR))


@instruction("vector", "vector")
def rounded(builder: Any, values: Any) -> Any:
    """Return the nearest whole numbers."""
    name, kind = f"llvm.rint.v{VECTOR_SIZE}f32", ir.FunctionType(VECTOR, [VECTOR])
    return builder.call(builder.module.globals.get(name) or ir.Function(builder.module, kind, name), [values])


@instruction(None, "array", "index", "vector", "vector", "vector", "vector")
def store_words(builder: Any, array: Any, offset: Any, *parts: Any) -> None:
    """Store four vectors of whole numbers from -128 to 127 as sixteen words, each with one byte from every vector."""
    integers = ir.VectorType(_INTEGER, VECTOR_SIZE)
    words = integers(None)
    for number, part in enumerate(parts):
        low_byte = builder.and_(builder.fptosi(part, integers), integers([255] * VECTOR_SIZE))
        words = builder.or_(words, builder.shl(low_byte, integers([8 * number] * VECTOR_SIZE)))
    emit_store(builder, array, offset, words)
