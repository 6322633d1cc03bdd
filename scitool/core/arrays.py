"""Array types that every layer shares."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float32]
AXIS_NAMES = {"T": "time", "C": "channel", "Z": "slice", "P": "position"}


def as_floats(values: Any) -> Floats:
    """Return the values as native, C-ordered float32, copying only where needed."""
    with np.errstate(over="ignore"):  # Overflow becomes infinity, which callers check for.
        return np.ascontiguousarray(values, dtype=np.float32)


def describe_shape(shape: tuple[int, ...]) -> str:
    """Return a shape as a message shows it, such as 8x256x256."""
    return "x".join(map(str, shape)) or "scalar"


def is_tensor(values: Any) -> bool:
    """Tell whether a value is a PyTorch tensor, without importing PyTorch, which takes seconds."""
    return "torch" in sys.modules and isinstance(values, sys.modules["torch"].Tensor)
