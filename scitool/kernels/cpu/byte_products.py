"""Small matrix products of 8-bit integers, by x86's VNNI instructions. Nothing checks bounds."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from scitool.kernels.cpu.simd import VECTOR_SIZE, VECTOR_TYPE, compiles_for, intrinsic

HAS_VNNI = compiles_for("avx512vnni") or compiles_for("avxvnni")
ROWS, COLUMNS = 8, 32
WORD = 4  # Bytes that each element of a vector instruction multiplies and adds up.
# AVX-512 has 32 registers of sixteen sums, and AVX-VNNI 16 of eight.
_WIDTH, _ROWS_AT_ONCE = (16, 8) if compiles_for("avx512vnni") else (8, 4)
_INTEGER = ir.IntType(32)
_SUMS, _FLOATS = ir.VectorType(_INTEGER, _WIDTH), ir.VectorType(ir.FloatType(), _WIDTH)


@intrinsic
def store_bytes(typing: Any, array: Any, offset: Any, values: Any) -> Any:
    """Store a vector of values from 0 to under 256 as bytes, without their fractions."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, given[0]).data
        whole = builder.fptosi(given[2], ir.VectorType(_INTEGER, VECTOR_SIZE))
        narrow = builder.trunc(whole, ir.VectorType(ir.IntType(8), VECTOR_SIZE))
        builder.store(narrow, builder.bitcast(builder.gep(data, [given[1]]), narrow.type.as_pointer()), align=1)

    return types.void(array, types.intp, VECTOR_TYPE), emit


@intrinsic
def multiply_bytes(typing: Any, left: Any, right: Any, factors: Any, first: Any, out: Any, words: Any) -> Any:
    """Compute out = first + (left @ right) * factors, for 8 rows and 32 columns.

    Each is (array, offset, stride of its rows), and a stride of 0 repeats one row. `left` is unsigned, with `words`
    times four bytes in a row. `right` is signed, (words, 32, 4).
    """

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        index = given[5].type

        def address(which: int, row: Any, column: Any, kind: Any) -> Any:
            array, offset, stride = cgutils.unpack_tuple(builder, given[which])
            data = context.make_array(signature.args[which][0])(context, builder, array).data
            start = builder.gep(data, [builder.add(offset, builder.mul(stride, row))], inbounds=True)
            return builder.bitcast(builder.gep(start, [column], inbounds=True), kind.as_pointer())

        def read(which: int, row: Any, column: Any, kind: Any) -> Any:
            return builder.load(address(which, row, column, kind), align=1, typ=kind)

        name = f"llvm.x86.avx512.vpdpbusd.{32 * _WIDTH}"
        dot = cgutils.get_or_insert_function(builder.module, ir.FunctionType(_SUMS, [_SUMS] * 3), name)
        for top in range(0, ROWS, _ROWS_AT_ONCE):
            for start in range(0, COLUMNS, 2 * _WIDTH):
                rows, columns = range(top, top + _ROWS_AT_ONCE), (start, start + _WIDTH)
                sums = {(y, x): cgutils.alloca_once_value(builder, _SUMS(None)) for y in rows for x in columns}
                with cgutils.for_range(builder, given[5]) as loop:
                    weights = {x: read(1, loop.index, index(WORD * x), _SUMS) for x in columns}
                    for y in rows:
                        word = read(0, index(y), builder.mul(loop.index, index(WORD)), _INTEGER)
                        element = builder.insert_element(_SUMS(None), word, _INTEGER(0))
                        spread = builder.shuffle_vector(element, element, _SUMS(None))
                        for x in columns:
                            builder.store(builder.call(dot, [builder.load(sums[y, x]), spread, weights[x]]), sums[y, x])
                scales = {x: read(2, index(0), index(x), _FLOATS) for x in columns}
                for (y, x), total in sums.items():
                    product = builder.fmul(builder.sitofp(builder.load(total), _FLOATS), scales[x], flags=("contract",))
                    result = builder.fadd(read(3, index(y), index(x), _FLOATS), product, flags=("contract",))
                    builder.store(result, address(4, index(y), index(x), _FLOATS), align=4)

    places = (types.Tuple([each[0], types.intp, types.intp]) for each in (left, right, factors, first, out))
    return types.void(*places, types.intp), emit
