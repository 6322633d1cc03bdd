"""A SIMD vector of sixteen float32 values, which kernels can also add, subtract, multiply and divide.

The CPU kernels carry many sums in registers, which LLVM's loop vectoriser cannot arrange. These
operations are plain LLVM vector instructions, so they lower to AVX-512, AVX2 or NEON alike. Nothing checks bounds.
"""

from collections.abc import Iterable
from typing import Any

from llvmlite import ir

from scitool.kernels.cpu.runtime.language import VECTOR_SIZE, Instruction, inlined, instruction

VECTOR = ir.VectorType(ir.FloatType(), VECTOR_SIZE)
_INDICES = ir.VectorType(ir.IntType(32), VECTOR_SIZE)
_ROUNDER = 1.5 * 2**23  # A float32 this large has no fraction.

binary = instruction("vector", "vector", "vector")


def emit_shuffle(builder: Any, first: Any, second: Any, elements: Iterable[int]) -> Any:
    """Emit code that picks these of the values in two vectors."""
    picked = list(elements)
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(picked))(picked))


def emit_load(builder: Any, array: Any, offset: Any, kind: Any = VECTOR, align: int = 4) -> Any:
    """Emit code that loads a value of any kind from a flat offset into an array."""
    return builder.load(builder.bitcast(builder.gep(array, [offset]), kind.as_pointer()), align=align, typ=kind)


def emit_store(builder: Any, array: Any, offset: Any, value: Any, align: int = 4) -> None:
    """Emit code that stores a value of any kind at a flat offset into an array."""
    builder.store(value, builder.bitcast(builder.gep(array, [offset]), value.type.as_pointer()), align=align)


def emit_fill(builder: Any, value: Any, size: int = VECTOR_SIZE) -> Any:
    """Emit code that makes a vector whose values are all the same."""
    first = builder.insert_element(ir.VectorType(value.type, size)(None), value, ir.IntType(32)(0))
    return emit_shuffle(builder, first, first, [0] * size)


def picking(elements: Iterable[int]) -> Instruction:
    """Return an operation that picks these of the 32 values in two vectors."""
    picked = list(elements)
    return binary(lambda builder, first, second: emit_shuffle(builder, first, second, picked))


def window(start: int) -> Instruction:
    """Return an operation that takes sixteen adjacent values, from `start` on, out of two neighbouring vectors."""
    return picking(range(start, start + VECTOR_SIZE))


load = instruction("vector", "array", "index")(emit_load)
store = instruction(None, "array", "index", "vector")(emit_store)
fill = instruction("vector", "float")(emit_fill)
right_neighbours = window(1)  # (these, the next)
left_neighbours = window(VECTOR_SIZE - 1)  # (the previous, these)
evens, odds = (picking(range(start, 2 * VECTOR_SIZE, 2)) for start in (0, 1))  # (these, the next)
smaller = binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
larger = binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@instruction(None, "array", "index")
def prefetch(builder: Any, array: Any, offset: Any) -> None:
    """Start to bring a place into the cache, for kernels that read in an order that the processor cannot foresee.

    A place outside the array does no harm.
    """
    integer, module, name = ir.IntType(32), builder.module, "llvm.prefetch.p0"
    place = builder.bitcast(builder.gep(array, [offset]), ir.IntType(8).as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [place.type, integer, integer, integer])
    for_reading, second_level, is_data = integer(0), integer(2), integer(1)
    builder.call(
        module.globals.get(name) or ir.Function(module, kind, name), [place, for_reading, second_level, is_data]
    )


@inlined
def prefetch_line(line: Any) -> None:
    """Start to bring a whole row into the cache."""
    for at in range(0, line.size, VECTOR_SIZE):
        prefetch(line, at)


@instruction("float", "vector")
def least_of(builder: Any, values: Any) -> Any:
    """Return the smallest value of a vector."""
    for gap in (8, 4, 2, 1):
        others = emit_shuffle(builder, values, values, (element ^ gap for element in range(VECTOR_SIZE)))
        values = builder.select(builder.fcmp_ordered("<", values, others), values, others)
    return builder.extract_element(values, ir.IntType(32)(0))


@instruction("float", "vector")
def sum_of(builder: Any, values: Any) -> Any:
    """Return the sum of a vector's values."""
    for half in (8, 4, 2, 1):
        values = builder.fadd(*(emit_shuffle(builder, values, values, range(at, at + half)) for at in (0, half)))
    return builder.extract_element(values, ir.IntType(32)(0))


@instruction("float", "float")
def square_root(builder: Any, value: Any) -> Any:
    """Return the square root of one number. `math.sqrt` would call a library."""
    return builder.call(builder.module.declare_intrinsic("llvm.sqrt", [value.type]), [value])


@instruction("vector", "vector")
def _power_of_two(builder: Any, whole: Any) -> Any:
    exponent = builder.add(builder.fptosi(whole, _INDICES), _INDICES([127] * VECTOR_SIZE))
    return builder.bitcast(builder.shl(exponent, _INDICES([23] * VECTOR_SIZE)), VECTOR)


@inlined
def decay(x: Any) -> Any:
    """Return exp(x) for x <= 0, to 3e-6 of itself. It stops at 1e-18, since subnormal products are slow on Intel."""
    x = larger(x * fill(1.4426950409), fill(-60.0))
    whole = x + fill(_ROUNDER) - fill(_ROUNDER)
    x = x - whole
    series = (fill(0.001340043) * x + fill(0.009676036)) * x + fill(0.05550327)
    return (((series * x + fill(0.2402211)) * x + fill(0.6931472)) * x + fill(1.0)) * _power_of_two(whole)
