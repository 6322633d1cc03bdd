"""The products of `byte_products.py` by Intel's matrix unit, AMX, with the same results. Nothing checks bounds."""

import ctypes
import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from scitool.kernels.cpu.simd import LANES, LANES_TYPE, compiles_for, intrinsic

TILE_ROWS, TILE_WORDS = 32, 16  # Of a product: its rows, and the multiple of words that each has.
_IS_COMPILED = sys.platform == "linux" and compiles_for("amx-int8")
_ARCH_PRCTL, _ASK_PERMISSION, _TILE_DATA = 158, 0x1023, 18
HAS_TILES = _IS_COMPILED and ctypes.CDLL(None).syscall(_ARCH_PRCTL, _ASK_PERMISSION, _TILE_DATA) == 0

SHAPES = np.zeros(64, np.uint8)  # The first palette, and eight tiles of 16 rows of 64 bytes.
SHAPES[0], SHAPES[16:32:2], SHAPES[48:56] = 1, 64, 16
_BYTE = ir.IntType(8)
_SUMS, _LEFTS, _RIGHTS = ((0, 1), (2, 3)), (4, 5), (6, 7)  # The tiles' numbers.


def _call(builder: Any, name: str, *arguments: Any) -> None:
    """Plain integers are tiles. On other CPUs, which never get here, nothing is emitted."""
    if _IS_COMPILED:
        values = [_BYTE(each) if isinstance(each, int) else each for each in arguments]
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in values])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.{name}"), values)


@intrinsic
def shape_tiles(typing: Any, shapes: Any) -> Any:
    """A thread calls this with SHAPES before it multiplies, since other libraries shape the tiles too."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        _call(builder, "ldtilecfg", context.make_array(shapes)(context, builder, given[0]).data)

    return types.void(shapes), emit


@intrinsic
def multiply_tiles(typing: Any, left: Any, right: Any, out: Any, words: Any) -> Any:
    """out = left @ right as int32, for 32 rows and 32 columns. The arguments are as for `multiply_bytes`."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        index = given[3].type

        def tile(which: int, row: Any, column: Any) -> tuple[Any, Any]:
            array, offset, stride = cgutils.unpack_tuple(builder, given[which])
            view = context.make_array(signature.args[which][0])(context, builder, array)
            start = builder.gep(view.data, [builder.add(builder.add(offset, column), builder.mul(stride, row))])
            return builder.bitcast(start, _BYTE.as_pointer()), builder.mul(stride, view.itemsize)

        pairs = [(down, across) for down in range(2) for across in range(2)]
        for down, across in pairs:
            _call(builder, "tilezero", _SUMS[down][across])
        with cgutils.for_range_slice(builder, index(0), given[3], index(TILE_WORDS)) as (word, _):
            for half in range(2):
                _call(builder, "tileloadd64", _LEFTS[half], *tile(0, index(16 * half), builder.mul(word, index(4))))
                _call(builder, "tileloadd64", _RIGHTS[half], *tile(1, word, index(64 * half)))
            for down, across in pairs:
                _call(builder, "tdpbusd", _SUMS[down][across], _LEFTS[down], _RIGHTS[across])
        for down, across in pairs:
            _call(builder, "tilestored64", _SUMS[down][across], *tile(2, index(16 * down), index(16 * across)))

    places = (types.Tuple([each[0], types.intp, types.intp]) for each in (left, right, out))
    return types.void(*places, types.intp), emit


@intrinsic
def from_integers(typing: Any, bits: Any) -> Any:
    """The values of int32 that were loaded as if they were float32."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.sitofp(builder.bitcast(given[0], ir.VectorType(ir.IntType(32), LANES)), given[0].type)

    return LANES_TYPE(LANES_TYPE), emit
