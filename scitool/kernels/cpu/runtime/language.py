"""What kernels are written with: the types of their arguments, their helper functions, and LLVM instructions.

These only mark things for `compiler.py`. Compiled code cannot allocate, so callers give it the room that it needs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from scitool.core.arrays import Floats

VECTOR_SIZE = 16
Function = TypeVar("Function", bound=Callable[..., Any])
Kind = Literal["array", "index", "float", "vector"] | tuple["Kind", ...]


@dataclass(frozen=True)
class ArrayType:
    """This says which arrays a kernel's parameter takes."""

    dimensions: int
    dtype: type[np.generic] = np.float32
    is_contiguous: bool = True


Floats1 = Annotated[Floats, ArrayType(1)]
Floats2 = Annotated[Floats, ArrayType(2)]
Floats3 = Annotated[Floats, ArrayType(3)]
Floats4 = Annotated[Floats, ArrayType(4)]
Floats5 = Annotated[Floats, ArrayType(5)]
Floats6 = Annotated[Floats, ArrayType(6)]
Strided1 = Annotated[Floats, ArrayType(1, is_contiguous=False)]
Strided2 = Annotated[Floats, ArrayType(2, is_contiguous=False)]
Strided3 = Annotated[Floats, ArrayType(3, is_contiguous=False)]
Strided4 = Annotated[Floats, ArrayType(4, is_contiguous=False)]
Indices1 = Annotated[NDArray[np.int64], ArrayType(1, np.int64)]
Indices2 = Annotated[NDArray[np.int64], ArrayType(2, np.int64)]


@dataclass(frozen=True, eq=False)
class Instruction:
    """An instruction is a function that emits LLVM code. It gets a builder, and each array as a pointer to its data."""

    emit: Callable[..., Any]
    result: Kind | None
    parameters: tuple[Kind, ...]

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError("An instruction can be used only inside a kernel.")


# The compiler takes these out as it makes them known to numba.
NEW_INSTRUCTIONS: list[Instruction] = []
NEW_HELPERS: list[tuple[Callable[..., Any], dict[str, Any]]] = []


def instruction(result: Kind | None, *parameters: Kind) -> Callable[[Callable[..., Any]], Instruction]:
    """Return a decorator that makes an instruction with this kind of result, and these kinds of parameters."""

    def decorate(emit: Callable[..., Any]) -> Instruction:
        NEW_INSTRUCTIONS.append(made := Instruction(emit, result, parameters))
        return made

    return decorate


def helper(function: Function) -> Function:
    """Let kernels call this function."""
    NEW_HELPERS.append((function, {}))
    return function


def inlined(function: Function) -> Function:
    """Let kernels call this function, and always put its code in place of the call."""
    NEW_HELPERS.append((function, {"forceinline": True}))
    return function
