"""A SIMD vector as a 4x4 block of pixels, or as two rows of eight. Nothing checks bounds."""

from typing import Any

from llvmlite import ir

from scitool.kernels.cpu.runtime.language import VECTOR_SIZE, Instruction, instruction
from scitool.kernels.cpu.simd import VECTOR, emit_load, emit_shuffle, emit_store, picking, window

_PAIR = ir.VectorType(ir.FloatType(), 2)
_FLOOR = f"llvm.floor.v{VECTOR_SIZE}f32"


def _row_access(width: int) -> tuple[Instruction, Instruction]:
    """Return `load(array, offset, stride)` and `store(array, offset, stride, value)`, for rows this wide."""

    def starts(builder: Any, offset: Any, stride: Any) -> list[Any]:
        return [builder.add(offset, builder.mul(stride, stride.type(row))) for row in range(VECTOR_SIZE // width)]

    @instruction("vector", "array", "index", "index")
    def load(builder: Any, array: Any, offset: Any, stride: Any) -> Any:
        row_type = ir.VectorType(ir.FloatType(), width)
        parts = [emit_load(builder, array, at, row_type) for at in starts(builder, offset, stride)]
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [emit_shuffle(builder, first, second, range(2 * first.type.count)) for first, second in pairs]
        return parts[0]

    @instruction(None, "array", "index", "index", "vector")
    def store(builder: Any, array: Any, offset: Any, stride: Any, value: Any) -> None:
        for row, at in enumerate(starts(builder, offset, stride)):
            emit_store(builder, array, at, emit_shuffle(builder, value, value, range(width * row, width * (row + 1))))

    return load, store


load_block, store_block = _row_access(4)
load_rows, store_rows = _row_access(8)


def _emit_cell(builder: Any, array: Any, offset: Any, stride: Any, elements: Any) -> Any:
    upper, lower = (emit_load(builder, array, at, _PAIR) for at in (offset, builder.add(offset, stride)))
    return emit_shuffle(builder, upper, lower, elements)


@instruction("vector", "array", "index", "index")
def load_cells(builder: Any, array: Any, offset: Any, stride: Any) -> Any:
    """Load 2x2 values as a block, each over a cell of 2x2 pixels."""
    return _emit_cell(builder, array, offset, stride, (at // 8 * 2 + at % 4 // 2 for at in range(VECTOR_SIZE)))


@instruction(None, "array", "index", "index", "array", "index")
def copy_cell(builder: Any, source: Any, offset: Any, stride: Any, target: Any, to: Any) -> None:
    """Copy 2x2 values into four in a row."""
    emit_store(builder, target, to, _emit_cell(builder, source, offset, stride, range(4)))


@instruction(("float",) * 4, "vector")
def cell_sums(builder: Any, block: Any) -> Any:
    """Return the sum of each 2x2 cell of a block, row by row."""
    a, b, c, d = (emit_shuffle(builder, block, block, (at + step for at in (0, 2, 8, 10))) for step in (0, 1, 4, 5))
    sums = builder.fadd(builder.fadd(a, b), builder.fadd(c, d))
    return [builder.extract_element(sums, ir.IntType(32)(index)) for index in range(4)]


@instruction(("float",) * 3, "vector", "vector", "vector")
def totals(builder: Any, first: Any, second: Any, third: Any) -> Any:
    """Return the sum of each of three blocks. Folding them together takes half the steps of doing so one by one."""

    def halved(left: Any, right: Any) -> Any:
        count = 2 * left.type.count
        return builder.fadd(*(emit_shuffle(builder, left, right, range(start, count, 2)) for start in (0, 1)))

    sums = halved(halved(first, second), halved(third, third))
    for _ in range(2):
        sums = halved(sums, sums)
    return [builder.extract_element(sums, ir.IntType(32)(index)) for index in range(3)]


@instruction("vector", "vector")
def floor(builder: Any, values: Any) -> Any:
    """Round each value of a vector down."""
    module = builder.module
    function = module.globals.get(_FLOOR) or ir.Function(module, ir.FunctionType(VECTOR, [VECTOR]), _FLOOR)
    return builder.call(function, [values])


@instruction("vector", "vector", "vector", "vector", "vector")
def if_between(builder: Any, tested: Any, low: Any, high: Any, values: Any) -> Any:
    """Return `values` where low <= tested <= high, and -1 elsewhere, as where `tested` is not a number."""
    above, below = builder.fcmp_ordered(">=", tested, low), builder.fcmp_ordered("<=", tested, high)
    return builder.select(builder.and_(above, below), values, VECTOR([-1.0] * VECTOR_SIZE))


def _spreading(half: int, start: int) -> Instruction:
    inside = range(start, start + 4)
    return picking(
        [
            8 * half + element // 8 * 4 + element % 8 - start if element % 8 in inside else VECTOR_SIZE
            for element in range(VECTOR_SIZE)
        ]
    )


# Of two neighbouring blocks: the block that starts one pixel before the second.
one_up = window(12)
one_left = picking([element + VECTOR_SIZE - 1 if element % 4 else element + 3 for element in range(VECTOR_SIZE)])

# Of two pairs of rows: the middle two rows, and the block that starts at each of the first four columns.
middle_rows = window(8)
block_at_0, block_at_1, block_at_2, block_at_3 = (
    picking([element // 4 * 8 + element % 4 + start for element in range(VECTOR_SIZE)]) for start in range(4)
)

# Of a block and zeros: its upper or lower half as a pair of rows, starting at each of the first four columns.
upper_at_0, upper_at_1, upper_at_2, upper_at_3 = (_spreading(0, start) for start in range(4))
lower_at_0, lower_at_1, lower_at_2, lower_at_3 = (_spreading(1, start) for start in range(4))
