"""A SIMD vector as a 4x4 block of pixels, or as two rows of eight. Nothing checks bounds."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from scitool.kernels.cpu.simd import VECTOR_SIZE, VECTOR_TYPE, binary, intrinsic, window

_PAIR = ir.VectorType(ir.FloatType(), 2)


def _shuffle(builder: Any, first: Any, second: Any, elements: Any) -> Any:
    picked = list(elements)
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(picked))(picked))


def _row_access(width: int) -> tuple[Any, Any]:
    """Return `load(array, offset, stride)` and `store(array, offset, stride, value)`, for rows this wide."""
    row_type = ir.VectorType(ir.FloatType(), width)

    def addresses(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        offset, stride = arguments[1], arguments[2]
        starts = (builder.add(offset, builder.mul(stride, stride.type(row))) for row in range(VECTOR_SIZE // width))
        return [builder.bitcast(builder.gep(data, [start]), row_type.as_pointer()) for start in starts]

    @intrinsic
    def load(typing: Any, array: Any, offset: Any, stride: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            parts = [
                builder.load(at, align=4, typ=row_type) for at in addresses(context, builder, signature, arguments)
            ]
            while len(parts) > 1:
                pairs = zip(parts[::2], parts[1::2], strict=True)
                parts = [_shuffle(builder, first, second, range(2 * first.type.count)) for first, second in pairs]
            return parts[0]

        return VECTOR_TYPE(array, types.intp, types.intp), emit

    @intrinsic
    def store(typing: Any, array: Any, offset: Any, stride: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            for row, at in enumerate(addresses(context, builder, signature, arguments)):
                elements = range(width * row, width * (row + 1))
                builder.store(_shuffle(builder, arguments[3], arguments[3], elements), at, align=4)

        return types.void(array, types.intp, types.intp, VECTOR_TYPE), emit

    return load, store


load_block, store_block = _row_access(4)
load_rows, store_rows = _row_access(8)


@intrinsic
def load_cells(typing: Any, array: Any, offset: Any, stride: Any) -> Any:
    """Load 2x2 values as a block, each over a cell of 2x2 pixels."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        offset, stride = arguments[1], arguments[2]
        starts = (builder.gep(data, [start]) for start in (offset, builder.add(offset, stride)))
        upper, lower = (builder.load(builder.bitcast(at, _PAIR.as_pointer()), align=4, typ=_PAIR) for at in starts)
        return _shuffle(builder, upper, lower, (element // 8 * 2 + element % 4 // 2 for element in range(VECTOR_SIZE)))

    return VECTOR_TYPE(array, types.intp, types.intp), emit


@intrinsic
def copy_cell(typing: Any, source: Any, offset: Any, stride: Any, target: Any, to: Any) -> Any:
    """Copy 2x2 values into four in a row."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        data, out = (context.make_array(signature.args[n])(context, builder, given[n]).data for n in (0, 3))
        starts = (builder.gep(data, [start]) for start in (given[1], builder.add(given[1], given[2])))
        upper, lower = (builder.load(builder.bitcast(at, _PAIR.as_pointer()), align=4, typ=_PAIR) for at in starts)
        cell = _shuffle(builder, upper, lower, range(4))
        builder.store(cell, builder.bitcast(builder.gep(out, [given[4]]), cell.type.as_pointer()), align=4)

    return types.void(source, types.intp, types.intp, target, types.intp), emit


@intrinsic
def cell_sums(typing: Any, block: Any) -> Any:
    """Return the sum of each 2x2 cell of a block, row by row."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = arguments[0]
        a, b, c, d = (_shuffle(builder, block, block, (at + step for at in (0, 2, 8, 10))) for step in (0, 1, 4, 5))
        sums = builder.fadd(builder.fadd(a, b), builder.fadd(c, d))
        values = [builder.extract_element(sums, ir.IntType(32)(index)) for index in range(4)]
        return context.make_tuple(builder, signature.return_type, values)

    return types.UniTuple(types.float32, 4)(VECTOR_TYPE), emit


@intrinsic
def totals(typing: Any, first: Any, second: Any, third: Any) -> Any:
    """Return the sum of each of three blocks. Folding them together takes half the steps of doing so one by one."""

    def halved(builder: Any, left: Any, right: Any) -> Any:
        count = 2 * left.type.count
        return builder.fadd(*(_shuffle(builder, left, right, range(start, count, 2)) for start in (0, 1)))

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        sums = halved(builder, halved(builder, given[0], given[1]), halved(builder, given[2], given[2]))
        for _ in range(2):
            sums = halved(builder, sums, sums)
        values = [builder.extract_element(sums, ir.IntType(32)(index)) for index in range(3)]
        return context.make_tuple(builder, signature.return_type, values)

    return types.UniTuple(types.float32, 3)(VECTOR_TYPE, VECTOR_TYPE, VECTOR_TYPE), emit


@intrinsic
def floor(typing: Any, values: Any) -> Any:
    """Round each value of a vector down."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        kind = ir.FunctionType(given[0].type, [given[0].type])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.floor.v{VECTOR_SIZE}f32"), given
        )

    return VECTOR_TYPE(VECTOR_TYPE), emit


@intrinsic
def if_between(typing: Any, tested: Any, low: Any, high: Any, values: Any) -> Any:
    """Return `values` where low <= tested <= high, and -1 elsewhere, as where `tested` is not a number."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        above, below = builder.fcmp_ordered(">=", given[0], given[1]), builder.fcmp_ordered("<=", given[0], given[2])
        return builder.select(builder.and_(above, below), given[3], given[3].type([-1.0] * VECTOR_SIZE))

    return VECTOR_TYPE(*[VECTOR_TYPE] * 4), emit


def _picking(elements: list[int]) -> Any:
    """Return an operation that picks these of the 32 values in two vectors."""
    return binary(lambda builder, first, second: _shuffle(builder, first, second, elements))


def _spreading(half: int, start: int) -> Any:
    inside = range(start, start + 4)
    return _picking(
        [
            8 * half + element // 8 * 4 + element % 8 - start if element % 8 in inside else VECTOR_SIZE
            for element in range(VECTOR_SIZE)
        ]
    )


# Of two neighbouring blocks: the block that starts one pixel before the second.
one_up = window(12)
one_left = _picking([element + VECTOR_SIZE - 1 if element % 4 else element + 3 for element in range(VECTOR_SIZE)])

# Of two pairs of rows: the middle two rows, and the block that starts at each of the first four columns.
middle_rows = window(8)
block_at_0, block_at_1, block_at_2, block_at_3 = (
    _picking([element // 4 * 8 + element % 4 + start for element in range(VECTOR_SIZE)]) for start in range(4)
)

# Of a block and zeros: its upper or lower half as a pair of rows, starting at each of the first four columns.
upper_at_0, upper_at_1, upper_at_2, upper_at_3 = (_spreading(0, start) for start in range(4))
lower_at_0, lower_at_1, lower_at_2, lower_at_3 = (_spreading(1, start) for start in range(4))
