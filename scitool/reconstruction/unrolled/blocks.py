"""The sixteen values of `lanes.py` as a 4x4 block of pixels, row by row. Nothing checks bounds."""

from typing import Any

from llvmlite import ir
from numba import types

from scitool.reconstruction.lanes import LANES, LANES_TYPE, binary, intrinsic, window

_ROW = ir.VectorType(ir.FloatType(), 4)


def _shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    picked = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(picked))(picked))


def _row_addresses(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    offset, stride = arguments[1:3]
    starts = (builder.add(offset, builder.mul(stride, stride.type(row))) for row in range(4))
    return [builder.bitcast(builder.gep(data, [start]), _ROW.as_pointer()) for start in starts]


@intrinsic
def load_block(typing: Any, array: Any, offset: Any, stride: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows = [builder.load(at, align=4, typ=_ROW) for at in _row_addresses(context, builder, signature, arguments)]
        halves = _shuffle(builder, rows[0], rows[1], range(8)), _shuffle(builder, rows[2], rows[3], range(8))
        return _shuffle(builder, *halves, range(LANES))

    return LANES_TYPE(array, types.intp, types.intp), emit


@intrinsic
def store_block(typing: Any, array: Any, offset: Any, stride: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for row, at in enumerate(_row_addresses(context, builder, signature, arguments)):
            builder.store(_shuffle(builder, arguments[3], arguments[3], range(4 * row, 4 * row + 4)), at, align=4)

    return types.void(array, types.intp, types.intp, LANES_TYPE), emit


@intrinsic
def fill_cells(typing: Any, top_left: Any, top_right: Any, bottom_left: Any, bottom_right: Any) -> Any:
    """A block whose four 2x2 cells each hold one value."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cells = _ROW(None)
        for index, value in enumerate(arguments):
            cells = builder.insert_element(cells, value, ir.IntType(32)(index))
        return _shuffle(builder, cells, cells, (lane // 8 * 2 + lane % 4 // 2 for lane in range(LANES)))

    return LANES_TYPE(*[types.float32] * 4), emit


@intrinsic
def cell_sums(typing: Any, block: Any) -> Any:
    """The sum of each 2x2 cell, in the order of `fill_cells`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = arguments[0]
        a, b, c, d = (_shuffle(builder, block, block, (at + step for at in (0, 2, 8, 10))) for step in (0, 1, 4, 5))
        sums = builder.fadd(builder.fadd(a, b), builder.fadd(c, d))
        values = [builder.extract_element(sums, ir.IntType(32)(index)) for index in range(4)]
        return context.make_tuple(builder, signature.return_type, values)

    return types.UniTuple(types.float32, 4)(LANES_TYPE), emit


# Of two blocks, one above the other: the block that starts this many rows down.
one_row_down, two_rows_down, three_rows_down = (window(4 * rows) for rows in (1, 2, 3))


def _columns_right(columns: int) -> Any:
    lanes = [lane + columns + (12 if lane % 4 + columns > 3 else 0) for lane in range(LANES)]
    return binary(lambda builder, left, right: _shuffle(builder, left, right, lanes))


# Of two blocks side by side: the block that starts this many columns to the right.
one_column_right, two_columns_right, three_columns_right = (_columns_right(columns) for columns in (1, 2, 3))
