"""Small matrix products of 8-bit integers, by x86's VNNI instructions. Nothing checks bounds."""

from typing import Any

from llvmlite import ir

from scitool.kernels.cpu.products import MATRIX, emit_place, emit_sums
from scitool.kernels.cpu.runtime.language import VECTOR_SIZE, instruction
from scitool.kernels.cpu.runtime.processor import compiles_for
from scitool.kernels.cpu.simd import emit_fill, emit_load, emit_store

HAS_VNNI = compiles_for("avx512vnni") or compiles_for("avxvnni")
ROWS, COLUMNS = 8, 32
WORD = 4  # Bytes that each element of a vector instruction multiplies and adds up.
# AVX-512 has 32 registers of sixteen sums, and AVX-VNNI 16 of eight.
_WIDTH, _ROWS_AT_ONCE = (16, 8) if compiles_for("avx512vnni") else (8, 4)
_INTEGER = ir.IntType(32)
_SUMS, _FLOATS = ir.VectorType(_INTEGER, _WIDTH), ir.VectorType(ir.FloatType(), _WIDTH)
_DOT = f"llvm.x86.avx512.vpdpbusd.{32 * _WIDTH}"


@instruction(None, "array", "index", "vector")
def store_bytes(builder: Any, array: Any, offset: Any, values: Any) -> None:
    """Store a vector of values from 0 to under 256 as bytes, without their fractions."""
    whole = builder.fptosi(values, ir.VectorType(_INTEGER, VECTOR_SIZE))
    emit_store(builder, array, offset, builder.trunc(whole, ir.VectorType(ir.IntType(8), VECTOR_SIZE)), align=1)


@instruction(None, MATRIX, MATRIX, MATRIX, MATRIX, MATRIX, "index")
def multiply_bytes(builder: Any, left: Any, right: Any, factors: Any, first: Any, out: Any, words: Any) -> None:
    """Compute out = first + (left @ right) * factors, for 8 rows and 32 columns.

    A stride of 0 repeats one row. `left` is unsigned, with `words` times four bytes in a row. `right` is signed,
    (words, 32, 4).
    """
    module = builder.module
    dot = module.globals.get(_DOT) or ir.Function(module, ir.FunctionType(_SUMS, [_SUMS] * 3), _DOT)

    def read(matrix: Any, row: Any, column: Any, kind: Any) -> Any:
        return emit_load(builder, *emit_place(builder, matrix, row, column), kind, align=1)

    def emit_part(rows: range, columns: tuple[int, int]) -> None:
        def step(turn: Any, sums: list[Any]) -> list[Any]:
            weights, results = [read(right, turn, WORD * x, _SUMS) for x in columns], list[Any]()
            for y in rows:
                spread = emit_fill(builder, read(left, y, builder.mul(turn, turn.type(WORD)), _INTEGER), _WIDTH)
                for each in weights:
                    results.append(builder.call(dot, [sums[len(results)], spread, each]))
            return results

        places = [(y, x) for y in rows for x in columns]
        totals = emit_sums(builder, words, [_SUMS(None)] * len(places), step)
        scales = {x: read(factors, 0, x, _FLOATS) for x in columns}
        for (y, x), total in zip(places, totals, strict=True):
            product = builder.fmul(builder.sitofp(total, _FLOATS), scales[x], flags=("contract",))
            result = builder.fadd(read(first, y, x, _FLOATS), product, flags=("contract",))
            emit_store(builder, *emit_place(builder, out, y, x), result)

    for top in range(0, ROWS, _ROWS_AT_ONCE):
        for start in range(0, COLUMNS, 2 * _WIDTH):
            emit_part(range(top, top + _ROWS_AT_ONCE), (start, start + _WIDTH))
