"""Small matrix products whose sums stay in registers. Nothing checks bounds."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from scitool.kernels.cpu.runtime.language import Kind, instruction
from scitool.kernels.cpu.runtime.processor import compiles_for
from scitool.kernels.cpu.simd import emit_fill, emit_load, emit_store

ROWS = 12
MATRIX: Kind = "array", "index", "index"  # An array, an offset into it, and the stride of its rows.
# Sixteen values take one of AVX-512's 32 registers, and two of AVX2's 16.
_ROWS_AT_ONCE = 12 if compiles_for("avx512f") else 6


def emit_place(builder: Any, matrix: Any, row: Any, column: Any = 0) -> tuple[Any, Any]:
    """Emit code that finds an element of a matrix, as the start of its row and an offset."""
    array, offset, stride = matrix
    row, column = (stride.type(each) if isinstance(each, int) else each for each in (row, column))
    return builder.gep(array, [builder.add(offset, builder.mul(stride, row))], inbounds=True), column


def emit_sums(builder: Any, count: Any, starts: list[Any], step: Callable[[Any, list[Any]], list[Any]]) -> list[Any]:
    """Emit a loop of `count` turns, at least one, in each of which `step(turn, sums)` emits the next sums."""
    before, loop, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(loop)
    builder.position_at_end(loop)
    turn, sums = builder.phi(count.type), [builder.phi(start.type) for start in starts]
    results, following = step(turn, sums), builder.add(turn, count.type(1))
    for value, first, later in zip((turn, *sums), (count.type(0), *starts), (following, *results), strict=True):
        value.add_incoming(first, before)
        value.add_incoming(later, loop)
    builder.cbranch(builder.icmp_signed("<", following, count), loop, after)
    builder.position_at_end(after)
    return results


@instruction(None, MATRIX, MATRIX, MATRIX, MATRIX, "index")
def multiply(builder: Any, left: Any, right: Any, first: Any, out: Any, depth: Any) -> None:
    """Compute out = first + left @ right, for 12 rows and 16 columns.

    `right` has `depth` rows, and a stride of 0 repeats one row.
    """

    def emit_rows(rows: range) -> None:
        def step(turn: Any, sums: list[Any]) -> list[Any]:
            weights, results = emit_load(builder, *emit_place(builder, right, turn)), []
            for row, total in zip(rows, sums, strict=True):
                value = emit_load(builder, *emit_place(builder, left, row, turn), ir.FloatType())
                product = builder.fmul(emit_fill(builder, value), weights, flags=("contract",))
                results.append(builder.fadd(total, product, flags=("contract",)))
            return results

        starts = [emit_load(builder, *emit_place(builder, first, row)) for row in rows]
        for row, total in zip(rows, emit_sums(builder, depth, starts, step), strict=True):
            emit_store(builder, *emit_place(builder, out, row), total)

    for top in range(0, ROWS, _ROWS_AT_ONCE):
        emit_rows(range(top, top + _ROWS_AT_ONCE))
