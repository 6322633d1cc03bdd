"""A SIMD vector of sixteen float32 values, as a numba type.

The CPU kernels carry many sums in registers, which LLVM's loop vectoriser cannot arrange. These
operations are plain LLVM vector instructions, so they lower to AVX-512, AVX2 or NEON alike. Nothing checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, overload, register_jitable, register_model

from scitool.core.arrays import Floats

intrinsic: Callable[[Any], Any] = extending.intrinsic  # Callers leave out the first parameter, unlike its own types.
VECTOR_SIZE = 16
_ROUNDER = 1.5 * 2**23  # A float32 this large has no fraction.
_VECTOR = ir.VectorType(ir.FloatType(), VECTOR_SIZE)
_INDICES = ir.VectorType(ir.IntType(32), VECTOR_SIZE)


def compiles_for(feature: str) -> bool:
    """Return whether kernels may use a CPU feature, by LLVM's name for it. NUMBA_CPU_FEATURES can override that."""
    chosen = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
    return f"+{feature}" in (get_host_cpu_features() if chosen is None else chosen).split(",")


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector")


VECTOR_TYPE = _VectorType()
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


@register_jitable
def aligned(first: int, second: int, third: int) -> Floats:
    """Return zeros that start on a cache line, with a vector to spare at the end."""
    memory = np.zeros(first * second * third + 2 * VECTOR_SIZE, np.float32)
    start = -(np.int64(memory.ctypes.data) // 4) % VECTOR_SIZE
    return memory[start : start + first * second * third].reshape(first, second, third)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _VECTOR.as_pointer())


@intrinsic
def borrowed(typing: Any, value: Any) -> Any:
    """Return arrays whose views count no references, since that would cost more than a small product does.

    Use it only on a kernel's arguments, which the caller keeps alive.
    """

    def disowned(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if not isinstance(kind, types.Array):
            parts = [builder.extract_value(value, index) for index in range(len(kind))]
            members = [disowned(context, builder, *pair) for pair in zip(kind, parts, strict=True)]
            return context.make_tuple(builder, kind, members)
        layout = context.data_model_manager[kind]
        return layout.set(builder, value, layout.get(builder, value, "meminfo").type(None), "meminfo")

    return value(value), lambda context, builder, signature, given: disowned(context, builder, value, given[0])


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """Load a vector from a flat offset into an array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4, typ=_VECTOR)

    return VECTOR_TYPE(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """Store a vector at a flat offset into an array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, VECTOR_TYPE), emit


@intrinsic
def fill(typing: Any, value: Any) -> Any:
    """Return a vector whose values are all the same."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _INDICES(None))

    return VECTOR_TYPE(types.float32), emit


def binary(instruction: Callable[[Any, Any, Any], Any]) -> Any:
    """Return an operation on two vectors, given a function that emits its LLVM instruction."""

    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        return VECTOR_TYPE(VECTOR_TYPE, VECTOR_TYPE), lambda context, builder, signature, pair: instruction(
            builder, *pair
        )

    return apply


def window(start: int) -> Any:
    """Return an operation that takes sixteen adjacent values, from `start` on, out of two neighbouring vectors."""
    return binary(lambda builder, a, b: builder.shuffle_vector(a, b, _INDICES(list(range(start, start + VECTOR_SIZE)))))


def _every_other(start: int) -> Any:
    return binary(lambda builder, a, b: builder.shuffle_vector(a, b, _INDICES(list(range(start, 2 * VECTOR_SIZE, 2)))))


def _define_operator(symbol: Callable[..., Any], instruction: str) -> None:
    apply = binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)))
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == VECTOR_TYPE else None)


right_neighbours = window(1)  # (these, the next)
left_neighbours = window(VECTOR_SIZE - 1)  # (the previous, these)
evens, odds = _every_other(0), _every_other(1)  # (these, the next)
smaller = binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
larger = binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic
def least_of(typing: Any, values: Any) -> Any:
    """Return the smallest value of a vector."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = arguments[0]
        for gap in (8, 4, 2, 1):
            others = builder.shuffle_vector(values, values, _INDICES([element ^ gap for element in range(VECTOR_SIZE)]))
            values = builder.select(builder.fcmp_ordered("<", values, others), values, others)
        return builder.extract_element(values, ir.IntType(32)(0))

    return types.float32(VECTOR_TYPE), emit


@intrinsic
def _power_of_two(typing: Any, whole: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        exponent = builder.add(builder.fptosi(arguments[0], _INDICES), _INDICES([127] * VECTOR_SIZE))
        return builder.bitcast(builder.shl(exponent, _INDICES([23] * VECTOR_SIZE)), _VECTOR)

    return VECTOR_TYPE(VECTOR_TYPE), emit


@numba.njit(inline="always")
def decay(x: Any) -> Any:
    """Return exp(x) for x <= 0, to 3e-6 of itself. It stops at 1e-18, since subnormal products are slow on Intel."""
    x = larger(x * fill(1.4426950409), fill(-60.0))
    whole = x + fill(_ROUNDER) - fill(_ROUNDER)
    x = x - whole
    series = (fill(0.001340043) * x + fill(0.009676036)) * x + fill(0.05550327)
    return (((series * x + fill(0.2402211)) * x + fill(0.6931472)) * x + fill(1.0)) * _power_of_two(whole)
