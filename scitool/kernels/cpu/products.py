"""Small matrix products whose sums stay in registers. Nothing checks bounds."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from scitool.kernels.cpu.simd import VECTOR_SIZE, compiles_for, intrinsic

ROWS = 12
# Sixteen values take one of AVX-512's 32 registers, and two of AVX2's 16.
_ROWS_AT_ONCE = 12 if compiles_for("avx512f") else 6
_VECTOR = ir.VectorType(ir.FloatType(), VECTOR_SIZE)


@intrinsic
def multiply(typing: Any, left: Any, right: Any, first: Any, out: Any, depth: Any) -> Any:
    """Compute out = first + left @ right, for 12 rows and 16 columns.

    Each is (array, offset, stride of its rows). `right` has `depth` rows, and a stride of 0 repeats one row.
    """

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        def address(which: int, row: Any, column: Any = None) -> Any:
            array, offset, stride = cgutils.unpack_tuple(builder, given[which])
            data = context.make_array(signature.args[which][0])(context, builder, array).data
            start = builder.gep(data, [builder.add(offset, builder.mul(stride, row))], inbounds=True)
            if column is None:
                return builder.bitcast(start, _VECTOR.as_pointer())
            return builder.gep(start, [column], inbounds=True)

        for top in range(0, ROWS, _ROWS_AT_ONCE):
            rows = [given[4].type(top + row) for row in range(_ROWS_AT_ONCE)]
            starts = (builder.load(address(2, row), align=4, typ=_VECTOR) for row in rows)
            sums = [cgutils.alloca_once_value(builder, start) for start in starts]
            with cgutils.for_range(builder, given[4]) as loop:
                weights = builder.load(address(1, loop.index), align=4, typ=_VECTOR)
                for row, total in zip(rows, sums, strict=True):
                    value = builder.load(address(0, row, loop.index), typ=ir.FloatType())
                    element = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
                    spread = builder.shuffle_vector(element, element, ir.VectorType(ir.IntType(32), VECTOR_SIZE)(None))
                    product = builder.fmul(spread, weights, flags=("contract",))
                    builder.store(builder.fadd(builder.load(total), product, flags=("contract",)), total)
            for row, total in zip(rows, sums, strict=True):
                builder.store(builder.load(total), address(3, row), align=4)

    places = (types.Tuple([each[0], types.intp, types.intp]) for each in (left, right, first, out))
    return types.void(*places, types.intp), emit
